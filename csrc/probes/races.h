/* Finding the accesses that nothing orders. */
#pragma once

#include "regions.h"

/* An instruction that accesses memory. It mostly stays within one region. */
typedef struct {
  uintptr_t address;
  region *last_region;
} site;

/* Where a site is in the table, unless another took that place first. */
INLINE uint32_t usual_index(uintptr_t address) { return (address >> 2) % MOST_SITES; }

/* No access before this time can race with one that is still to come. */
INLINE stamp horizon_of(const region *where) {
  return where->flags & OPSDK_REGION_BLOCK ? order.last_barrier : order.launch_start;
}

#pragma GCC visibility push(hidden)

/* The stack of the iteration or thread that is running. */
extern span private_stack;
extern site sites[MOST_SITES];
extern bool has_doubts;

void begin_races(void);
void end_races(void);

/* Call it before the access is made. */
void check_access(uintptr_t address, size_t size, int how, uintptr_t caller);

void settle_doubts(void);

#pragma GCC visibility pop

/* Some races can only be judged by what their thread does next. Call this when it can do no more.
 */
INLINE void settle_races(void) {
  if (UNLIKELY(has_doubts)) settle_doubts();
}
