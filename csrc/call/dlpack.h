/* As much of DLPack 1.3's ABI as opsdk uses. An opsdk_tensor is laid out as a DLTensor. */
#ifndef OPSDK_CALL_DLPACK_H
#define OPSDK_CALL_DLPACK_H

#include <opsdk/kernel.h>

enum { DLPACK_MAJOR = 1 };
enum { DLPACK_CPU = 1, DLPACK_CUDA_HOST = 3, DLPACK_ROCM_HOST = 11, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

/* DLManagedTensor, from before version 1. */
typedef struct dlpack_legacy {
  opsdk_tensor tensor;
  void *context;
  void (*deleter)(struct dlpack_legacy *self);
} dlpack_legacy;

/* DLManagedTensorVersioned. Whoever receives one calls its deleter, once. */
typedef struct dlpack_managed {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct dlpack_managed *self);
  uint64_t flags;
  opsdk_tensor tensor;
} dlpack_managed;

/* The start of DLPackExchangeAPI. Its functions return 0, or else set a Python error. */
typedef struct {
  uint32_t major, minor;
  void *older, *allocate;
  int (*from_object)(void *object, dlpack_managed **managed);
  int (*to_object)(dlpack_managed *managed, void **object);
} dlpack_exchange;

#endif
