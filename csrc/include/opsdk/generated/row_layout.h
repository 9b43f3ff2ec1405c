/* Where the rows of a call's tensors lie. rows.h includes it. Not part of the ABI. */
#ifndef OPSDK_GENERATED_ROW_LAYOUT_H
#define OPSDK_GENERATED_ROW_LAYOUT_H

#include "staging.h"

static const opsdk_operand opsdk_operands[] = {OPSDK_OPERANDS};

enum {
  OPSDK_TENSORS = sizeof opsdk_operands / sizeof *opsdk_operands,
  OPSDK_PIECE = 1024, /* So many elements of each tensor stay in the first cache together. */
  OPSDK_ELEMENTS_PER_THREAD = 1 << 15,
  OPSDK_LINE = 64
};

/* Unrolled, so that each tensor's operand is a constant. */
#define OPSDK_FOR_TENSORS(k, first, end) _Pragma("GCC unroll 16") for (int k = first; k < end; ++k)

typedef struct {
  const opsdk_tensor *tensors[OPSDK_TENSORS];
  opsdk_core cores[OPSDK_TENSORS];
  int64_t widths[OPSDK_TENSORS]; /* how many elements a row has */
  bool is_packed[OPSDK_TENSORS]; /* whether they are adjacent */
  int rank;                      /* of the leading axes, once those that can be are merged */
  int64_t rows;
  /* An elementwise kernel has the last of those axes for its row, in so many pieces. */
  int64_t length, pieces, element_strides[OPSDK_TENSORS];
  int64_t shape[OPSDK_MAX_RANK + 1];
  int64_t strides[OPSDK_MAX_RANK + 1][OPSDK_TENSORS]; /* in elements, and 0 for a broadcast */
} opsdk_layout;

OPSDK_INLINE void opsdk_add_axis(opsdk_layout *self, int64_t size, const int64_t *strides) {
  bool merges = self->rank > 0;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS)
  merges = merges && self->strides[self->rank - 1][k] == strides[k] * size;
  if (!merges) self->shape[self->rank++] = 1;
  self->shape[self->rank - 1] *= size;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) self->strides[self->rank - 1][k] = strides[k];
}

OPSDK_INLINE void opsdk_find_leading_axes(opsdk_layout *self) {
  int most = 0;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS)
  most = OPSDK_MAX(most, self->tensors[k]->ndim - opsdk_operands[k].rank);
  self->rank = 0;
  for (int from_last = most; from_last > 0; --from_last) {
    int64_t size = 1, strides[OPSDK_TENSORS];
    OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
      int axis = self->tensors[k]->ndim - opsdk_operands[k].rank - from_last;
      bool has_it = axis >= 0 && self->tensors[k]->shape[axis] != 1;
      size = has_it ? self->tensors[k]->shape[axis] : size;
      strides[k] = has_it ? self->tensors[k]->strides[axis] : 0;
    }
    if (size != 1) opsdk_add_axis(self, size, strides);
  }
}

OPSDK_INLINE void opsdk_cut_last_axis(opsdk_layout *self) {
  int last = self->rank - 1;
  self->length = last < 0 ? 1 : self->shape[last];
  self->pieces = (self->length + OPSDK_PIECE - 1) / OPSDK_PIECE;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
    self->element_strides[k] = last < 0 ? 1 : self->strides[last][k];
    self->widths[k] = OPSDK_MIN(self->length, OPSDK_PIECE);
    self->cores[k] = (opsdk_core){1, &self->widths[k], &self->element_strides[k]};
    self->is_packed[k] = self->element_strides[k] == 1;
    if (last >= 0) self->strides[last][k] *= OPSDK_PIECE;
  }
  if (last >= 0) self->shape[last] = self->pieces;
  if (last >= 0 && self->pieces == 1) --self->rank;
}

OPSDK_INLINE void opsdk_find_cores(opsdk_layout *self) {
  self->length = self->pieces = 1;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) {
    const opsdk_tensor *tensor = self->tensors[k];
    int rank = opsdk_operands[k].rank, first = tensor->ndim - rank;
    int64_t width = 1;
    bool is_packed = true;
    for (int axis = tensor->ndim - 1; axis >= first; --axis) {
      is_packed &= tensor->shape[axis] == 1 || tensor->strides[axis] == width;
      width *= tensor->shape[axis];
    }
    self->cores[k] = (opsdk_core){rank, tensor->shape + first, tensor->strides + first};
    self->widths[k] = width;
    self->is_packed[k] = is_packed && width; /* An empty row gets a buffer that is safe to read. */
  }
}

OPSDK_INLINE void opsdk_lay_out(opsdk_layout *self, const opsdk_call *call) {
  const opsdk_tensor **next = self->tensors;
  for (int64_t n = 0; n < call->input_count + call->output_count; ++n) {
    opsdk_slot slot =
        n < call->input_count ? call->inputs[n] : call->outputs[n - call->input_count];
    for (int64_t k = 0; k < slot.count; ++k) *next++ = slot.tensors + k;
  }
  opsdk_find_leading_axes(self);
  if (OPSDK_IS_ELEMENTWISE)
    opsdk_cut_last_axis(self);
  else
    opsdk_find_cores(self);
  if (!self->rank) opsdk_add_axis(self, 1, (int64_t[OPSDK_TENSORS]){0});
  self->rows = self->shape[0];
  for (int axis = 1; axis < self->rank; ++axis) self->rows *= self->shape[axis];
}

/* Finds where a row starts in each tensor, and returns its position on the last leading axis. */
OPSDK_INLINE int64_t opsdk_locate(const opsdk_layout *self, int64_t row, int64_t *offsets) {
  int64_t last = 0;
  OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) offsets[k] = 0;
  for (int axis = self->rank - 1; axis >= 0; --axis) {
    int64_t outer = axis ? row / self->shape[axis] : 0, at = row - outer * self->shape[axis];
    OPSDK_FOR_TENSORS(k, 0, OPSDK_TENSORS) offsets[k] += at * self->strides[axis][k];
    last = axis == self->rank - 1 ? at : last;
    row = outer;
  }
  return last;
}

#endif
