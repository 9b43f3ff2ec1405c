#include "races.h"

#include <string.h>

enum { LARGEST_SHIFT = 3, COMPARED_BYTES = 32, MOST_DOUBTS = 8 };

/* A race that may yet turn out to be harmless. */
typedef struct {
  const region *where;
  uintptr_t address;
  size_t size;
  stamp access, earlier;
  int how, earlier_how;
  char before[COMPARED_BYTES];
} doubt;

span private_stack;
bool has_doubts;

site sites[MOST_SITES];
static uint32_t site_count;
static region nowhere;
static doubt doubts[MOST_DOUBTS];
static int doubt_count;
/* What the first write at each site of lasting memory found there, by the index of its finding. */
static uint64_t overwritten[sizeof session->findings / sizeof *session->findings];

static uint32_t add_site(uintptr_t address) {
  uint32_t index = usual_index(address);
  if (site_count == MOST_SITES - 1) return index; /* Its races are then told with another's line. */
  while (sites[index].address && sites[index].address != address) index = (index + 1) % MOST_SITES;
  if (!sites[index].address) sites[index] = (site){address, &nowhere}, ++site_count;
  return index;
}

static int how_of(stamp access, int how) {
  return how | (is_atomic(access) ? OPSDK_ATOMICALLY : 0);
}

static void report_race(opsdk_event event, const doubt *race) {
  uintptr_t own = sites[site_of(race->access)].address;
  opsdk_finding *finding = report(event, own, sites[site_of(race->earlier)].address);
  if (finding->count > 1) return;
  describe_region(finding, race->where);
  finding->address = race->address, finding->size = race->size;
  finding->depth = 0; /* The thread has moved on. */
  finding->party.how = race->how;
  finding->other.how = how_of(race->earlier, race->earlier_how);
  finding->other.thread = (int32_t)thread_of(race->earlier);
  finding->other.block = block_of(race->earlier);
}

/* Whether a write has left the very value that another's plain write put there. */
static bool repeats_a_write(const doubt *race) {
  if (race->how != OPSDK_WRITES || memcmp((void *)race->address, race->before, race->size))
    return false;
  for (const doubt *each = doubts; each < doubts + doubt_count; ++each)
    if (each->address == race->address && each->earlier_how == OPSDK_WRITES &&
        !is_atomic(each->earlier))
      return true;
  return false;
}

void settle_doubts(void) {
  for (const doubt *each = doubts; each < doubts + doubt_count; ++each)
    report_race(repeats_a_write(each) ? OPSDK_SAME_VALUE : OPSDK_RACE, each);
  doubt_count = 0, has_doubts = false;
}

/* A hook runs before its access, so the value that a write leaves is not known yet. */
__attribute__((noinline)) static void suspect(doubt race) {
  if (is_atomic(race.access) && is_atomic(race.earlier)) return;
  if (doubt_count == MOST_DOUBTS) {
    if (race.how == OPSDK_WRITES) return; /* It spans many cells, and the first tell enough. */
    settle_doubts();
  }
  if (race.size > COMPARED_BYTES) race.size = COMPARED_BYTES;
  memcpy(race.before, (void *)race.address, race.size);
  doubts[doubt_count++] = race, has_doubts = true;
}

/* The swap checks what the read before it saw, so that read was only a guess. */
static void excuse_guesses(uintptr_t address) {
  int kept = 0;
  for (const doubt *each = doubts; each < doubts + doubt_count; ++each) {
    if (each->address == address && each->how == OPSDK_READS && is_atomic(each->earlier))
      report_race(OPSDK_SWAP_GUESS, each);
    else
      doubts[kept++] = *each;
  }
  doubt_count = kept;
}

static void report_access(opsdk_event event, const region *where, uintptr_t address, size_t size,
                          int how, uintptr_t site) {
  opsdk_finding *finding = report(event, site, 0);
  if (finding->count > 1) return;
  if (where) describe_region(finding, where);
  finding->address = address, finding->size = size, finding->party.how = how;
}

/* Whether all that races with an earlier access from now on also races with this one. */
INLINE bool replaces(stamp access, stamp earlier, stamp horizon) {
  return earlier < horizon || (is_before(earlier) && is_atomic(access) <= is_atomic(earlier));
}

/* Of three accesses that nothing orders, keep the two that fewest barriers could cover. */
INLINE void remember(stamp *first, stamp *second, stamp access, stamp horizon) {
  if (replaces(access, *first, horizon)) return (void)(*first = access);
  if (*first < order.block_start && is_atomic(*first) <= is_atomic(access) && !order.is_intricate)
    return;
  if (is_atomic(*second) == is_atomic(access)
          ? is_one_warp(*first, *second) || replaces(access, *second, horizon)
          : is_atomic(*second) || *second < horizon)
    *second = access;
}

/* To copy a struct is no fault if only its padding is unset. */
INLINE bool is_unset(const region *where, size_t first, size_t count) {
  stamp earliest = where->flags & OPSDK_REGION_BLOCK ? order.block_start : 1;
  for (size_t cell = first; cell < first + count; ++cell)
    if (where->planes[WRITE][cell] >= earliest) return false;
  return true;
}

INLINE void check_cell(region *where, size_t cell, uintptr_t address, size_t size, int how,
                       stamp access) {
  const stamp horizon = horizon_of(where);
  stamp *const *planes = where->planes;
  const stamp write = planes[WRITE][cell];

#define CHECK(earlier, earlier_how)                          \
  if (UNLIKELY((earlier) >= horizon && !is_before(earlier))) \
  suspect((doubt){where, address, size, access, earlier, how, earlier_how})

  CHECK(write, OPSDK_WRITES);
  /* A thread may read what it wrote itself. If another wrote something else, that has been told. */
  bool reads_own = how == OPSDK_READS && !is_atomic(write);
  if (UNLIKELY(where->has_second_writes) && !reads_own)
    CHECK(planes[SECOND_WRITE][cell], OPSDK_WRITES);
  if (!(how & OPSDK_WRITES))
    return remember(&planes[READ][cell], &planes[SECOND_READ][cell], access, horizon);

  for (int plane = READ; plane < PLANES && planes[plane][cell] >= horizon; plane += 2) {
    stamp *read = &planes[plane][cell];
    if (how & OPSDK_COMPARES && *read >= order.last_barrier && thread_of(*read) == order.thread)
      *read |= 1;
    CHECK(*read, OPSDK_READS);
  }
#undef CHECK
  if (UNLIKELY(!replaces(access, write, horizon))) {
    stamp *second = &planes[SECOND_WRITE][cell];
    bool is_own = write >= order.block_start && thread_of(write) == order.thread;
    if (*second < horizon || is_atomic(write) < is_atomic(*second) ||
        (is_atomic(write) == is_atomic(*second) && *second >= order.block_start && !is_own))
      *second = write;
    where->has_second_writes = true, where->simple_bytes = 0;
  }
  planes[WRITE][cell] = access;
}

static void note_lasting_write(const region *where, uintptr_t address, size_t size,
                               uintptr_t site) {
  opsdk_finding *finding = report(OPSDK_LASTING_WRITE, site, 0);
  uint64_t *before = &overwritten[finding - session->findings];
  if (finding->count == 1) {
    describe_region(finding, where);
    finding->address = address, finding->size = size;
    if (size <= sizeof *before) memcpy(before, (void *)address, size);
  }
  finding->is_scattered |= address != finding->address || size > sizeof *before;
}

static void ignore(span memory) {
  opsdk_add_region((void *)memory.start, memory.bytes, 1, NULL, OPSDK_REGION_IGNORED);
}

/* Memory in no region is the host's, and none of the kernel's making. */
static void check_stray(uintptr_t address, size_t size, int how, uintptr_t site) {
  if (!order.is_device) return;
  span own = thread_locals_at(address); /* threadIdx is one. */
  if (own.bytes) return ignore(own);
  if (holds(own_stack(), address))
    report_access(OPSDK_HOST_ONLY, NULL, address, size, how, site);
  else
    report_access(OPSDK_STRAY, region_near(address), address, size, how, site);
  stop();
}

static void check_bounds(const region *where, uintptr_t address, size_t size, int how,
                         uintptr_t site) {
  if ((order.is_device || where->flags & OPSDK_REGION_DEVICE) &&
      !holds(where->memory, address + size - 1))
    report_access(OPSDK_STRAY, where, where->memory.start + where->memory.bytes, size, how, site);
  else if (!order.is_device && where->flags & OPSDK_REGION_DEVICE && order.trust <= 0)
    report_access(OPSDK_DEVICE_ONLY, where, address, size, how, site);
  else if (order.is_device && where->flags & REGION_HOST)
    report_access(OPSDK_HOST_ONLY, where, address, size, how, site);
  else
    return;
  stop();
}

void check_access(uintptr_t address, size_t size, int how, uintptr_t caller) {
  if (!size || !is_watched() || holds(private_stack, address)) return;
  if (how & OPSDK_COMPARES) excuse_guesses(address);
  if (how & OPSDK_WRITES) settle_races();
  uint32_t index = add_site(caller);
  region *where = sites[index].last_region;
  if (!holds(where->memory, address) && !(where = region_at(address)))
    return check_stray(address, size, how, caller);
  check_bounds(where, address, size, how, caller);
  /* A function that both a host and its device call must be checked anew for each. */
  sites[index].last_region = order.is_parallel ? where : &nowhere;
  if (where->flags & OPSDK_REGION_IGNORED) return;

  if (where->flags & REGION_LASTING && how == OPSDK_WRITES && !order.locks && !order.is_device)
    note_lasting_write(where, address, size, caller);
  if (!order.is_parallel && !(where->flags & OPSDK_REGION_UNSET && how & OPSDK_WRITES)) return;

  size_t offset = address - where->memory.start;
  if (size > where->memory.bytes - offset) size = where->memory.bytes - offset;
  int shift = __builtin_ctzl(offset | size | 1 << LARGEST_SHIFT);
  if ((!where->planes[0] || shift < where->shift) && !divide_into_cells(where, shift)) {
    where->flags |= OPSDK_REGION_IGNORED, where->simple_bytes = 0, session->is_incomplete = true;
    return;
  }
  if (how & OPSDK_READS && where->flags & OPSDK_REGION_UNSET &&
      is_unset(where, offset >> where->shift, size >> where->shift))
    report_access(OPSDK_UNSET_READ, where, address, size, how, caller);
  stamp access = order.now | index << 1 | !!(how & OPSDK_ATOMICALLY);
  for (size_t done = 0; done < size; done += (size_t)1 << where->shift) {
    size_t cell = (offset + done) >> where->shift;
    if (order.is_parallel)
      check_cell(where, cell, address + done, size - done, how, access);
    else
      where->planes[WRITE][cell] = access;
  }
}

void begin_races(void) {
  if (site_count) memset(sites, site_count = 0, sizeof sites);
  private_stack = own_stack();
  opsdk_add_region((void *)variables.start, variables.bytes, 1, NULL, REGION_LASTING);
  ignore((span){session->base, variables.start - session->base});
}

void end_races(void) {
  doubt_count = 0, has_doubts = false; /* Any that are left are of a run that crashed. */
  for (int32_t at = 0; at < session->finding_count; ++at) {
    opsdk_finding *each = &session->findings[at];
    if (each->event == OPSDK_LASTING_WRITE && !each->is_scattered && region_at(each->address))
      each->is_changed = memcmp(&overwritten[at], (void *)each->address, each->size);
  }
}
