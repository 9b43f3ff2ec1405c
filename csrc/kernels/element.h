/* The 15 dtypes, numbered so that they can index tables of loops. */
#pragma once

#include <opsdk/kernel.h>

/* X(name, DLPack's code, bytes) */
#define FOR_EACH_ELEMENT(X)      \
  X(BOOL, OPSDK_BOOL, 1)         \
  X(INT8, OPSDK_INT, 1)          \
  X(INT16, OPSDK_INT, 2)         \
  X(INT32, OPSDK_INT, 4)         \
  X(INT64, OPSDK_INT, 8)         \
  X(UINT8, OPSDK_UINT, 1)        \
  X(UINT16, OPSDK_UINT, 2)       \
  X(UINT32, OPSDK_UINT, 4)       \
  X(UINT64, OPSDK_UINT, 8)       \
  X(FLOAT16, OPSDK_FLOAT, 2)     \
  X(BFLOAT16, OPSDK_BFLOAT, 2)   \
  X(FLOAT32, OPSDK_FLOAT, 4)     \
  X(FLOAT64, OPSDK_FLOAT, 8)     \
  X(COMPLEX64, OPSDK_COMPLEX, 8) \
  X(COMPLEX128, OPSDK_COMPLEX, 16)

typedef enum {
#define X(name, code, bytes) name,
  FOR_EACH_ELEMENT(X)
#undef X
      UNKNOWN_ELEMENT,
  ELEMENT_COUNT /* tables have a row of NULLs for UNKNOWN_ELEMENT */
} element;

static inline element element_of(const opsdk_tensor *tensor) {
  switch (tensor->dtype.code << 8 | tensor->dtype.bits) {
#define X(name, code, bytes)  \
  case code << 8 | bytes * 8: \
    return name;
    FOR_EACH_ELEMENT(X)
#undef X
  }
  return UNKNOWN_ELEMENT;
}

static inline int32_t refuse_dtype(opsdk_call *call, const char *op, const opsdk_tensor *tensor) {
  const char *kind = tensor->dtype.code == OPSDK_BOOL      ? "bool"
                     : tensor->dtype.code == OPSDK_COMPLEX ? "complex"
                                                           : "unknown";
  return opsdk_fail(call, OPSDK_UNIMPLEMENTED, "%s has no kernel for %s elements of %d bits", op,
                    kind, tensor->dtype.bits);
}
