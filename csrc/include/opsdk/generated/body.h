/* What the body of an opsdk.c_kernel can use, beyond scope.h. Not part of the ABI. */
#ifndef OPSDK_GENERATED_BODY_H
#define OPSDK_GENERATED_BODY_H

#include "scope.h"

static inline void opsdk_allocate(opsdk_tensor *tensor, opsdk_dtype dtype, int32_t ndim,
                                  const int64_t *shape) {
  opsdk_call *call = opsdk_current->run->call;
  int32_t status = call->allocate(call, tensor, dtype, ndim, shape);
  if (status != OPSDK_OK) opsdk_leave(status, NULL);
}

static inline void *opsdk_scratch(int64_t count, int64_t size) {
  opsdk_tensor tensor;
  opsdk_allocate(&tensor, (opsdk_dtype){OPSDK_UINT, 8, 1}, 2, (int64_t[]){count, size});
  return tensor.data;
}

static inline void *opsdk_size_output(opsdk_tensor *out, const char *name, int32_t ndim,
                                      const int64_t *shape) {
  if (!out->data)
    opsdk_allocate(out, out->dtype, ndim, shape);
  else if (ndim != out->ndim || memcmp(shape, out->shape, ndim * sizeof *shape))
    opsdk_leave(OPSDK_FATAL, "OPSDK_ALLOC: '%s' has another shape already; infer -1 for it", name);
  return out->data;
}

/* The bits that are set in any element of a bool tensor's first `ndim` axes, each of whose
 * positions starts `run` adjacent bytes. With a `to`, it writes them there as 0 and 1. */
static inline uint8_t opsdk_scan_bools(const opsdk_tensor *x, int32_t ndim, int64_t run,
                                       int64_t offset, uint8_t *to) {
  const uint8_t *from = (const uint8_t *)x->data + offset;
  uint8_t bits = 0;
  if (ndim)
    for (int64_t i = 0; i < x->shape[ndim - 1]; ++i)
      bits |= opsdk_scan_bools(x, ndim - 1, run, offset + i * x->strides[ndim - 1], to);
  else if (to)
    for (int64_t i = 0; i < run; ++i) to[offset + i] = from[i] != 0;
  else
    for (int64_t i = 0; i < run; ++i) bits |= from[i];
  return bits;
}

/* A bool input's data as C needs it, with no byte but 0 and 1. Others are rare, and cost a copy. */
static inline void *opsdk_bools(const opsdk_tensor *x, bool in_place) {
  int32_t ndim = x->ndim;
  int64_t run = 1, lowest = 0, highest = 0;
  for (; ndim && (x->strides[ndim - 1] == run || x->shape[ndim - 1] == 1); --ndim)
    run *= x->shape[ndim - 1];
  if (!opsdk_numel(x) || opsdk_scan_bools(x, ndim, run, 0, NULL) <= 1) return x->data;
  for (int32_t axis = 0; axis < x->ndim; ++axis)
    *(x->strides[axis] < 0 ? &lowest : &highest) += (x->shape[axis] - 1) * x->strides[axis];
  uint8_t *to = in_place ? x->data : (uint8_t *)opsdk_scratch(highest - lowest + 1, 1) - lowest;
  opsdk_scan_bools(x, ndim, run, 0, to);
  return to;
}

/* Memory for `count` values, which lasts for this call. */
#define OPSDK_SCRATCH(type, count) ((type *)opsdk_scratch(count, sizeof(type)))

/* Sizes and allocates an output that was inferred with -1. */
#define OPSDK_ALLOC(out, ...)                                                              \
  (out = opsdk_size_output(opsdk_tensor_##out, #out,                                       \
                           sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),             \
                           (int64_t[]){__VA_ARGS__}),                                      \
   out##_numel = opsdk_numel(opsdk_tensor_##out), out##_shape = opsdk_tensor_##out->shape, \
   out##_strides = opsdk_tensor_##out->strides, out)

/* Stands in for an absent Optional: NULL, with no elements. */
static const int64_t opsdk_no_shape[] = {0};
static opsdk_tensor opsdk_absent = {.ndim = 1, .shape = opsdk_no_shape, .strides = opsdk_no_shape};

static void opsdk_body(void *call);

OPSDK_KERNEL(opsdk_main) {
  opsdk_run run = {call, OPSDK_OK};
  opsdk_in_scope(&run, 0, 0, opsdk_body, call);
  return run.status;
}

#endif
