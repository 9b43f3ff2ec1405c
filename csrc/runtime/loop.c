/* Runs a loop over the blocks that walk.c plans. */
#include "runtime/loop.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/box.h"
#include "runtime/cache.h"
#include "runtime/sizes.h"
#include "runtime/walk.h"

typedef opsdk_walk_operand operand;

/* Calls within these limits never touch the heap. */
enum { STACK_OPERANDS = 12, STACK_SCRATCH_BYTES = OPSDK_WALK_BUFFER_BYTES + 4096 };

/* A contiguous call within these limits needs no plan. A longer one may gain by bypassing the
 * cache. */
enum { PLAIN_OPERANDS = 32, PLAIN_ELEMENTS = 1 << 16 };

typedef struct {
  opsdk_walk walk;
  opsdk_loop loop;
  void *context;
  atomic_bool out_of_memory;
} job;

/* One thread's place in one operand. */
typedef struct {
  char *origin;       /* of the block, in the tensor */
  char *start;        /* of the block as the loop sees it, in the tensor or the buffer */
  char *run;          /* of the run that is going piece by piece */
  const char *held;   /* the origin of what the buffer holds */
  int64_t held_count; /* and its elements a run, */
  int64_t held_runs;  /* and its runs */
} cursor;

typedef struct {
  char *buffers;
  cursor *cursors;
  void **data; /* the loop's argument */
} workspace;

typedef struct {
  int64_t length; /* along the run axis */
  int64_t count;  /* the elements in a run */
  int64_t runs;
} extent;

/* Points the cursors at a block, and returns its extent: those at the edges are cut short. */
static extent locate(const opsdk_walk *walk, int64_t block, cursor *cursors) {
  extent size = {0};
  for (int64_t k = 0; k < walk->operand_count; ++k) {
    cursors[k].origin = walk->operands[k].tensor->data;
  }
  for (int32_t axis = walk->run_axis; axis < walk->rank; ++axis) {
    int64_t blocks = ceil_div(walk->shape[axis], walk->block[axis]);
    int64_t start = block % blocks * walk->block[axis];
    int64_t length = min64(walk->block[axis], walk->shape[axis] - start);
    block /= blocks;
    if (axis == walk->run_axis) size.count = size.length = length;
    if (axis == walk->run_axis + 1) size.runs = length;
    for (int64_t k = 0; k < walk->operand_count; ++k) {
      cursors[k].origin += start * walk->operands[k].strides[axis];
    }
  }
  for (int32_t axis = 0; axis < walk->run_axis; ++axis) size.count *= walk->shape[axis];
  return size;
}

typedef enum { GATHER, SCATTER } direction;

static void transfer(const opsdk_walk *walk, const operand *op, direction way, char *origin,
                     char *buffer, extent size) {
  opsdk_box_axis axes[OPSDK_WALK_RANK];
  int32_t stack = walk->run_axis + 1;
  int64_t dense = op->size;
  for (int32_t axis = 0; axis <= stack; ++axis) {
    int64_t length = axis == walk->run_axis ? size.length : walk->shape[axis];
    if (axis == stack) length = op->pitch == 0 ? 1 : size.runs, dense = op->pitch;
    axes[axis] = way == GATHER ? (opsdk_box_axis){length, dense, op->strides[axis]}
                               : (opsdk_box_axis){length, op->strides[axis], dense};
    dense *= length;
  }
  if (way == GATHER) {
    opsdk_copy_box(buffer, origin, op->size, axes, stack + 1);
  } else {
    opsdk_copy_box(origin, buffer, op->size, axes, stack + 1);
  }
}

/* A broadcast operand comes back to the same origin, and then its buffer is already right. */
static void gather(const opsdk_walk *walk, const operand *op, cursor *at, extent size) {
  if (at->held == at->origin && at->held_count >= size.count && at->held_runs >= size.runs) return;
  transfer(walk, op, GATHER, at->origin, at->start, size);
  at->held = at->origin;
  at->held_count = size.count;
  at->held_runs = size.runs;
}

/* The pieces are small so that reading the next overlaps with writing the last. The first is cut
 * short, so that the others fill whole cache lines. */
static void run_in_pieces(const job *job, workspace space, int64_t count) {
  const opsdk_walk *walk = &job->walk;
  const operand *ops = walk->operands;
  int64_t last = walk->operand_count - 1;
  for (int64_t k = 0; k <= last; ++k) space.cursors[k].run = space.data[k];
  int64_t piece = bytes_to_line(space.cursors[last].run) / ops[last].size;
  for (int64_t done = 0; done < count; done += piece) {
    piece = min64(done == 0 && piece > 0 ? piece : walk->piece, count - done);
    for (int64_t k = 0; k <= last; ++k) {
      int64_t offset = ops[k].access == OPSDK_WALK_SCALAR ? 0 : done * ops[k].size;
      space.data[k] = ops[k].access == OPSDK_WALK_BYPASSED ? space.buffers + ops[k].buffer
                                                           : space.cursors[k].run + offset;
    }
    job->loop(job->context, space.data, piece, walk->scalars);
    for (int64_t k = walk->input_count; k <= last; ++k) {
      if (ops[k].access != OPSDK_WALK_BYPASSED) continue;
      copy_bypassing_cache(space.cursors[k].run + done * ops[k].size, space.data[k],
                           piece * ops[k].size);
    }
  }
}

static void run_block(const job *job, workspace space, int64_t block) {
  const opsdk_walk *walk = &job->walk;
  const operand *ops = walk->operands;
  int64_t operands = walk->operand_count;
  extent size = locate(walk, block, space.cursors);

  for (int64_t k = 0; k < operands; ++k) {
    cursor *at = &space.cursors[k];
    bool buffered = ops[k].access == OPSDK_WALK_BUFFERED;
    at->start = buffered ? space.buffers + ops[k].buffer : at->origin;
    if (buffered && k < walk->input_count) gather(walk, &ops[k], at, size);
  }
  for (int64_t run = 0; run < size.runs; ++run) {
    for (int64_t k = 0; k < operands; ++k)
      space.data[k] = space.cursors[k].start + run * ops[k].pitch;
    if (walk->bypasses) {
      run_in_pieces(job, space, size.count);
    } else {
      job->loop(job->context, space.data, size.count, walk->scalars);
    }
  }
  for (int64_t k = walk->input_count; k < operands; ++k) {
    if (ops[k].access != OPSDK_WALK_BUFFERED) continue;
    transfer(walk, &ops[k], SCATTER, space.cursors[k].origin, space.cursors[k].start, size);
  }
}

static void run_blocks(void *context, int64_t begin, int64_t end) {
  job *job = context;
  int64_t operands = job->walk.operand_count, buffer_bytes = job->walk.scratch_bytes;
  int64_t bytes = buffer_bytes + operands * (int64_t)(sizeof(cursor) + sizeof(void *));
  _Alignas(CACHE_LINE) char local[STACK_SCRATCH_BYTES];
  char *scratch = local;
  if (bytes > STACK_SCRATCH_BYTES) scratch = aligned_alloc(CACHE_LINE, round_up(bytes, CACHE_LINE));
  if (!scratch) {
    job->out_of_memory = true;
    return;
  }

  cursor *cursors = (cursor *)(scratch + buffer_bytes);
  workspace space = {scratch, cursors, (void **)(cursors + operands)};
  for (int64_t k = 0; k < operands; ++k) cursors[k].held = NULL;
  for (int64_t block = begin; block < end; ++block) run_block(job, space, block);
  if (job->walk.bypasses) finish_bypass();
  if (scratch != local) free(scratch);
}

static int64_t count_tensors(const opsdk_slot *slots, int64_t slot_count) {
  int64_t count = 0;
  for (int64_t i = 0; i < slot_count; ++i) count += slots[i].count;
  return count;
}

static void list_tensors(operand *next, const opsdk_slot *slots, int64_t slot_count) {
  for (int64_t i = 0; i < slot_count; ++i) {
    for (int64_t j = 0; j < slots[i].count; ++j) next++->tensor = &slots[i].tensors[j];
  }
}

/* Not inlined, so that plain calls do not pay for its frame. */
__attribute__((noinline)) static int32_t run_planned(opsdk_call *call, opsdk_loop loop,
                                                     void *context, uint64_t scalars, int64_t grain,
                                                     int64_t count) {
  job job; /* too large to clear on every call */
  opsdk_walk *walk = &job.walk;
  operand local[STACK_OPERANDS];
  walk->input_count = count_tensors(call->inputs, call->input_count);
  walk->operand_count = walk->input_count + count_tensors(call->outputs, call->output_count);
  walk->operands =
      walk->operand_count <= STACK_OPERANDS ? local : malloc(walk->operand_count * sizeof(operand));
  job.loop = loop;
  job.context = context;
  atomic_init(&job.out_of_memory, !walk->operands);

  if (walk->operands) {
    list_tensors(walk->operands, call->inputs, call->input_count);
    list_tensors(walk->operands + walk->input_count, call->outputs, call->output_count);
    opsdk_plan_walk(walk, scalars, grain);
    if (count / 2 < grain) {
      run_blocks(&job, 0, walk->block_count);
    } else {
      call->parallel_for(walk->block_count, max64(walk->block_count / (count / grain), 1),
                         run_blocks, &job);
    }
    if (walk->operands != local) free(walk->operands);
  }
  if (!job.out_of_memory) return OPSDK_OK;
  return opsdk_fail(call, OPSDK_RESOURCE_EXHAUSTED, "no memory for a loop over %lld tensors",
                    (long long)walk->operand_count);
}

/* The number of elements if they are contiguous, or else -1. */
static inline int64_t contiguous_count(const opsdk_tensor *tensor) {
  if (tensor->ndim == 1 && tensor->strides[0] == 1) return tensor->shape[0];
  int64_t count = 1;
  for (int32_t axis = tensor->ndim; axis-- > 0; count *= tensor->shape[axis]) {
    if (tensor->strides[axis] != count && tensor->shape[axis] != 1) return -1;
  }
  return count;
}

/* The arguments of a loop that covers a whole call at once. */
typedef struct {
  void *data[PLAIN_OPERANDS];
  int operands;
  uint64_t scalars;
} plain_run;

/* Returns false if some tensor cannot go to the loop as it is. */
SPECIALISED bool add_plain(plain_run *run, const opsdk_slot *slots, int64_t slot_count,
                           int64_t count, uint64_t scalars) {
  for (int64_t i = 0; i < slot_count; ++i) {
    for (int64_t j = 0; j < slots[i].count; ++j) {
      if (run->operands == PLAIN_OPERANDS) return false;
      int64_t held = contiguous_count(&slots[i].tensors[j]);
      if (held != count) {
        if (held != 1 || !(scalars >> run->operands & 1)) return false;
        run->scalars |= (uint64_t)1 << run->operands;
      }
      run->data[run->operands++] = slots[i].tensors[j].data;
    }
  }
  return true;
}

int32_t opsdk_for_each(opsdk_call *call, opsdk_loop loop, void *context, uint64_t scalars,
                       int64_t grain) {
  int64_t count = 0;
  for (int64_t i = 0; i < call->output_count && count == 0; ++i) {
    if (call->outputs[i].count > 0) count = opsdk_numel(call->outputs[i].tensors);
  }
  if (count == 0) return OPSDK_OK;
  grain = max64(grain, 1);

  plain_run run;
  run.operands = 0;
  run.scalars = 0;
  if (count / 2 < grain && count <= PLAIN_ELEMENTS &&
      add_plain(&run, call->inputs, call->input_count, count, scalars) &&
      add_plain(&run, call->outputs, call->output_count, count, 0)) {
    loop(context, run.data, count, run.scalars);
    return OPSDK_OK;
  }
  return run_planned(call, loop, context, scalars, grain, count);
}
