/* The frame of a row kernel: it hands each row to the generated code. Not part of the ABI.
 *
 * That code sees contiguous rows of the types it asks for. Any other row passes through a buffer.
 * An output that is broadcast, as a shared weight's gradient is, gets the sum over its rows.
 *
 * Before including it, the generated code defines OPSDK_OPERANDS, an opsdk_operand for each tensor;
 * OPSDK_INPUTS, how many of them are inputs; OPSDK_BUFFERS, how many buffers it has of its own;
 * OPSDK_ABREAST, how many rows it takes at once; and OPSDK_IS_ELEMENTWISE and OPSDK_IS_GRADIENT. */
#ifndef OPSDK_GENERATED_ROWS_H
#define OPSDK_GENERATED_ROWS_H

#define OPSDK_SCALAR_MATHS /* glibc's vector functions give other bits for each width. */
#define OPSDK_PREFETCH(share) opsdk_prefetch(opsdk_next, opsdk_self->all->paces, share)
#include "scope.h"

#include "functions.h"
#include "row.h"

#include "row_layout.h"
#include "row_sums.h"

enum {
  /* So many rows are summed in their own type, before that is added to the totals in double. */
  OPSDK_GROUP = 64,
  /* After the generated code's own buffers, each tensor has three. */
  OPSDK_CONVERTED = OPSDK_BUFFERS,
  OPSDK_REPACKED = OPSDK_CONVERTED + OPSDK_TENSORS,
  OPSDK_GROUP_SUM = OPSDK_REPACKED + OPSDK_TENSORS,
  OPSDK_ALL_BUFFERS = OPSDK_GROUP_SUM + OPSDK_TENSORS * OPSDK_IS_GRADIENT
};

typedef struct {
  opsdk_run run;
  int64_t widest;               /* the most elements that any tensor has in a row */
  int64_t ahead;                /* how many rows further on the one that is being fetched lies */
  int64_t batch;                /* how many rows are moved to buffers at once */
  int64_t paces[OPSDK_TENSORS]; /* the bytes to fetch for an eighth of a block */
  opsdk_layout layout;
  opsdk_sums sums;
} opsdk_job;

/* One thread's share of the rows. */
typedef struct {
  const opsdk_job *all;
  bool is_first;
  int64_t part;
  const char *staged[OPSDK_TENSORS]; /* the row that an input's buffer holds, if it is one alone */
  char *buffers[OPSDK_ALL_BUFFERS];
  int64_t capacities[OPSDK_ALL_BUFFERS], used;
  _Alignas(OPSDK_LINE) char space[24 << 10];
} opsdk_worker;

/* The generated function. It gets `opsdk_rows` rows, whose data lie `opsdk_steps` elements apart.
 */
#define OPSDK_ROW                                                                                 \
  OPSDK_INLINE void opsdk_row(opsdk_worker *opsdk_self, void *const *opsdk_data,                  \
                              const int64_t *opsdk_steps, int64_t opsdk_rows,                     \
                              const char **opsdk_next, int64_t opsdk_length, int64_t opsdk_index, \
                              bool opsdk_is_first)
OPSDK_ROW;

#define OPSDK_FAIL opsdk_leave
#define OPSDK_TENSOR(k, type, name) type *const name = opsdk_data[k]
#define OPSDK_STEP(k) opsdk_steps[k]
#define OPSDK_SIZE(k, axis) opsdk_self->all->layout.cores[k].shape[axis]
#define OPSDK_BUFFER(number, type, name, count) \
  type *const name = (type *)opsdk_buffer(opsdk_self, number, count, sizeof(type))

OPSDK_INLINE void opsdk_prefetch(const char **next, const int64_t *paces, int eighths) {
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
    const opsdk_operand operand = opsdk_operands[k];
    if (operand.summing == OPSDK_ADDED_TO || !(operand.rank || OPSDK_IS_ELEMENTWISE)) continue;
    OPSDK_FOR_TENSORS(line, 0,
                      (OPSDK_BLOCK / 8 * eighths * operand.size + OPSDK_LINE - 1) / OPSDK_LINE)
    __builtin_prefetch(next[k] + line * OPSDK_LINE);
    next[k] += eighths * paces[k];
  }
}

static void opsdk_drop_buffer(opsdk_worker *self, int number) {
  if ((uintptr_t)self->buffers[number] - (uintptr_t)self->space >= sizeof self->space)
    free(self->buffers[number]);
  self->capacities[number] = 0;
}

__attribute__((noinline)) static void opsdk_grow(opsdk_worker *self, int number, int64_t count,
                                                 int size) {
  if (self->capacities[number]) opsdk_drop_buffer(self, number);
  /* The extra line holds an element even if there are none, and staggers buffers in the cache. */
  int64_t bytes = (OPSDK_MIN(count, INT64_MAX / 64) * size + 2 * OPSDK_LINE - 1) & -OPSDK_LINE;
  bool fits = bytes <= (int64_t)sizeof self->space - self->used;
  self->buffers[number] = fits ? self->space + self->used : aligned_alloc(OPSDK_LINE, bytes);
  if (!self->buffers[number])
    opsdk_leave(OPSDK_RESOURCE_EXHAUSTED, "the host is out of memory: a row needs %lld bytes",
                bytes);
  self->used += fits * bytes;
  self->capacities[number] = count + 1;
}

OPSDK_INLINE char *opsdk_buffer(opsdk_worker *self, int number, int64_t count, int size) {
  count = OPSDK_MIN(OPSDK_MAX(count, 0), INT64_MAX - 1);
  if (__builtin_expect(count >= self->capacities[number], 0)) opsdk_grow(self, number, count, size);
  return __builtin_assume_aligned(self->buffers[number], OPSDK_LINE);
}

/* Whether an output is one that adjacent rows share, so that a group of them has a sum for it. */
OPSDK_INLINE bool opsdk_has_group_sum(const opsdk_job *all, int k) {
  return opsdk_is_real(opsdk_operands[k]) && opsdk_is_summed(&all->sums, k) &&
         !all->layout.strides[all->layout.rank - 1][k];
}

OPSDK_INLINE bool opsdk_is_added_in_place(const opsdk_job *all, int k) {
  return opsdk_operands[k].summing == OPSDK_ADDED_TO && opsdk_has_group_sum(all, k);
}

OPSDK_INLINE bool opsdk_is_staged(const opsdk_job *all, int k) {
  if (opsdk_is_added_in_place(all, k)) return false;
  bool is_converted = opsdk_is_converted(opsdk_operands[k]);
  if (k >= OPSDK_INPUTS) is_converted &= opsdk_operands[k].storage != OPSDK_AS_BOOL;
  return is_converted || !all->layout.is_packed[k] || opsdk_is_summed(&all->sums, k);
}

/* Some adjacent rows of one tensor. */
typedef struct {
  int64_t offset, step, count, width; /* in elements */
} opsdk_span;

OPSDK_INLINE void opsdk_stage_input(opsdk_worker *self, int k, char *to, opsdk_span span) {
  const opsdk_operand operand = opsdk_operands[k];
  const opsdk_layout *layout = &self->all->layout;
  char *from = (char *)layout->tensors[k]->data + span.offset * operand.size;
  if (!span.width || (span.count == 1 && self->staged[k] == from)) return;
  self->staged[k] = span.count == 1 && span.width == layout->widths[k] ? from : NULL;
  if (layout->is_packed[k] && span.step == span.width) span.width *= span.count, span.count = 1;
  for (; span.count--; from += span.step * operand.size, to += span.width * operand.computed_size) {
    char *packed = from;
    if (!layout->is_packed[k]) {
      opsdk_core core = layout->cores[k];
      core.shape = OPSDK_IS_ELEMENTWISE ? &span.width : core.shape;
      packed = to;
      if (opsdk_is_converted(operand))
        packed = opsdk_buffer(self, OPSDK_REPACKED + k, span.width, operand.size);
      opsdk_repack(packed, from, core, operand.size, true);
    }
    if (opsdk_is_converted(operand)) opsdk_widen(operand, to, packed, span.width);
  }
}

OPSDK_INLINE void opsdk_deliver(opsdk_worker *self, int k, char *from, opsdk_span span) {
  const opsdk_operand operand = opsdk_operands[k];
  const opsdk_layout *layout = &self->all->layout;
  if (layout->is_packed[k] && span.step == span.width) span.width *= span.count, span.count = 1;
  for (; span.width && span.count--;
       span.offset += span.step, from += span.width * operand.computed_size) {
    if (opsdk_is_summed(&self->all->sums, k)) {
      if (opsdk_has_group_sum(self->all, k))
        opsdk_add_row(operand, self->buffers[OPSDK_GROUP_SUM + k], from, span.width);
      else if (opsdk_is_real(operand))
        opsdk_add_to_part(&self->all->sums, self->part, k, span.offset, from, span.width);
      continue;
    }
    char *to = (char *)layout->tensors[k]->data + span.offset * operand.size, *packed = to;
    bool is_spread = OPSDK_IS_ELEMENTWISE && !layout->is_packed[k];
    if (operand.size == operand.computed_size) {
      packed = from;
    } else {
      if (is_spread) packed = opsdk_buffer(self, OPSDK_REPACKED + k, span.width, operand.size);
      opsdk_narrow(operand, packed, from, span.width);
    }
    opsdk_core core = {1, &span.width, layout->cores[k].strides};
    if (is_spread) opsdk_repack(packed, to, core, operand.size, false);
  }
}

/* How many elements of an empty row may be reached on a branch that is not taken. */
static int64_t opsdk_room(const opsdk_layout *layout, int k) {
  int64_t room = 1;
  for (int axis = 0; axis < opsdk_operands[k].rank; ++axis)
    room = opsdk_area(room, layout->cores[k].shape[axis]);
  return room;
}

/* Runs `count` rows from `row`, which is at `at` on the last leading axis and at `offsets`. */
OPSDK_INLINE void opsdk_run_batch(opsdk_worker *self, int64_t row, int64_t count, int64_t at,
                                  const int64_t *offsets) {
  const opsdk_job *all = self->all;
  const opsdk_layout *layout = &all->layout;
  int64_t steps[OPSDK_TENSORS], last = layout->rank - 1, length = 1, index = row;
  if (OPSDK_IS_ELEMENTWISE) {
    int64_t skipped = layout->pieces > 1 ? at * OPSDK_PIECE : 0;
    length = OPSDK_MIN(layout->length - skipped, OPSDK_PIECE);
    index = row / layout->pieces * layout->length + skipped;
  }

  void *data[OPSDK_TENSORS];
  const char *next[OPSDK_TENSORS];
  opsdk_span spans[OPSDK_TENSORS];
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
    int64_t step = layout->strides[last][k],
            width = OPSDK_IS_ELEMENTWISE ? length : layout->widths[k];
    int size = opsdk_operands[k].computed_size;
    bool is_shared = k < OPSDK_INPUTS && !step;
    spans[k] = (opsdk_span){offsets[k], step, is_shared ? 1 : count, width};
    data[k] = (char *)layout->tensors[k]->data + offsets[k] * size;
    steps[k] = step;
    next[k] = (char *)layout->tensors[k]->data +
              (offsets[k] + all->ahead * step) * opsdk_operands[k].size;
    if (opsdk_is_added_in_place(all, k)) data[k] = self->buffers[OPSDK_GROUP_SUM + k];
    if (!opsdk_is_staged(all, k)) continue;
    int64_t room = layout->widths[k] ? all->batch * layout->widths[k] : opsdk_room(layout, k);
    data[k] = opsdk_buffer(self, OPSDK_CONVERTED + k, room, size);
    steps[k] = is_shared ? 0 : width;
    if (k < OPSDK_INPUTS) opsdk_stage_input(self, k, data[k], spans[k]);
    if (opsdk_operands[k].summing == OPSDK_ADDED_TO) memset(data[k], 0, count * width * size);
  }
  for (; count > 0; count -= OPSDK_ABREAST, index += OPSDK_ABREAST * length) {
    opsdk_row(self, data, steps, OPSDK_MIN(count, OPSDK_ABREAST), next, length, index,
              self->is_first);
    self->is_first = false;
    OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS)
    data[k] = (char *)data[k] + OPSDK_ABREAST * steps[k] * opsdk_operands[k].computed_size;
  }
  OPSDK_FOR_TENSORS(k, OPSDK_INPUTS, OPSDK_TENSORS)
  if (opsdk_is_staged(all, k)) opsdk_deliver(self, k, self->buffers[OPSDK_CONVERTED + k], spans[k]);
}

/* Runs as many of the rows from `row` to `end` as lie evenly apart. Returns how many that is. */
OPSDK_INLINE int64_t opsdk_run_group(opsdk_worker *self, int64_t row, int64_t end) {
  const opsdk_job *all = self->all;
  const opsdk_layout *layout = &all->layout;
  int64_t offsets[OPSDK_TENSORS], last = layout->rank - 1, at = opsdk_locate(layout, row, offsets);
  int64_t count = OPSDK_MIN(end - row, layout->shape[last] - at);
  OPSDK_FOR_TENSORS(k, OPSDK_INPUTS, OPSDK_TENSORS) {
    if (!opsdk_has_group_sum(all, k)) continue;
    int size = opsdk_operands[k].computed_size;
    char *sum = opsdk_buffer(self, OPSDK_GROUP_SUM + k, layout->widths[k], size);
    memset(sum, 0, layout->widths[k] * size);
    count = OPSDK_MIN(count, OPSDK_GROUP);
  }
  for (int64_t done = 0; done < count; done += all->batch) {
    opsdk_run_batch(self, row + done, OPSDK_MIN(count - done, all->batch), at + done, offsets);
    OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) offsets[k] += all->batch * layout->strides[last][k];
  }
  OPSDK_FOR_TENSORS(k, OPSDK_INPUTS, OPSDK_TENSORS) {
    if (!opsdk_has_group_sum(all, k)) continue;
    const char *sum = self->buffers[OPSDK_GROUP_SUM + k];
    opsdk_add_to_part(&all->sums, self->part, k, offsets[k], sum, layout->widths[k]);
  }
  return count;
}

/* A thread's share is a range of parts if there are any, and else of rows. */
static void opsdk_work(void *context) {
  opsdk_worker *self = context;
  int64_t rows = self->all->layout.rows, parts = OPSDK_IS_GRADIENT ? self->all->sums.parts : 0;
  int64_t row = self->part = opsdk_current->begin, end = opsdk_current->end, last = end;
  do {
    if (parts) {
      row = self->part * rows / parts, end = (self->part + 1) * rows / parts;
      opsdk_start_part(&self->all->sums, self->part);
    }
    while (row < end) row += opsdk_run_group(self, row, end);
  } while (parts && ++self->part < last);
}

static void opsdk_take_share(void *context, int64_t begin, int64_t end) {
  opsdk_job *all = context;
  opsdk_worker worker;
  worker.all = all, worker.is_first = true, worker.used = 0;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) worker.staged[k] = NULL;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_ALL_BUFFERS) worker.capacities[k] = 0;
  opsdk_in_scope(&all->run, begin, end, opsdk_work, &worker);
  for (int k = 0; k < OPSDK_ALL_BUFFERS; ++k)
    if (worker.capacities[k]) opsdk_drop_buffer(&worker, k);
}

OPSDK_INLINE void opsdk_pace(opsdk_job *all) {
  const opsdk_layout *layout = &all->layout;
  all->ahead = 0, all->batch = 1;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) all->paces[k] = 0;
  if (layout->rows == 1) return;
  all->ahead = 1 + 3 * OPSDK_PIECE / all->widest;
  int64_t elements = OPSDK_ABREAST > 1 ? 2 * OPSDK_PIECE : OPSDK_PIECE;
  all->batch = OPSDK_MAX(OPSDK_MIN(elements / all->widest, layout->rows), 1);
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
    int64_t step = OPSDK_MIN(layout->strides[layout->rank - 1][k], layout->widths[k]);
    all->paces[k] = step * opsdk_operands[k].size * (OPSDK_BLOCK / 8) / all->widest;
  }
}

OPSDK_KERNEL(opsdk_main) {
  opsdk_job all;
  all.run = (opsdk_run){call, OPSDK_OK};
  opsdk_lay_out(&all.layout, call);
  int64_t rows = all.layout.rows, width = all.widest = 1;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
    all.widest = OPSDK_MAX(all.widest, all.layout.widths[k]);
    width += all.layout.widths[k];
  }
  opsdk_pace(&all);
  if (OPSDK_IS_GRADIENT && !opsdk_plan_sums(&all.sums, &all.layout, rows * width))
    all.run.status = opsdk_fail(call, OPSDK_RESOURCE_EXHAUSTED, "the host is out of memory");
  else if (OPSDK_IS_GRADIENT && all.sums.parts)
    call->parallel_for(all.sums.parts, 1, opsdk_take_share, &all);
  else if (rows == 1)
    opsdk_take_share(&all, 0, 1);
  else
    call->parallel_for(rows, 1 + OPSDK_ELEMENTS_PER_THREAD / width, opsdk_take_share, &all);
  if (OPSDK_IS_GRADIENT) opsdk_finish_sums(&all.sums, &all.run);
  return all.run.status;
}

#endif
