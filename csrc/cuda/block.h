/* Runs one block at a time, with its threads as fibers of the calling OS thread.
 *
 * A thread is a plain call on the current fiber. Only when it must wait does it keep that fiber,
 * and the next thread start on another. */
#pragma once

#include <opsdk/cuda/simulator.h>
#include <stdatomic.h>

#include "fiber.h"
#include "host.h"

enum { WARP = OPSDK_CUDA_WARP, MOST_THREADS = OPSDK_CUDA_MOST_THREADS };

typedef struct Thread {
  struct Thread *next; /* in the queue that it is in */
  Fiber *fiber;
  opsdk_cuda_index index;
  uint32_t number;
  /* What it last asked of its warp. The answer replaces `value`. */
  opsdk_cuda_collective what;
  uint32_t mask;
  int source;
  uint64_t value;
  opsdk_cuda_site site;
} Thread;

typedef struct {
  Thread *first, **end;
} Queue;

typedef struct {
  uint32_t live; /* the lanes that exist and have not left, started or not */
  uint32_t waiting;
} Warp;

typedef struct Block {
  const opsdk_cuda_launch *launch;
  Host *host;
  const opsdk_probes *probes; /* NULL in a plain run */
  opsdk_cuda_index index;
  opsdk_cuda_index *thread_index; /* the threadIdx of the OS thread that runs it */

  Thread *current;
  uint32_t size, started, live;
  Queue ready, at_barrier, polling;
  opsdk_cuda_site barrier;
  opsdk_cuda_tally tally, last_tally;
  uint64_t polls; /* since a thread last ended or passed a barrier */
  int64_t stalled_since;

  Fiber home;
  char *stacks;
  uint32_t fiber_count, idle_count;
  Fiber *idle[MOST_THREADS];
  Fiber fibers[MOST_THREADS];
  Thread threads[MOST_THREADS];
  Warp warps[MOST_THREADS / WARP];

  atomic_flag is_claimed;
  struct Block *next;
} Block;

/* The block that this OS thread has claimed, or NULL in host code. */
extern __thread Block *running;

/* Claiming sets `running`, and is false if memory is short. Stacks are kept for the next claim. */
bool block_claim(const opsdk_cuda_launch *launch, Host *host);
void block_release(void);

/* Runs that block of the grid, counting with x fastest, to its end or to a fault. */
void block_run(uint64_t number);

/* `running`, for a function that only device code may call. */
Block *block_for(const char *function, opsdk_cuda_site site);

/* Lets other threads run, until the current one has been put in `ready` and its turn has come. */
void block_suspend(Block *block);

/* Records a fault of this block, and abandons its threads. */
__attribute__((noreturn, format(printf, 3, 4))) void block_fail(Block *block, const char *kind,
                                                                const char *format, ...);

static inline void enqueue(Queue *queue, Thread *thread) {
  thread->next = NULL;
  *queue->end = thread;
  queue->end = &thread->next;
}
