/* The totals of a gradient that several rows share. rows.h includes it. Not part of the ABI.
 *
 * The rows are cut into parts, each with a copy of the totals in double. The shapes fix the parts,
 * so threads do not change the sums. */
#ifndef OPSDK_GENERATED_ROW_SUMS_H
#define OPSDK_GENERATED_ROW_SUMS_H

#include "row_layout.h"

enum {
  OPSDK_MOST_PARTS = 32,
  OPSDK_ELEMENTS_PER_TOTAL = 48 /* With fewer, a part's copy would weigh on its rows' work. */
};

typedef struct {
  int64_t parts;                 /* 0 if no output is summed */
  int64_t counts[OPSDK_TENSORS]; /* how many totals a part has for each tensor */
  double *totals[OPSDK_TENSORS];
  const opsdk_layout *layout;
  int64_t longest;
} opsdk_sums;

OPSDK_INLINE bool opsdk_is_summed(const opsdk_sums *sums, int k) {
  return opsdk_operands[k].summing != OPSDK_NOT_SUMMED && sums->counts[k];
}

/* Finds the outputs that rows share. Returns whether there is memory for their totals. */
static bool opsdk_plan_sums(opsdk_sums *sums, const opsdk_layout *layout, int64_t elements) {
  *sums = (opsdk_sums){.layout = layout};
  int64_t summed = 0, runs = layout->rows / OPSDK_MAX(layout->pieces, 1);
  for (int k = OPSDK_INPUTS; k < OPSDK_TENSORS; ++k) {
    int64_t count = opsdk_numel(layout->tensors[k]);
    int64_t written = runs * (OPSDK_IS_ELEMENTWISE ? layout->length : layout->widths[k]);
    if (count != written) summed += sums->counts[k] = count;
    sums->longest = OPSDK_MAX(sums->longest, sums->counts[k]);
  }
  if (!summed) return true;
  int64_t affordable = OPSDK_MAX(elements / summed / OPSDK_ELEMENTS_PER_TOTAL, 2);
  int64_t useful = OPSDK_MIN(elements / OPSDK_ELEMENTS_PER_THREAD, layout->rows);
  int64_t most = OPSDK_MIN(OPSDK_MIN(affordable, useful), OPSDK_MOST_PARTS);
  for (sums->parts = 1; 2 * sums->parts <= most;) sums->parts *= 2;
  for (int k = OPSDK_INPUTS; k < OPSDK_TENSORS; ++k) {
    int64_t bytes = (sums->parts * sums->counts[k] * sizeof(double) + OPSDK_LINE) & -OPSDK_LINE;
    if (sums->counts[k] && !(sums->totals[k] = aligned_alloc(OPSDK_LINE, bytes))) return false;
  }
  return true;
}

OPSDK_INLINE void opsdk_start_part(const opsdk_sums *sums, int64_t part) {
  OPSDK_FOR_TENSORS(k, OPSDK_INPUTS, OPSDK_TENSORS)
  if (opsdk_is_summed(sums, k))
    memset(sums->totals[k] + part * sums->counts[k], 0, sums->counts[k] * sizeof(double));
}

/* Adds one row to another of the type that they are computed in. */
OPSDK_INLINE void opsdk_add_row(opsdk_operand operand, void *to, const void *row, int64_t count) {
  if (operand.storage == OPSDK_AS_FLOAT64)
    OPSDK_EACH(count)((double *)to)[i] += ((double *)row)[i];
  else
    OPSDK_EACH(count)((float *)to)[i] += ((float *)row)[i];
}

OPSDK_INLINE void opsdk_add_wide(opsdk_operand operand, double *to, const void *row,
                                 int64_t count) {
  if (operand.storage == OPSDK_AS_FLOAT64)
    OPSDK_EACH(count) to[i] += ((double *)row)[i];
  else
    OPSDK_EACH(count) to[i] += ((float *)row)[i];
}

OPSDK_INLINE double opsdk_total(opsdk_operand operand, const char *row, int64_t count) {
  enum { LANES = 16 };
  double lanes[LANES] = {0}, total = 0;
  for (; count > 0; count -= LANES, row += LANES * operand.computed_size)
    opsdk_add_wide(operand, lanes, row, OPSDK_MIN(count, LANES));
  for (int lane = 0; lane < LANES; ++lane) total += lanes[lane];
  return total;
}

/* Adds a row to a part's totals, `offset` elements into tensor k. */
OPSDK_INLINE void opsdk_add_to_part(const opsdk_sums *sums, int64_t part, int k, int64_t offset,
                                    const char *row, int64_t count) {
  double *totals = sums->totals[k] + part * sums->counts[k] + offset;
  if (OPSDK_IS_ELEMENTWISE && !sums->layout->is_packed[k])
    *totals += opsdk_total(opsdk_operands[k], row, count);
  else
    opsdk_add_wide(opsdk_operands[k], totals, row, count);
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

/* Adds up the parts, for the elements from `begin` to `end` of each summed output. */
static void opsdk_add_parts(void *context, int64_t begin, int64_t end) {
  const opsdk_sums *sums = context;
  OPSDK_FOR_TENSORS(k, OPSDK_INPUTS, OPSDK_TENSORS) {
    int64_t count = OPSDK_MIN(end, sums->counts[k]) - begin;
    if (!opsdk_is_summed(sums, k) || count <= 0) continue;
    double *totals = sums->totals[k] + begin;
    for (int64_t part = 1; part < sums->parts; ++part)
      OPSDK_EACH(count) totals[i] += totals[part * sums->counts[k] + i];
    char *to = (char *)sums->layout->tensors[k]->data + begin * opsdk_operands[k].size;
    opsdk_round(opsdk_operands[k], to, totals, count);
  }
}

static void opsdk_finish_sums(opsdk_sums *sums, const opsdk_run *run) {
  if (sums->parts && run->status == OPSDK_OK)
    run->call->parallel_for(sums->longest, OPSDK_ELEMENTS_PER_THREAD / sums->parts, opsdk_add_parts,
                            sums);
  for (int k = OPSDK_INPUTS; k < OPSDK_TENSORS; ++k) free(sums->totals[k]);
}

#endif
