/* malloc and new for an instrumented build. Each block lies between gaps that may not be touched,
 * and once freed it is not used again for a while. */
#pragma once

#include "session.h"

#pragma GCC visibility push(hidden)

void begin_heap(void);

/* If the kernel has returned, the blocks that it can no longer reach are reported. */
void end_heap(bool has_returned);

/* Says in a finding which block its address is in or beside. */
void describe_block(opsdk_finding *finding);

#pragma GCC visibility pop
