/* Moving rows between a tensor and a buffer of the type that they are computed in. Not part of the
 * ABI. The functions that are inline get a constant operand, and so shrink to one loop. */
#ifndef OPSDK_GENERATED_STAGING_H
#define OPSDK_GENERATED_STAGING_H

#include "scope.h"

typedef enum {
  OPSDK_AS_BOOL,
  OPSDK_AS_FLOAT16,
  OPSDK_AS_BFLOAT16,
  OPSDK_AS_FLOAT32,
  OPSDK_AS_FLOAT64,
  OPSDK_AS_OTHER
} opsdk_storage;

/* Whether an output gets the sum over the rows that share it. */
typedef enum {
  OPSDK_NOT_SUMMED,
  OPSDK_MAYBE_SUMMED, /* The call's shapes decide. A row's code writes it, and the frame adds. */
  OPSDK_ADDED_TO      /* It does, and a row's code adds to what it is handed. */
} opsdk_summing;

typedef struct {
  opsdk_storage storage;
  int size, computed_size; /* of an element in the tensor, and in a row's code */
  int rank;                /* how many of its last axes make a row */
  opsdk_summing summing;
} opsdk_operand;

/* The axes of one row of a tensor. */
typedef struct {
  int rank;
  const int64_t *shape, *strides;
} opsdk_core;

#define OPSDK_EACH(count) OPSDK_INDEPENDENT for (int64_t i = 0; i < (count); ++i)

OPSDK_INLINE bool opsdk_is_real(opsdk_operand operand) {
  return operand.storage != OPSDK_AS_BOOL && operand.storage != OPSDK_AS_OTHER;
}

OPSDK_INLINE bool opsdk_is_converted(opsdk_operand operand) {
  return operand.size != operand.computed_size || operand.storage == OPSDK_AS_BOOL;
}

/* x86 converts float16 eight at a time, which no compiler makes of the portable code. */
#ifdef __F16C__
typedef short opsdk_halves __attribute__((vector_size(16), aligned(2), may_alias));
typedef float opsdk_floats __attribute__((vector_size(32), aligned(4), may_alias));
#define OPSDK_IN_EIGHTS(to_type, from_type, convert, ...)                      \
  for (; operand.storage == OPSDK_AS_FLOAT16 && count >= 8;                    \
       count -= 8, to = (to_type *)to + 1, from = (const from_type *)from + 1) \
  *(to_type *)to = __builtin_ia32_##convert(*(const from_type *)from, ##__VA_ARGS__)
#else
#define OPSDK_IN_EIGHTS(...)
#endif

OPSDK_INLINE void opsdk_widen(opsdk_operand operand, void *to, const void *from, int64_t count) {
  OPSDK_IN_EIGHTS(opsdk_floats, opsdk_halves, vcvtph2ps256);
  if (operand.storage == OPSDK_AS_BFLOAT16)
    OPSDK_EACH(count)((float *)to)[i] = opsdk_from_bfloat16(((opsdk_bfloat16 *)from)[i]);
  else if (operand.storage == OPSDK_AS_FLOAT16)
    OPSDK_EACH(count)((float *)to)[i] = opsdk_from_float16(((opsdk_float16 *)from)[i]);
  else
    OPSDK_EACH(count)((uint8_t *)to)[i] = ((uint8_t *)from)[i] != 0;
}

OPSDK_INLINE void opsdk_narrow(opsdk_operand operand, void *to, const void *from, int64_t count) {
  OPSDK_IN_EIGHTS(opsdk_halves, opsdk_floats, vcvtps2ph256, /* to nearest */ 0);
  if (operand.storage == OPSDK_AS_BFLOAT16)
    OPSDK_EACH(count)((opsdk_bfloat16 *)to)[i] = opsdk_to_bfloat16(((float *)from)[i]);
  else
    OPSDK_EACH(count)((opsdk_float16 *)to)[i] = opsdk_to_float16(((float *)from)[i]);
}

/* Copies a row that is not contiguous to `packed`, or back from it. Returns where that ends. */
__attribute__((noinline)) static char *opsdk_repack(char *packed, char *spread, opsdk_core core,
                                                    int size, bool gathers) {
  int64_t step = core.strides[0] * size;
  for (int64_t i = 0; i < core.shape[0]; ++i, spread += step) {
    char *to = gathers ? packed : spread, *from = gathers ? spread : packed;
    if (core.rank > 1) {
      opsdk_core inner = {core.rank - 1, core.shape + 1, core.strides + 1};
      packed = opsdk_repack(packed, spread, inner, size, gathers);
      continue;
    }
    if (size == 4)
      memcpy(to, from, 4);
    else if (size == 2)
      memcpy(to, from, 2);
    else
      memcpy(to, from, size);
    packed += size;
  }
  return packed;
}

#endif
