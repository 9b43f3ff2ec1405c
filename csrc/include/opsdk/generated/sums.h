/* OPSDK_PARALLEL_SUM and OPSDK_ATOMIC_ADD. Not part of the ABI. */
#ifndef OPSDK_GENERATED_SUMS_H
#define OPSDK_GENERATED_SUMS_H

#include "scope.h"

/* Terms are added in blocks, blocks in parts, and then the parts. The count alone fixes all three,
 * so threads do not change the sum. */
enum { OPSDK_SUM_LANES = 8, OPSDK_SUM_BLOCK = 256, OPSDK_SUM_PARTS = 64 };

#define OPSDK_SUM_TYPE(total)                        \
  __typeof__(_Generic((total),                       \
                 float: 0.0,                         \
                 float _Complex: (double _Complex)0, \
                 default: (total) + 0))

/* Leaves in terms[0] the sum of `count` terms, a power of two, added in pairs. */
#define OPSDK_ADD_PAIRS(terms, count)                             \
  for (int opsdk_half = (count) / 2; opsdk_half; opsdk_half /= 2) \
    for (int opsdk_k = 0; opsdk_k < opsdk_half; ++opsdk_k)        \
  terms[opsdk_k] += terms[opsdk_k + opsdk_half]

/* Adds to `sum` the terms from `first`, up to a block of them, or up to `count`. */
#define OPSDK_ADD_BLOCK(sum, i, first, count, ...)                                \
  do {                                                                            \
    __typeof__(sum) opsdk_lanes[OPSDK_SUM_LANES] = {0};                           \
    int64_t opsdk_at = first;                                                     \
    const int64_t opsdk_stop =                                                    \
        count - opsdk_at < OPSDK_SUM_BLOCK ? count : opsdk_at + OPSDK_SUM_BLOCK;  \
    for (; opsdk_at + OPSDK_SUM_LANES <= opsdk_stop; opsdk_at += OPSDK_SUM_LANES) \
      for (int opsdk_lane = 0; opsdk_lane < OPSDK_SUM_LANES; ++opsdk_lane) {      \
        const int64_t i = opsdk_at + opsdk_lane;                                  \
        opsdk_lanes[opsdk_lane] += (__VA_ARGS__);                                 \
      }                                                                           \
    OPSDK_ADD_PAIRS(opsdk_lanes, OPSDK_SUM_LANES);                                \
    sum += opsdk_lanes[0];                                                        \
    for (int64_t i = opsdk_at; i < opsdk_stop; ++i) sum += (__VA_ARGS__);         \
  } while (0)

/* Sets `total` to the sum of an expression over each i in [0, count). A part adds its blocks in
 * pairs, as a binary counter carries, so the error grows only with the count's logarithm. */
#define OPSDK_PARALLEL_SUM(total, i, count, ...)                                                 \
  do {                                                                                           \
    const int64_t opsdk_count = (count);                                                         \
    const int64_t opsdk_blocks = (opsdk_count + OPSDK_SUM_BLOCK - 1) / OPSDK_SUM_BLOCK;          \
    const int64_t opsdk_parts = opsdk_blocks < OPSDK_SUM_PARTS ? opsdk_blocks : OPSDK_SUM_PARTS; \
    OPSDK_SUM_TYPE(total) opsdk_sums[OPSDK_SUM_PARTS] = {0};                                     \
    OPSDK_PARALLEL_FOR(opsdk_part, opsdk_parts) {                                                \
      const int64_t opsdk_first = opsdk_part * opsdk_blocks / opsdk_parts;                       \
      const int64_t opsdk_own = (opsdk_part + 1) * opsdk_blocks / opsdk_parts - opsdk_first;     \
      __typeof__(*opsdk_sums) opsdk_pending[64];                                                 \
      int opsdk_depth = 0;                                                                       \
      for (int64_t opsdk_done = 0; opsdk_done < opsdk_own; ++opsdk_done) {                       \
        __typeof__(*opsdk_sums) opsdk_sum = 0;                                                   \
        OPSDK_ADD_BLOCK(opsdk_sum, i, (opsdk_first + opsdk_done) * OPSDK_SUM_BLOCK, opsdk_count, \
                        __VA_ARGS__);                                                            \
        for (int64_t opsdk_carry = opsdk_done; opsdk_carry & 1; opsdk_carry >>= 1)               \
          opsdk_sum += opsdk_pending[--opsdk_depth];                                             \
        opsdk_pending[opsdk_depth++] = opsdk_sum;                                                \
      }                                                                                          \
      while (opsdk_depth) opsdk_sums[opsdk_part] += opsdk_pending[--opsdk_depth];                \
    }                                                                                            \
    OPSDK_ADD_PAIRS(opsdk_sums, OPSDK_SUM_PARTS);                                                \
    (total) = opsdk_sums[0];                                                                     \
  } while (0)

/* out[i] += value, as one step that no other thread's can come between. */
#define OPSDK_ATOMIC_ADD(out, i, value)                                                           \
  do {                                                                                            \
    __auto_type opsdk_target = &(out)[i];                                                         \
    _Static_assert(_Generic(*opsdk_target, float _Complex: 0, double _Complex: 0, default: 1),    \
                   "OPSDK_ATOMIC_ADD takes no complex numbers");                                  \
    const __auto_type opsdk_term = (value);                                                       \
    __typeof__(*opsdk_target) opsdk_old[1], opsdk_new[1];                                         \
    __atomic_load(opsdk_target, opsdk_old, __ATOMIC_RELAXED);                                     \
    do OPSDK_STORE(opsdk_new, 0, OPSDK_LOAD(opsdk_old, 0) + opsdk_term);                          \
    while (!__atomic_compare_exchange(opsdk_target, opsdk_old, opsdk_new, true, __ATOMIC_RELAXED, \
                                      __ATOMIC_RELAXED));                                         \
  } while (0)

#endif
