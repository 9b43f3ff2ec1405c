/* How for_each crosses its tensors.
 *
 * Axes are numbered from the innermost. A *run* is what one call of the loop covers: a part of
 * `run_axis`, and all of the axes inside it. A *block* is a stack of runs along the next axis out.
 * Threads share out the blocks, and a buffer holds one operand's part of one block. */
#pragma once

#include <opsdk/kernel.h>
#include <stdbool.h>

enum {
  OPSDK_WALK_RANK = OPSDK_MAX_RANK + 1, /* there is always an axis outside the run */
  OPSDK_WALK_BUFFER_BYTES = 16 << 10,   /* for all of a thread's buffers: half of an L1 cache */
};

/* How the loop reaches an operand. */
typedef enum {
  OPSDK_WALK_DIRECT,   /* in place, because its runs are contiguous */
  OPSDK_WALK_SCALAR,   /* in place, as one element a run */
  OPSDK_WALK_BUFFERED, /* through a buffer, gathered before the block or scattered after it */
  OPSDK_WALK_BYPASSED, /* a contiguous output, written around the cache piece by piece */
} opsdk_walk_access;

typedef struct {
  const opsdk_tensor *tensor;
  int64_t size; /* of an element */
  opsdk_walk_access access;
  int64_t buffer;                   /* its offset in a thread's scratch memory */
  int64_t pitch;                    /* the bytes from run to run, as the loop sees them */
  int64_t strides[OPSDK_WALK_RANK]; /* in bytes, and 0 where it is broadcast */
} opsdk_walk_operand;

typedef struct {
  opsdk_walk_operand *operands; /* the caller's memory: inputs, then outputs */
  int64_t operand_count;
  int64_t input_count;

  int32_t rank;
  int32_t run_axis;
  int64_t shape[OPSDK_WALK_RANK];
  int64_t block[OPSDK_WALK_RANK]; /* the shape of a whole block */
  int64_t block_count;
  uint64_t scalars; /* the operands that are OPSDK_WALK_SCALAR */
  bool bypasses;    /* whether any is OPSDK_WALK_BYPASSED */
  int64_t piece;    /* the elements between two writes around the cache */
  int64_t scratch_bytes;
} opsdk_walk;

/* Completes a walk that has its counts and its operands' tensors. The outputs are not empty.
 * `scalars` and `grain` are those of for_each. */
void opsdk_plan_walk(opsdk_walk *walk, uint64_t scalars, int64_t grain);
