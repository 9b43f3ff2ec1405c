#include "runtime/walk.h"

#include "runtime/box.h"
#include "runtime/cache.h"
#include "runtime/sizes.h"

typedef opsdk_walk_operand operand;

enum {
  SHORT_RUN = 64, /* under this many elements, gathering costs less than calling the loop */
  LONG_RUN = 512, /* from this many, the calls cost next to nothing */
  /* Memory is quick only in long stretches, and a transposed operand needs them both ways. */
  TRANSPOSED_RUNS = 64,
  TRANSPOSED_BUFFER_BYTES = 128 << 10,
  /* A piece has at least so many elements and so many bytes, to repay its call of the loop. */
  PIECE_ELEMENTS = 256,
  PIECE_BYTES = 1 << 10,
  BYPASSED_RUN_BYTES = 8
      << 10, /* the ends of a run go through the cache, and stall a shorter one */
};

static void swap_axes(opsdk_walk *walk, int32_t a, int32_t b) {
  int64_t length = walk->shape[a];
  walk->shape[a] = walk->shape[b];
  walk->shape[b] = length;
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    int64_t *strides = walk->operands[k].strides, stride = strides[a];
    strides[a] = strides[b];
    strides[b] = stride;
  }
}

static void add_unit_axis(opsdk_walk *walk) {
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    walk->operands[k].strides[walk->rank] = walk->rank == 0 ? walk->operands[k].size : 0;
  }
  walk->shape[walk->rank++] = 1;
}

/* Takes the axes that are longer than 1, in the order of the first output's memory. */
static void collect_axes(opsdk_walk *walk) {
  const operand *out = &walk->operands[walk->input_count];
  walk->rank = 0;
  for (int32_t depth = 0; depth < out->tensor->ndim; ++depth) {
    if (length_from_end(out->tensor, depth) == 1) continue;
    int32_t axis = walk->rank++;
    walk->shape[axis] = length_from_end(out->tensor, depth);
    for (int64_t k = 0; k < walk->operand_count; ++k) {
      operand *op = &walk->operands[k];
      bool broadcast = length_from_end(op->tensor, depth) == 1;
      op->strides[axis] =
          broadcast ? 0 : op->tensor->strides[op->tensor->ndim - 1 - depth] * op->size;
    }
    for (; axis > 0 && abs64(out->strides[axis]) < abs64(out->strides[axis - 1]); --axis) {
      swap_axes(walk, axis, axis - 1);
    }
  }
  if (walk->rank == 0) add_unit_axis(walk);
}

static bool continues(const opsdk_walk *walk, const operand *op, int32_t inner, int32_t outer) {
  return op->strides[outer] == op->strides[inner] * walk->shape[inner];
}

static void merge_axes(opsdk_walk *walk) {
  int32_t last = 0;
  for (int32_t axis = 1; axis < walk->rank; ++axis) {
    bool merges = true;
    for (int64_t k = 0; k < walk->operand_count; ++k) {
      merges &= continues(walk, &walk->operands[k], last, axis);
    }
    if (merges) {
      walk->shape[last] *= walk->shape[axis];
    } else if (++last != axis) {
      swap_axes(walk, last, axis);
    }
  }
  walk->rank = last + 1;
}

/* Whether a run can take in `axis` for the price of buffers that are filled once and reused. */
static bool only_repeats(const opsdk_walk *walk, int32_t axis, int64_t run) {
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    const operand *op = &walk->operands[k];
    if (op->strides[axis] != 0 && !continues(walk, op, axis - 1, axis)) return false;
  }
  return run * walk->shape[axis] >= OPSDK_WALK_BUFFER_BYTES;
}

/* Returns the number of elements inside the run axis. */
static int64_t choose_run_axis(opsdk_walk *walk) {
  int64_t inner = 1;
  int32_t axis = 0;
  for (; axis + 1 < walk->rank; ++axis) {
    int64_t run = inner * walk->shape[axis];
    if (run >= LONG_RUN || (run >= SHORT_RUN && !only_repeats(walk, axis + 1, run))) break;
    inner = run;
  }
  walk->run_axis = axis;
  if (axis + 1 == walk->rank) add_unit_axis(walk);
  return inner;
}

static opsdk_walk_access choose_access(const opsdk_walk *walk, const operand *op,
                                       bool may_be_scalar) {
  for (int32_t axis = 1; axis <= walk->run_axis; ++axis) {
    if (!continues(walk, op, axis - 1, axis)) return OPSDK_WALK_BUFFERED;
  }
  if (op->strides[0] == op->size) return OPSDK_WALK_DIRECT;
  return op->strides[0] == 0 && may_be_scalar ? OPSDK_WALK_SCALAR : OPSDK_WALK_BUFFERED;
}

/* If an operand's neighbours in memory lie along an axis outside the run, stacks the runs along
 * that axis, and returns true. */
static bool stack_along_transposed_axis(opsdk_walk *walk) {
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    const operand *op = &walk->operands[k];
    if (op->access != OPSDK_WALK_BUFFERED) continue;
    int32_t nearest = 0;
    for (int32_t axis = 1; axis < walk->rank; ++axis) {
      int64_t stride = abs64(op->strides[axis]);
      if (stride != 0 && stride < abs64(op->strides[nearest])) nearest = axis;
    }
    if (nearest > walk->run_axis) {
      swap_axes(walk, walk->run_axis + 1, nearest);
      return true;
    }
  }
  return false;
}

static void choose_block(opsdk_walk *walk, int64_t inner, int64_t grain) {
  int64_t buffered_bytes = 0;
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    if (walk->operands[k].access == OPSDK_WALK_BUFFERED) buffered_bytes += walk->operands[k].size;
  }
  int32_t run = walk->run_axis, stack = run + 1;
  bool transposed = stack_along_transposed_axis(walk);
  int64_t capacity = max64(grain, SHORT_RUN);
  if (buffered_bytes > 0) {
    int64_t room = transposed ? TRANSPOSED_BUFFER_BYTES : OPSDK_WALK_BUFFER_BYTES;
    capacity = min64(capacity, max64(room / buffered_bytes, SHORT_RUN));
  }

  int64_t height = transposed ? min64(walk->shape[stack], TRANSPOSED_RUNS) : 1;
  int64_t length = max64(max64(capacity / height, SHORT_RUN) / inner, 1);
  /* Runs that start on a cache line and end on a whole vector are the fastest. */
  int64_t whole_lines = CACHE_LINE / min64(inner & -inner, CACHE_LINE);
  if (length > whole_lines) length -= length % whole_lines;

  for (int32_t axis = 0; axis < walk->rank; ++axis) {
    walk->block[axis] = axis < run ? walk->shape[axis] : 1;
  }
  walk->block[run] = min64(length, walk->shape[run]);
  walk->block[stack] = min64(max64(capacity / (inner * walk->block[run]), 1), walk->shape[stack]);
  walk->block_count = 1;
  for (int32_t axis = run; axis < walk->rank; ++axis) {
    walk->block_count *= ceil_div(walk->shape[axis], walk->block[axis]);
  }
}

/* Counts what is broadcast once. */
static int64_t bytes_touched(const opsdk_walk *walk, int64_t first_operand) {
  int64_t total = 0;
  for (int64_t k = first_operand; k < walk->operand_count; ++k) {
    int64_t bytes = walk->operands[k].size;
    for (int32_t axis = 0; axis < walk->rank; ++axis) {
      if (walk->operands[k].strides[axis] != 0) bytes *= walk->shape[axis];
    }
    total += bytes;
  }
  return total;
}

/* The detour through a buffer pays only if the outputs are a good share of the traffic. */
static bool gains_by_bypassing(const opsdk_walk *walk, int64_t run) {
  if (run * walk->operands[walk->input_count].size < BYPASSED_RUN_BYTES) return false;
  int64_t traffic = bytes_touched(walk, 0);
  return should_bypass_cache(traffic) && bytes_touched(walk, walk->input_count) > traffic / 4;
}

/* An output that is also an input has been read already, so bypassing would save nothing. */
static bool is_in_place(const opsdk_walk *walk, const operand *out) {
  for (int64_t k = 0; k < walk->input_count; ++k) {
    if (walk->operands[k].tensor->data == out->tensor->data) return true;
  }
  return false;
}

static void assign_buffers(opsdk_walk *walk, int64_t run) {
  int32_t stack = walk->run_axis + 1;
  bool bypass = gains_by_bypassing(walk, run);
  walk->bypasses = false;
  walk->piece = max64(PIECE_ELEMENTS, PIECE_BYTES / walk->operands[walk->input_count].size);
  walk->scratch_bytes = 0;
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    operand *op = &walk->operands[k];
    op->buffer = walk->scratch_bytes;
    op->pitch = op->strides[stack];
    if (op->access == OPSDK_WALK_BUFFERED) {
      op->pitch = op->strides[stack] == 0 ? 0 : run * op->size;
      /* Runs a power of two apart would compete for a few of the cache's sets. */
      if (op->pitch > 0 && op->pitch % (8 * CACHE_LINE) == 0) op->pitch += CACHE_LINE;
      int64_t bytes = op->pitch * (walk->block[stack] - 1) + run * op->size;
      walk->scratch_bytes += round_up(bytes + OPSDK_BOX_SLACK, CACHE_LINE);
    } else if (bypass && k >= walk->input_count && !is_in_place(walk, op)) {
      op->access = OPSDK_WALK_BYPASSED;
      walk->bypasses = true;
      walk->scratch_bytes += walk->piece * op->size;
    }
  }
}

void opsdk_plan_walk(opsdk_walk *walk, uint64_t scalars, int64_t grain) {
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    walk->operands[k].size = element_size(walk->operands[k].tensor);
  }
  collect_axes(walk);
  merge_axes(walk);
  int64_t inner = choose_run_axis(walk);

  walk->scalars = 0;
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    operand *op = &walk->operands[k];
    op->access = choose_access(walk, op, k < min64(walk->input_count, 64) && (scalars >> k & 1));
    if (op->access == OPSDK_WALK_SCALAR) walk->scalars |= (uint64_t)1 << k;
  }
  choose_block(walk, inner, grain);
  assign_buffers(walk, inner * walk->block[walk->run_axis]);
}
