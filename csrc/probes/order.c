#include "order.h"

#include <stdlib.h>
#include <string.h>

#include "races.h"

#define TICK ((stamp)1 << TIME_SHIFT)

ordering order;

/* Blocks that follow each other, and each last `ticks`. Most launches are one such stretch. */
typedef struct {
  stamp start;
  int64_t first_block, count, ticks;
} stretch;

static stretch *stretches;
static size_t stretch_count, stretch_capacity;

/* Times of the running block. Those left by an earlier block are too early to matter. */
static stamp last_warp_barriers[MOST_THREADS / WARP_SIZE];
static stamp last_met[MOST_THREADS][WARP_SIZE]; /* each lane, at a barrier of part of a warp */
static stamp acquired[MOST_THREADS], acquired_by_any, acquired_by_all;
static bool has_met;

static uint8_t *published; /* for each tick of this launch, whether its accesses have been */
static size_t published_count, published_capacity;

static stamp present(void) { return order.now & -TICK; }

static stamp tick(void) {
  order.now += TICK;
  return present();
}

static bool make_room(void *array, size_t *capacity, size_t count, size_t itemsize) {
  if (count <= *capacity) return true;
  void *longer = realloc(*(void **)array, 2 * count * itemsize);
  if (!longer) return session->is_incomplete = true, false;
  *(void **)array = longer, *capacity = 2 * count;
  return true;
}

void begin_order(void) {
  order = (ordering){.now = TICK};
  memset(last_warp_barriers, 0, sizeof last_warp_barriers);
  memset(acquired, 0, sizeof acquired);
  if (has_met) memset(last_met, 0, sizeof last_met);
  has_met = false;
  acquired_by_any = acquired_by_all = 0;
}

void begin_parallel(void) {
  order.launch_start = order.block_start = order.last_barrier = tick();
  order.is_parallel = true;
  order.is_intricate = false;
  stretch_count = published_count = 0;
}

void end_parallel(void) {
  enter_thread(0);
  order.is_parallel = order.is_device = false;
  order.launch = (opsdk_launch){0};
}

static void note_block(void) {
  stretch *last = stretch_count ? &stretches[stretch_count - 1] : NULL;
  if (last && order.block == last->first_block + last->count) {
    int64_t ticks = (int64_t)((order.block_start - last->start) >> TIME_SHIFT);
    if (last->count == 1) last->ticks = ticks;
    if (ticks == last->count * last->ticks) return (void)++last->count;
  }
  if (make_room(&stretches, &stretch_capacity, stretch_count + 1, sizeof *stretches))
    stretches[stretch_count++] = (stretch){order.block_start, order.block, 1, 1};
}

int64_t block_of(stamp access) {
  size_t at = stretch_count;
  while (at && stretches[at - 1].start > access) --at;
  if (!at) return -1;
  stretch found = stretches[at - 1];
  int64_t index = (int64_t)((access - found.start) >> TIME_SHIFT) / found.ticks;
  return found.first_block + (index < found.count ? index : found.count - 1);
}

void enter_block(uint64_t index) {
  enter_thread(0);
  order.block = (int64_t)index;
  order.block_start = order.last_barrier = tick();
  note_block();
}

void enter_thread(uint32_t index) {
  settle_races();
  order.thread = index % MOST_THREADS;
  order.now = present() | (stamp)order.thread << THREAD_SHIFT;
  order.last_warp_barrier = last_warp_barriers[order.thread / WARP_SIZE];
}

void pass_block_barrier(void) {
  order.last_barrier = tick();
  acquired_by_all = acquired_by_any;
}

void pass_warp_barrier(uint32_t warp, uint32_t lanes) {
  warp %= MOST_THREADS / WARP_SIZE;
  stamp now = tick();
  if (lanes == UINT32_MAX) return (void)(last_warp_barriers[warp] = now);

  /* Each lane that is here learns all that any of them knew. */
  stamp known[WARP_SIZE] = {0};
  stamp(*met)[WARP_SIZE] = last_met + warp * WARP_SIZE;
  for (int lane = 0; lane < WARP_SIZE; ++lane) {
    if (!(lanes >> lane & 1)) continue;
    met[lane][lane] = now;
    for (int other = 0; other < WARP_SIZE; ++other)
      if (met[lane][other] > known[other]) known[other] = met[lane][other];
  }
  for (int lane = 0; lane < WARP_SIZE; ++lane)
    if (lanes >> lane & 1) memcpy(met[lane], known, sizeof known);
  has_met = order.is_intricate = true;
}

static size_t tick_of(stamp time) { return (time - order.launch_start) >> TIME_SHIFT; }

void publish(void) {
  if (!order.is_parallel) return;
  size_t first = tick_of(order.block_start), end = tick_of(tick());
  if (!make_room(&published, &published_capacity, end, 1)) return;
  for (; published_count < end; ++published_count)
    published[published_count] = published_count >= first;
  order.is_intricate = true;
}

void acquire(void) { acquired[order.thread] = acquired_by_any = present(); }

bool is_intricately_before(stamp access) {
  uint32_t other = thread_of(access), warp = order.thread / WARP_SIZE;
  if (access >= order.block_start && other / WARP_SIZE == warp &&
      access < last_met[order.thread][other % WARP_SIZE])
    return true;
  stamp own = acquired[order.thread], latest = own > acquired_by_all ? own : acquired_by_all;
  return latest >= order.block_start && access < latest && tick_of(access) < published_count &&
         published[tick_of(access)];
}
