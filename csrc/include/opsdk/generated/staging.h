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

typedef struct {
  opsdk_storage storage;
  int size, computed_size; /* of an element in the tensor, and in a row's code */
  int rank;                /* how many of its last axes make a row */
} opsdk_operand;

/* The axes of one row of a tensor. */
typedef struct {
  int rank;
  const int64_t *shape, *strides;
} opsdk_core;

#define OPSDK_EACH(count) OPSDK_INDEPENDENT for (int64_t i = 0; i < (count); ++i)

OPSDK_INLINE bool opsdk_is_converted(opsdk_operand operand) {
  return operand.size != operand.computed_size || operand.storage == OPSDK_AS_BOOL;
}

OPSDK_INLINE void opsdk_widen(opsdk_operand operand, void *to, const void *from, int64_t count) {
  if (operand.storage == OPSDK_AS_BFLOAT16)
    OPSDK_EACH(count)((float *)to)[i] = opsdk_from_bfloat16(((opsdk_bfloat16 *)from)[i]);
  else if (operand.storage == OPSDK_AS_FLOAT16)
    OPSDK_EACH(count)((float *)to)[i] = opsdk_from_float16(((opsdk_float16 *)from)[i]);
  else
    OPSDK_EACH(count)((uint8_t *)to)[i] = ((uint8_t *)from)[i] != 0;
}

OPSDK_INLINE void opsdk_narrow(opsdk_operand operand, void *to, const void *from, int64_t count) {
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

/* Adds up adjacent rows in the first of them, by halves. */
OPSDK_INLINE void opsdk_collapse(opsdk_operand operand, void *rows, int64_t count, int64_t width) {
  for (; count > 1; count -= count / 2) {
    int64_t upper = (count - count / 2) * width;
    if (operand.storage == OPSDK_AS_FLOAT64)
      OPSDK_EACH(count / 2 * width)((double *)rows)[i] += ((double *)rows)[upper + i];
    else
      OPSDK_EACH(count / 2 * width)((float *)rows)[i] += ((float *)rows)[upper + i];
  }
}

/* Adds a row of a gradient to its totals. */
OPSDK_INLINE void opsdk_accumulate(opsdk_operand operand, double *totals, const void *row,
                                   int64_t count) {
  if (operand.storage == OPSDK_AS_FLOAT64)
    OPSDK_EACH(count) totals[i] += ((double *)row)[i];
  else
    OPSDK_EACH(count) totals[i] += ((float *)row)[i];
}

OPSDK_INLINE double opsdk_total(opsdk_operand operand, const void *row, int64_t count) {
  enum { LANES = 16 };
  double lanes[LANES] = {0}, total = 0;
  for (; count > 0; count -= LANES, row = (char *)row + LANES * operand.computed_size)
    opsdk_accumulate(operand, lanes, row, count < LANES ? count : LANES);
  for (int lane = 0; lane < LANES; ++lane) total += lanes[lane];
  return total;
}

OPSDK_INLINE void opsdk_round(opsdk_operand operand, void *to, const double *from, int64_t count) {
  if (operand.storage == OPSDK_AS_BFLOAT16)
    OPSDK_EACH(count) OPSDK_STORE((opsdk_bfloat16 *)to, i, from[i]);
  else if (operand.storage == OPSDK_AS_FLOAT16)
    OPSDK_EACH(count) OPSDK_STORE((opsdk_float16 *)to, i, from[i]);
  else if (operand.storage == OPSDK_AS_FLOAT32)
    OPSDK_EACH(count)((float *)to)[i] = from[i];
  else if (operand.storage == OPSDK_AS_FLOAT64)
    memcpy(to, from, count * sizeof *from);
  else
    memset(to, 0, count * operand.size); /* An integer has no gradient. */
}

#endif
