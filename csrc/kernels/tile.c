/* tile: the output is cut into pieces that fit the L1 cache. Each distinct piece is built there
 * once and then copied to every place where it appears, so the output is never read back. */
#include "kernels/isa.h"
#include "kernels/kernels.h"
#include "kernels/tiling.h"
#include "runtime/box.h"
#include "runtime/cache.h"

enum {
  PIECE_BYTES = 16 << 10,
  LONE_PIECE_BYTES = 2 << 10, /* for one that appears once: building then overlaps with writing */
  GRAIN_BYTES = 128 << 10,
  SHUFFLE_BYTES = 512, /* the most that one window of the source may be shuffled into */
  MOVE = 16,           /* short rows are copied in multiples of this, and overshoot */
};

typedef struct {
  tiling tiling;
  const char *source;
  const char *source_end;
  char *out;
  bool bypass;

  /* A piece is `step` positions of the axis `cut`, with all that is inside them. */
  int32_t cut;
  int64_t step;
  tile_axis places[64]; /* the axes that number the pieces, with those that repeat first */
  int32_t place_rank;
  int32_t cut_place; /* which of them is `cut` */

  /* Rows that fit a window are repeated by shuffling, several at a time. */
  shuffle_loop shuffle;
  int64_t window_rows;
  uint8_t indices[SHUFFLE_BYTES + SHUFFLE_SLACK];
} tile_plan;

/* Repeats the first `period` bytes until there are `bytes`. */
static void replicate(char *data, int64_t period, int64_t bytes) {
  for (; period < bytes; period *= 2) memcpy(data + period, data, min64(period, bytes - period));
}

/* Copies `move` bytes each time, which is at least the row. */
SPECIALISED void repeat_short_rows(char *restrict to, const char *restrict from, int64_t rows,
                                   int64_t width, int64_t times, int64_t move) {
  for (; rows > 0; --rows, from += width) {
#pragma GCC unroll 4
    for (int64_t time = 0; time < times; ++time, to += width) memcpy(to, from, move);
  }
}

/* Writes each of `rows` rows, which are `width` bytes long, `times` over. */
static void repeat_rows(const tile_plan *plan, char *to, const char *from, int64_t rows) {
  int64_t width = plan->tiling.axes[0].length, times = plan->tiling.axes[1].length;
  int64_t bytes = width * times;
  if (plan->shuffle && plan->source_end - from >= SHUFFLE_WINDOW) {
    int64_t step = plan->window_rows * width;
    int64_t readable = (plan->source_end - from - SHUFFLE_WINDOW) / step + 1;
    int64_t windows = min64(ceil_div(rows, plan->window_rows), readable);
    plan->shuffle(to, from, windows, step, plan->indices, plan->window_rows * bytes);
    rows -= windows * plan->window_rows;
    to += windows * plan->window_rows * bytes;
    from += windows * step;
  }
  if (rows <= 0) return;
  if (MOVE % width == 0) { /* a move then holds several repeats */
    opsdk_copy_box(to, from, width, (opsdk_box_axis[]){{times, width, 0}, {rows, bytes, width}}, 2);
    return;
  }
  int64_t readable = (plan->source_end - from - 4 * MOVE) / width;
  int64_t moved = width > 4 * MOVE || times > 64 ? 0 : max64(min64(rows, readable), 0);
  if (width <= MOVE) {
    repeat_short_rows(to, from, moved, width, times, MOVE);
  } else if (width <= 2 * MOVE) {
    repeat_short_rows(to, from, moved, width, times, 2 * MOVE);
  } else {
    repeat_short_rows(to, from, moved, width, times, 4 * MOVE);
  }
  for (int64_t row = moved; row < rows; ++row) {
    memcpy(to + row * bytes, from + row * width, width);
    replicate(to + row * bytes, width, bytes);
  }
}

/* Builds `length` positions of an axis. It works forwards, so each overshoot is overwritten. */
static void build(const tile_plan *plan, int32_t d, int64_t length, char *to, const char *from) {
  const tile_axis *axis = &plan->tiling.axes[d];
  if (d == 0) {
    memcpy(to, from, length);
  } else if (d == 2) {
    repeat_rows(plan, to, from, length);
  } else if (repeats(axis)) {
    build(plan, d - 1, axis[-1].length, to, from);
    replicate(to, axis->stride, length * axis->stride);
  } else {
    for (int64_t i = 0; i < length; ++i) {
      build(plan, d - 1, axis[-1].length, to + i * axis->stride, from + i * axis->source_stride);
    }
  }
}

static void write_pieces(void *context, int64_t begin, int64_t end) {
  const tile_plan *plan = context;
  const tile_axis *cut = &plan->tiling.axes[plan->cut];
  enum { OVERSHOOT = SHUFFLE_BYTES + SHUFFLE_SLACK };
  _Alignas(CACHE_LINE) char stage[PIECE_BYTES + OVERSHOOT];
  const char *staged = NULL;
  copy_loop copy = opsdk_current_isa()->copy;
  odometer at;
  start_odometer(&at, plan->places, plan->place_rank, begin);
  for (int64_t i = begin; i < end; ++i, advance(&at)) {
    int64_t length = min64(plan->step, cut->length - at.index[plan->cut_place] * plan->step);
    const char *piece = plan->source + at.source_offset;
    if (plan->cut > 0) {
      /* The pieces of an axis that repeats all begin alike, so the longest serves for each. */
      if (piece != staged) build(plan, plan->cut, repeats(cut) ? plan->step : length, stage, piece);
      staged = piece;
      piece = stage;
    }
    /* Memory takes writes only so fast, so the cache still absorbs what it has room for. */
    if (plan->bypass && at.offset >= OPSDK_CACHE_BYTES * 2 / 3) {
      copy_bypassing_cache(plan->out + at.offset, piece, length * cut->stride);
    } else {
      copy(plan->out + at.offset, piece, length * cut->stride);
    }
  }
  if (plan->bypass) finish_bypass();
}

static void choose_cut(tile_plan *plan) {
  const tiling *tiling = &plan->tiling;
  int32_t d = 0;
  while (d + 1 < tiling->rank && tiling->axes[d + 1].stride <= PIECE_BYTES) ++d;
  const tile_axis *cut = &tiling->axes[d];
  bool lone = d > 0 && d + 1 == tiling->rank && !repeats(cut);
  int64_t step = max64((lone ? LONE_PIECE_BYTES : PIECE_BYTES) / cut->stride, 1);
  /* Pieces should meet at the edge of a cache line. */
  int64_t whole_lines = CACHE_LINE / min64(cut->stride & -cut->stride, CACHE_LINE);
  if (step > whole_lines) step -= step % whole_lines;
  plan->cut = d;
  plan->step = min64(step, cut->length);
}

/* Returns the number of pieces. */
static int64_t order_places(tile_plan *plan) {
  int64_t pieces = 1;
  plan->place_rank = 0;
  for (int repeating = 1; repeating >= 0; --repeating) {
    for (int32_t d = plan->cut; d < plan->tiling.rank; ++d) {
      tile_axis axis = plan->tiling.axes[d];
      if (repeats(&axis) != repeating) continue;
      if (d == plan->cut) {
        axis = (tile_axis){ceil_div(axis.length, plan->step), axis.stride * plan->step,
                           axis.source_stride * plan->step};
        plan->cut_place = plan->place_rank;
      }
      plan->places[plan->place_rank++] = axis;
      pieces *= axis.length;
    }
  }
  return pieces;
}

static void prepare_shuffle(tile_plan *plan, int64_t out_bytes) {
  const tile_axis *axes = plan->tiling.axes;
  int64_t width = axes[0].length;
  plan->shuffle = NULL;
  /* Writing the indices is worth it only if they are used many times. */
  if (plan->cut < 2 || width > SHUFFLE_WINDOW || axes[2].stride > SHUFFLE_BYTES ||
      out_bytes < 8 * SHUFFLE_BYTES) {
    return;
  }
  plan->shuffle = opsdk_current_isa()->shuffle;
  plan->window_rows = min64(SHUFFLE_WINDOW / width, SHUFFLE_BYTES / axes[2].stride);
  memset(plan->indices, 0, sizeof plan->indices);
  uint8_t *next = plan->indices;
  for (int64_t row = 0; row < plan->window_rows; ++row) {
    for (int64_t time = 0; time < axes[1].length; ++time) {
      for (int64_t byte = 0; byte < width; ++byte) *next++ = (uint8_t)(row * width + byte);
    }
  }
}

int32_t opsdk_tile(opsdk_call *call) {
  const opsdk_tensor *x = call->inputs[0].tensors, *out = call->outputs[0].tensors;
  int64_t out_bytes = opsdk_numel(out) * element_size(out);
  if (out_bytes == 0) return OPSDK_OK;
  int64_t source_bytes = opsdk_numel(x) * element_size(x);

  tile_plan plan; /* too large to clear on every call */
  plan.source = x->data;
  plan.source_end = plan.source + source_bytes;
  plan.out = out->data;
  plan.bypass = should_bypass_cache(source_bytes + out_bytes);
  describe_tiling(&plan.tiling, x, out);
  choose_cut(&plan);
  prepare_shuffle(&plan, out_bytes);
  int64_t pieces = order_places(&plan);
  call->parallel_for(pieces, ceil_div(GRAIN_BYTES, out_bytes / pieces), write_pieces, &plan);
  return OPSDK_OK;
}
