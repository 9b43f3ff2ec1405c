#include "warp.h"

static const char *const NAMES[] = {
    [OPSDK_CUDA_SYNC] = "__syncwarp",     [OPSDK_CUDA_SHUFFLE] = "a shuffle",
    [OPSDK_CUDA_BALLOT] = "a vote",       [OPSDK_CUDA_MATCH] = "a match",
    [OPSDK_CUDA_ACTIVE] = "__activemask",
};

static Thread *lanes_of(Block *block, uint32_t warp) { return &block->threads[warp * WARP]; }

/* A lane that takes no part has no value. A GPU mostly gives 0, and many kernels never use it. */
static uint64_t absent_value(Block *block, const Thread *reader) {
  bool exists = reader->number / WARP * WARP + reader->source < block->size;
  if (exists && reader->mask >> reader->source & 1)
    block_fail(block, "barrier",
               "thread " INDEX " shuffles at " SITE
               " with lane %d, which its mask names and which has left the kernel",
               INDEX_OF(reader->index), SITE_OF(reader->site), reader->source);
  if (block->probes)
    host_note("barrier", reader->site,
              "a shuffle reads a lane that takes no part, and here gets 0");
  return 0;
}

static uint64_t answer(Block *block, const Thread *lanes, uint32_t present, const Thread *asker) {
  if (asker->what == OPSDK_CUDA_SHUFFLE)
    return present >> asker->source & 1 ? lanes[asker->source].value : absent_value(block, asker);
  uint64_t chosen = 0;
  FOR_EACH_LANE(lane, present) {
    bool is_match = lanes[lane].value == asker->value;
    chosen |= (uint64_t)(asker->what == OPSDK_CUDA_MATCH ? is_match : !!lanes[lane].value) << lane;
  }
  return chosen | (uint64_t)present << WARP;
}

static void complete(Block *block, uint32_t warp, uint32_t present) {
  Thread *lanes = lanes_of(block, warp);
  const Thread *first = &lanes[__builtin_ctz(present)];
  bool is_personal = first->what == OPSDK_CUDA_SHUFFLE || first->what == OPSDK_CUDA_MATCH;
  uint64_t answers[WARP], common = is_personal ? 0 : answer(block, lanes, present, first);
  FOR_EACH_LANE(lane, present) {
    answers[lane] = is_personal ? answer(block, lanes, present, &lanes[lane]) : common;
  }
  FOR_EACH_LANE(lane, present) {
    lanes[lane].value = answers[lane];
    enqueue(&block->ready, &lanes[lane]);
  }
  block->warps[warp].waiting &= ~present;
  if (block->probes && first->what != OPSDK_CUDA_ACTIVE) block->probes->warp_barrier(warp, present);
}

/* Lanes meet if they ask the same with the same mask, though it be at different lines. */
static void complete_if_all_came(Block *block, uint32_t warp, const Thread *member) {
  uint32_t expected = member->mask & block->warps[warp].live;
  if (expected & ~block->warps[warp].waiting || member->what == OPSDK_CUDA_ACTIVE) return;
  const Thread *lanes = lanes_of(block, warp);
  FOR_EACH_LANE(lane, expected) {
    bool is_same_group = (lanes[lane].mask & block->warps[warp].live) == expected;
    if (!is_same_group || lanes[lane].what != member->what) return;
  }
  complete(block, warp, expected);
}

void warp_reconsider(Block *block, uint32_t warp) {
  FOR_EACH_LANE(lane, block->warps[warp].waiting) {
    if (block->warps[warp].waiting >> lane & 1)
      complete_if_all_came(block, warp, &lanes_of(block, warp)[lane]);
  }
}

/* The lanes that ask for the active mask at the earliest line. The others may yet be joined. */
static uint32_t converged_lanes(const Thread *lanes, uint32_t waiting) {
  uint32_t together = 0;
  int32_t line = INT32_MAX;
  FOR_EACH_LANE(lane, waiting) {
    if (lanes[lane].what != OPSDK_CUDA_ACTIVE || lanes[lane].site.line > line) continue;
    if (lanes[lane].site.line < line) together = 0;
    line = lanes[lane].site.line;
    together |= 1u << lane;
  }
  return together;
}

bool warp_converge(Block *block) {
  for (uint32_t warp = 0; warp * WARP < block->size; ++warp) {
    uint32_t together = converged_lanes(lanes_of(block, warp), block->warps[warp].waiting);
    if (together) complete(block, warp, together);
  }
  return block->ready.first;
}

void warp_fail_deadlock(Block *block) {
  uint32_t warp = 0;
  while (!block->warps[warp].waiting) ++warp;
  const Warp *state = &block->warps[warp];
  const Thread *lanes = lanes_of(block, warp), *one = &lanes[__builtin_ctz(state->waiting)];
  const Thread *other = one;
  bool is_in_warp = true;
  FOR_EACH_LANE(lane, one->mask & state->live) {
    is_in_warp = state->waiting >> lane & 1;
    other = &lanes[lane];
    if (!is_in_warp || other->what != one->what || other->mask != one->mask) break;
  }
  opsdk_cuda_site site = is_in_warp ? other->site : block->barrier;
  block_fail(block, "barrier",
             "%s with the mask %#010x can never complete, as a lane that it names is elsewhere:\n"
             "  thread " INDEX " is in %s at " SITE "\n  thread " INDEX " is in %s at " SITE,
             NAMES[one->what], one->mask, INDEX_OF(one->index), NAMES[one->what],
             SITE_OF(one->site), INDEX_OF(other->index),
             is_in_warp ? NAMES[other->what] : "__syncthreads", SITE_OF(site));
}

uint64_t opsdk_cuda_meet(opsdk_cuda_collective what, uint32_t mask, uint64_t value, int source,
                         opsdk_cuda_site site) {
  Block *block = block_for(NAMES[what], site);
  Thread *thread = block->current;
  uint32_t warp = thread->number / WARP, own = 1u << thread->number % WARP;
  if (!(mask & own))
    block_fail(block, "barrier",
               "thread " INDEX " joins %s at " SITE " with the mask %#010x, which leaves it out",
               INDEX_OF(thread->index), NAMES[what], SITE_OF(site), mask);
  thread->what = what;
  thread->mask = mask;
  thread->value = value;
  thread->source = source;
  thread->site = site;
  block->warps[warp].waiting |= own;
  complete_if_all_came(block, warp, thread);
  block_suspend(block);
  return thread->value;
}
