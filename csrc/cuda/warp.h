/* Shuffles, votes and the other meetings of a warp's lanes. */
#pragma once

#include "block.h"

static inline uint32_t lanes_below(uint32_t count) {
  return count >= WARP ? UINT32_MAX : (1u << count) - 1;
}

#define FOR_EACH_LANE(lane, lanes) \
  for (uint32_t rest = (lanes), lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

/* Completes the meetings that waited only for a lane which has just left. */
void warp_reconsider(Block *block, uint32_t warp);

/* Answers the lanes that asked who is with them, once no other can come. False if none asked. */
bool warp_converge(Block *block);

/* Says why none of the block's threads can go on. */
__attribute__((noreturn)) void warp_fail_deadlock(Block *block);
