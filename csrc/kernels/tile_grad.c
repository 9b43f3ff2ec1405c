/* tile's gradient: a sum whose rows are the repeats. Threads share out the result and never the
 * repeats, so the order of the additions is fixed. */
#include "kernels/isa.h"
#include "kernels/kernels.h"
#include "kernels/tiling.h"
#include "runtime/cache.h"

enum {
  BLOCK_BYTES = 4 << 10,
  PASS_ROWS = 8,
  NARROW_PASS_ROWS = 128, /* for rows within a cache line, where the passes would be all the cost */
  SHORT_ROW_BYTES = 128,  /* shorter rows are gathered, many together, before they are added */
  GATHER_BYTES = 1 << 10,
  GRAIN_BYTES = 128 << 10,
};

typedef struct {
  add_loop add;
  const char *tiled;
  char *out;
  int64_t width; /* of a row: the bytes that are adjacent in both tensors */
  int64_t row_count;
  int64_t repeat_count;
  tile_axis row_axes[32];
  tile_axis repeat_axes[32];
  int32_t row_rank;
  int32_t repeat_rank;
} folding;

/* Rows of the result that are gathered together. */
typedef struct {
  int64_t offsets[GATHER_BYTES]; /* of each, in the first repeat */
  int64_t count;
  _Alignas(CACHE_LINE) char copies[PASS_ROWS][GATHER_BYTES];
} bundle;

/* Lists the next `count` offsets in the tiled tensor, a stretch of the first axis at a time. */
static void take_offsets(odometer *at, int64_t *restrict offsets, int64_t count) {
  for (int64_t done = 0; done < count; advance(at)) {
    offsets[done++] = at->offset;
    if (at->rank == 0) continue;
    const tile_axis axis = at->axes[0];
    int64_t more = min64(count - done, axis.length - 1 - at->index[0]);
    for (int64_t i = 0; i < more; ++i) offsets[done++] = at->offset += axis.stride;
    at->index[0] += more;
    at->source_offset += more * axis.source_stride;
  }
}

/* Copies each row in moves of `move` bytes, of which the last overlaps the one before. */
SPECIALISED void gather_by(char *to, const char *from, const bundle *rows, int64_t width,
                           int64_t move) {
#pragma GCC unroll 4
  for (int64_t i = 0, count = rows->count; i < count; ++i, to += width) {
    const char *row = from + rows->offsets[i];
    for (int64_t at = 0; at + move < width; at += move) memcpy(to + at, row + at, move);
    memcpy(to + width - move, row + width - move, move);
  }
}

static void gather(char *to, const char *from, const bundle *rows, int64_t width) {
  // clang-format off
  if      (width == 1) gather_by(to, from, rows, 1, 1);
  else if (width == 2) gather_by(to, from, rows, 2, 2);
  else if (width == 4) gather_by(to, from, rows, 4, 4);
  else if (width == 8) gather_by(to, from, rows, 8, 8);
  else if (width < 4)  gather_by(to, from, rows, width, 2);
  else if (width < 8)  gather_by(to, from, rows, width, 4);
  else if (width < 16) gather_by(to, from, rows, width, 8);
  else                 gather_by(to, from, rows, width, 16);
  // clang-format on
}

/* Sums `bytes` bytes of every repeat: those at `first`, or those that `scattered` lists. */
static void add_repeats(const folding *fold, const char *first, bundle *scattered, char *out,
                        int64_t bytes) {
  _Alignas(CACHE_LINE) char carry[2 * BLOCK_BYTES];
  const char *rows[NARROW_PASS_ROWS];
  int64_t most = !scattered && bytes <= CACHE_LINE ? NARROW_PASS_ROWS : PASS_ROWS;
  add_pass pass = {.rows = rows, .bytes = bytes, .carry = carry};
  odometer repeat;
  start_odometer(&repeat, fold->repeat_axes, fold->repeat_rank, 0);
  for (int64_t done = 0; done < fold->repeat_count; done += pass.row_count) {
    int64_t offsets[NARROW_PASS_ROWS];
    pass.row_count = min64(fold->repeat_count - done, most);
    take_offsets(&repeat, offsets, pass.row_count);
    for (int64_t k = 0; k < pass.row_count; ++k) rows[k] = first + offsets[k];
    for (int64_t k = 0; scattered && k < pass.row_count; ++k) {
      gather(scattered->copies[k], rows[k], scattered, fold->width);
      rows[k] = scattered->copies[k];
    }
    pass.resume = done > 0;
    pass.out = done + pass.row_count == fold->repeat_count ? out : NULL;
    fold->add(&pass);
  }
}

static void fold_short_rows(void *context, int64_t begin, int64_t end) {
  const folding *fold = context;
  bundle rows;
  odometer row;
  start_odometer(&row, fold->row_axes, fold->row_rank, begin);
  for (; begin < end; begin += rows.count) {
    rows.count = min64(end - begin, GATHER_BYTES / fold->width);
    take_offsets(&row, rows.offsets, rows.count);
    add_repeats(fold, fold->tiled, &rows, fold->out + begin * fold->width,
                rows.count * fold->width);
  }
}

static void fold_blocks(void *context, int64_t begin, int64_t end) {
  const folding *fold = context;
  int64_t row_blocks = ceil_div(fold->width, BLOCK_BYTES);
  int64_t start = begin % row_blocks * BLOCK_BYTES;
  odometer row;
  start_odometer(&row, fold->row_axes, fold->row_rank, begin / row_blocks);
  for (int64_t block = begin; block < end; ++block) {
    add_repeats(fold, fold->tiled + row.offset + start, NULL, fold->out + row.source_offset + start,
                min64(BLOCK_BYTES, fold->width - start));
    start += BLOCK_BYTES;
    if (start >= fold->width) start = 0, advance(&row);
  }
}

static void split_axes(folding *fold, const tiling *tiling) {
  fold->width = tiling->axes[0].length;
  fold->row_count = fold->repeat_count = 1;
  fold->row_rank = fold->repeat_rank = 0;
  for (int32_t d = 1; d < tiling->rank; ++d) {
    const tile_axis *axis = &tiling->axes[d];
    if (repeats(axis)) {
      fold->repeat_axes[fold->repeat_rank++] = *axis;
      fold->repeat_count *= axis->length;
    } else {
      fold->row_axes[fold->row_rank++] = *axis;
      fold->row_count *= axis->length;
    }
  }
}

int32_t opsdk_tile_grad(opsdk_call *call) {
  const opsdk_tensor *tiled = call->inputs[0].tensors, *out = call->outputs[0].tensors;
  folding fold;
  fold.add = (*opsdk_current_isa()->add)[element_of(out)];
  fold.tiled = tiled->data;
  fold.out = out->data;
  if (!fold.add) return refuse_dtype(call, "tile_grad", out);
  if (opsdk_numel(out) == 0) return OPSDK_OK;
  if (opsdk_numel(tiled) == 0) {
    memset(out->data, 0, opsdk_numel(out) * element_size(out));
    return OPSDK_OK;
  }

  tiling tiling;
  describe_tiling(&tiling, out, tiled);
  split_axes(&fold, &tiling);
  int64_t grain = ceil_div(GRAIN_BYTES, min64(fold.width, BLOCK_BYTES) * fold.repeat_count);
  if (fold.width < SHORT_ROW_BYTES && fold.row_count > 1) {
    /* A task should fill some vectors, however many repeats there are. */
    grain = max64(grain, SHORT_ROW_BYTES / fold.width);
    call->parallel_for(fold.row_count, grain, fold_short_rows, &fold);
  } else {
    int64_t blocks = fold.row_count * ceil_div(fold.width, BLOCK_BYTES);
    call->parallel_for(blocks, grain, fold_blocks, &fold);
  }
  return OPSDK_OK;
}
