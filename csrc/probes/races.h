/* Finding the accesses that nothing orders. */
#pragma once

#include "session.h"

#pragma GCC visibility push(hidden)

/* The stack of the iteration or thread that is running. */
extern span private_stack;
extern bool has_doubts;

void begin_races(void);
void end_races(void);

/* Call it before the access is made. */
void check_access(uintptr_t address, size_t size, int how, uintptr_t site);

void settle_doubts(void);

#pragma GCC visibility pop

/* Some races can only be judged by what their thread does next. Call this when it can do no more.
 */
INLINE void settle_races(void) {
  if (UNLIKELY(has_doubts)) settle_doubts();
}
