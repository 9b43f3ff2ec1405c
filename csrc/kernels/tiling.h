/* The geometry that tile and its gradient share. */
#pragma once

#include <stdbool.h>

#include "runtime/sizes.h"

/* Each dimension of the tiled tensor is two axes: one that crosses the original, inside one that
 * repeats it. */
typedef struct {
  int64_t length;
  int64_t stride;        /* in the tiled tensor, in bytes */
  int64_t source_stride; /* in the original, and 0 for an axis that repeats */
} tile_axis;

/* Axes run from the innermost out. The first crosses adjacent bytes, and from there the two kinds
 * alternate. All but the first are longer than 1, so no size that fits an int64 has more. */
typedef struct {
  tile_axis axes[64];
  int32_t rank;
} tiling;

static inline bool repeats(const tile_axis *axis) { return axis->source_stride == 0; }

static inline void extend_tiling(tiling *tiling, int64_t length, int64_t source_stride) {
  tile_axis *last = &tiling->axes[tiling->rank - 1];
  if (length == 1) return;
  if (repeats(last) == (source_stride == 0)) {
    last->length *= length;
  } else {
    tiling->axes[tiling->rank++] = (tile_axis){length, last->length * last->stride, source_stride};
  }
}

/* Neither tensor is empty. */
static inline void describe_tiling(tiling *tiling, const opsdk_tensor *source,
                                   const opsdk_tensor *tiled) {
  int64_t source_stride = element_size(source);
  tiling->axes[0] = (tile_axis){source_stride, 1, 1};
  tiling->rank = 1;
  for (int32_t depth = 0; depth < tiled->ndim; ++depth) {
    int64_t length = length_from_end(source, depth);
    extend_tiling(tiling, length, source_stride);
    extend_tiling(tiling, length_from_end(tiled, depth) / length, 0);
    source_stride *= length;
  }
}

/* Counts through the positions of some axes, the first of them fastest. */
typedef struct {
  const tile_axis *axes;
  int32_t rank;
  int64_t offset;
  int64_t source_offset;
  int64_t index[64];
} odometer;

static inline void start_odometer(odometer *at, const tile_axis *axes, int32_t rank,
                                  int64_t position) {
  at->axes = axes;
  at->rank = rank;
  at->offset = at->source_offset = 0;
  for (int32_t d = 0; d < rank; ++d) {
    at->index[d] = position % axes[d].length;
    position /= axes[d].length;
    at->offset += at->index[d] * axes[d].stride;
    at->source_offset += at->index[d] * axes[d].source_stride;
  }
}

/* After the last position comes the first. */
static inline void advance(odometer *at) {
  for (int32_t d = 0; d < at->rank; ++d) {
    const tile_axis *axis = &at->axes[d];
    at->offset += axis->stride;
    at->source_offset += axis->source_stride;
    if (++at->index[d] < axis->length) return;
    at->index[d] = 0;
    at->offset -= axis->length * axis->stride;
    at->source_offset -= axis->length * axis->source_stride;
  }
}
