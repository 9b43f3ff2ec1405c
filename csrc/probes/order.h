/* Which accesses are bound to come before which others.
 *
 * Blocks run one after another, and a clock ticks when one starts, at each barrier, and when a
 * thread publishes its work, as by giving back a lock. So an access's time tells its block, and
 * whether a barrier has followed it. An iteration of a parallel loop is a block with one thread. */
#pragma once

#include "session.h"

/* An access that is remembered. From the top: its time, thread and site, and whether it was atomic.
 * A time alone is a stamp too, which is below those of all accesses from then on. */
typedef uint64_t stamp;

enum { SITE_BITS = 15, THREAD_BITS = 10, WARP_SIZE = 32 };
enum { THREAD_SHIFT = SITE_BITS + 1, TIME_SHIFT = THREAD_SHIFT + THREAD_BITS };
enum { MOST_THREADS = 1 << THREAD_BITS, MOST_SITES = 1 << SITE_BITS };

INLINE bool is_atomic(stamp access) { return access & 1; }
INLINE uint32_t site_of(stamp access) { return (access >> 1) % MOST_SITES; }
INLINE uint32_t thread_of(stamp access) { return (access >> THREAD_SHIFT) % MOST_THREADS; }
INLINE bool is_one_warp(stamp a, stamp b) { return thread_of(a ^ b) < WARP_SIZE; }

typedef struct {
  bool is_parallel, is_device;
  bool is_intricate; /* whether anything but barriers of whole blocks and warps gave an order */
  uint32_t thread;
  int64_t block;
  stamp now; /* the time and the thread */
  stamp launch_start, block_start, last_barrier;
  stamp last_warp_barrier; /* of the running thread's whole warp */
  int trust;               /* above zero, host code may touch a device's memory */
  int locks;               /* how many the running code holds */
  opsdk_launch launch;
} ordering;

#pragma GCC visibility push(hidden)

extern ordering order;

void begin_order(void);
void begin_parallel(void);
void end_parallel(void);
void enter_block(uint64_t index);
void enter_thread(uint32_t index);
void pass_block_barrier(void);
void pass_warp_barrier(uint32_t warp, uint32_t lanes);

/* What a thread did before it published comes before what another does after it next acquires.
 * Locks are not told apart, which can hide a race but never invents one. */
void publish(void);
void acquire(void);

bool is_intricately_before(stamp access);
int64_t block_of(stamp access);

#pragma GCC visibility pop

INLINE bool is_plainly_before(stamp access) {
  return access >= order.block_start &&
         (access < order.last_barrier || thread_of(access) == order.thread ||
          (access < order.last_warp_barrier && is_one_warp(access, order.now)));
}

/* Whether an access of this launch is bound to come before what the running thread does now. */
INLINE bool is_before(stamp access) {
  return is_plainly_before(access) || (order.is_intricate && is_intricately_before(access));
}
