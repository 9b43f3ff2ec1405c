/* Arithmetic on counts and sizes, which are int64 throughout. */
#pragma once

#include <opsdk/kernel.h>

/* For a function that is specialised by the constants that its callers pass. */
#define SPECIALISED static inline __attribute__((always_inline))

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t abs64(int64_t a) { return a < 0 ? -a : a; }
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t round_up(int64_t a, int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

static inline int64_t element_size(const opsdk_tensor *tensor) { return tensor->dtype.bits / 8; }

/* The length of the axis that is `depth` places out from the last, padding the shape with ones. */
static inline int64_t length_from_end(const opsdk_tensor *tensor, int32_t depth) {
  return depth < tensor->ndim ? tensor->shape[tensor->ndim - 1 - depth] : 1;
}
