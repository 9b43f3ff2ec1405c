#include "block.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "warp.h"

enum { POLLS_PER_TURN = 64, HOPELESS_POLLS = 1 << 22, HOPELESS_SECONDS = 3 };

#pragma GCC visibility push(default)
__thread opsdk_cuda_index threadIdx, blockIdx, blockDim, gridDim;
#pragma GCC visibility pop

__thread Block *running;
static Block *_Atomic all_blocks;

static void clear(Queue *queue) { *queue = (Queue){.end = &queue->first}; }

static void move_all(Queue *to, Queue *from) {
  if (!from->first) return;
  *to->end = from->first;
  to->end = from->end;
  clear(from);
}

static Block *claim_any(void) {
  for (Block *block = all_blocks; block; block = block->next)
    if (!atomic_flag_test_and_set(&block->is_claimed)) return block;
  Block *block = calloc(1, sizeof *block);
  if (!block || !(block->stacks = fiber_reserve(MOST_THREADS))) {
    free(block);
    return NULL;
  }
  atomic_flag_test_and_set(&block->is_claimed);
  block->next = all_blocks;
  while (!atomic_compare_exchange_weak(&all_blocks, &block->next, block)) continue;
  return block;
}

bool block_claim(const opsdk_cuda_launch *launch, Host *host) {
  Block *block = running = claim_any();
  if (!block) return false;
  block->launch = launch;
  block->host = host;
  block->probes = host->probes;
  if (block->probes)
    block->probes->region(block->stacks, (size_t)MOST_THREADS * STACK_SPACING, 1,
                          "the threads' stacks", OPSDK_REGION_IGNORED);
  block->thread_index = &threadIdx;
  block->size = 0;
  gridDim = launch->grid;
  blockDim = launch->block;
  for (unsigned z = 0; z < launch->block.z; ++z)
    for (unsigned y = 0; y < launch->block.y; ++y)
      for (unsigned x = 0; x < launch->block.x; ++x, ++block->size) {
        block->threads[block->size].index = (opsdk_cuda_index){x, y, z};
        block->threads[block->size].number = block->size;
      }
  return true;
}

void block_release(void) {
  Block *block = running;
  if (block->live) block->fiber_count = block->idle_count = 0; /* They stopped in mid-thread. */
  running = NULL;
  atomic_flag_clear(&block->is_claimed);
}

Block *block_for(const char *function, opsdk_cuda_site site) {
  if (!running) opsdk_cuda_stop("host code called ", function, site);
  return running;
}

void block_fail(Block *block, const char *kind, const char *format, ...) {
  char what[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  host_fail(block->host, kind, "in block " INDEX " of the kernel %s, %s", INDEX_OF(block->index),
            block->launch->kernel, what);
  fiber_switch(block->current->fiber, &block->home);
  __builtin_unreachable();
}

static void enter(Block *block, Thread *thread) {
  block->current = thread;
  *block->thread_index = thread->index;
  if (block->probes) block->probes->thread(thread->number);
}

static void open_barrier(Block *block) {
  if (block->probes) block->probes->block_barrier();
  if (block->probes && block->live < block->size)
    host_note("barrier", block->barrier,
              "some threads leave the kernel without reaching a barrier");
  move_all(&block->ready, &block->at_barrier);
  block->last_tally = block->tally;
  block->tally = (opsdk_cuda_tally){0};
  block->polls = 0;
}

/* As on a GPU, nobody waits for a thread that has left. */
static void leave(Block *block, const Thread *thread) {
  Warp *warp = &block->warps[thread->number / WARP];
  warp->live &= ~(1u << thread->number % WARP);
  block->polls = 0;
  if (warp->waiting) warp_reconsider(block, thread->number / WARP);
  if (--block->live && block->tally.arrived == (int32_t)block->live) open_barrier(block);
}

static void run_threads(void);

static Fiber *idle_fiber(Block *block) {
  if (block->idle_count) return block->idle[--block->idle_count];
  Fiber *fiber = &block->fibers[block->fiber_count];
  if (!fiber_prepare(fiber, block->stacks, block->fiber_count, run_threads)) return NULL;
  ++block->fiber_count;
  return fiber;
}

/* Threads that have started come first, so that they end and free their stacks. */
static Fiber *next_fiber(Block *block) {
  if (!block->ready.first) {
    if (block->started < block->size) {
      Fiber *fiber = block->threads[block->started].fiber = idle_fiber(block);
      if (!fiber) host_fail(block->host, "memory", "there is no memory for a thread's stack");
      return fiber ? fiber : &block->home;
    }
    if (!block->live) return &block->home;
    if (!warp_converge(block)) move_all(&block->ready, &block->polling);
    if (!block->ready.first) warp_fail_deadlock(block);
  }
  Thread *thread = block->ready.first;
  if (!(block->ready.first = thread->next)) clear(&block->ready);
  enter(block, thread);
  return thread->fiber;
}

static void switch_from(Block *block, Fiber *from) {
  Fiber *to = next_fiber(block);
  if (to != from) fiber_switch(from, to);
}

void block_suspend(Block *block) { switch_from(block, block->current->fiber); }

/* The life of a fiber. It may wake on another OS thread, so it reads `running` only once. */
static void run_threads(void) {
  Block *block = running;
  Fiber *fiber = block->threads[block->started].fiber;
  for (;;) {
    while (block->started < block->size && !block->ready.first) {
      Thread *thread = &block->threads[block->started++];
      thread->fiber = fiber;
      enter(block, thread);
      block->launch->run_thread(block->launch->arguments);
      leave(block, thread);
    }
    block->idle[block->idle_count++] = fiber;
    switch_from(block, fiber);
  }
}

void block_run(uint64_t number) {
  Block *block = running;
  opsdk_cuda_index grid = block->launch->grid;
  uint64_t row = number / grid.x;
  blockIdx = block->index = (opsdk_cuda_index){number % grid.x, row % grid.y, row / grid.y};
  block->started = block->polls = 0;
  block->live = block->size;
  block->tally = (opsdk_cuda_tally){0};
  clear(&block->ready);
  clear(&block->at_barrier);
  clear(&block->polling);
  for (uint32_t first = 0; first < block->size; first += WARP)
    block->warps[first / WARP] = (Warp){.live = lanes_below(block->size - first)};
  if (block->probes) block->probes->block(number);
  switch_from(block, &block->home);
}

static bool is_same_site(opsdk_cuda_site a, opsdk_cuda_site b) {
  return a.line == b.line && a.serial == b.serial && (a.file == b.file || !strcmp(a.file, b.file));
}

opsdk_cuda_tally opsdk_cuda_barrier(bool vote, opsdk_cuda_site site) {
  Block *block = block_for("__syncthreads", site);
  if (!block->tally.arrived++)
    block->barrier = site;
  else if (!is_same_site(site, block->barrier))
    block_fail(block, "barrier",
               "threads wait at different barriers, so neither can complete:\n"
               "  thread " INDEX " at " SITE "\n  thread " INDEX " at " SITE,
               INDEX_OF(block->at_barrier.first->index), SITE_OF(block->barrier),
               INDEX_OF(block->current->index), SITE_OF(site));
  block->tally.agreed += vote;
  enqueue(&block->at_barrier, block->current);
  if (block->tally.arrived == (int32_t)block->live) open_barrier(block);
  block_suspend(block);
  return block->last_tally;
}

static int64_t seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec;
}

bool opsdk_cuda_poll(opsdk_cuda_site site) {
  Block *block = running;
  if (!block || ++block->polls % POLLS_PER_TURN) return true;
  if (block->polls == HOPELESS_POLLS) block->stalled_since = seconds();
  if (block->polls % HOPELESS_POLLS == 0 && seconds() - block->stalled_since >= HOPELESS_SECONDS)
    block_fail(block, "barrier",
               "thread " INDEX " waits at " SITE
               " for what no thread of its block does. Blocks take "
               "turns, so grid-wide synchronisation is not simulated",
               INDEX_OF(block->current->index), SITE_OF(site));
  enqueue(&block->polling, block->current);
  block_suspend(block);
  return true;
}

void opsdk_cuda_fence(void) {
  atomic_thread_fence(memory_order_seq_cst);
  if (running && running->probes) running->probes->fence();
}

void opsdk_cuda_note_rounding(void) {
  if (!running || !running->probes || running->host->has_noted_rounding) return;
  running->host->has_noted_rounding = true;
  running->probes->note("atomics",
                        "floating-point atomics make the last bits depend on the order of threads",
                        __builtin_return_address(0));
}

/* The compiler calls this before an integer division that would crash the process. */
__attribute__((visibility("default"))) void __ubsan_handle_divrem_overflow(
    const opsdk_cuda_site *site) {
  if (running)
    opsdk_cuda_stop("an integer division by zero", ", to which a GPU gives an arbitrary result",
                    *site);
}

void opsdk_cuda_stop(const char *why, const char *detail, opsdk_cuda_site site) {
  if (running)
    block_fail(running, "crash", "thread " INDEX " stopped at " SITE ": %s%s",
               INDEX_OF(running->current->index), SITE_OF(site), why, detail);
  fprintf(stderr, SITE ": %s%s\n", SITE_OF(site), why, detail);
  abort();
}
