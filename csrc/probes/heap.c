#include "heap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "races.h"
#include "regions.h"
#include "shadow.h"

enum { LEAST_GAP = 256, MOST_GAP = 4096, ALIGNMENT = 16, MOST_QUARANTINED = 32 << 20 };

typedef enum { UNREACHED, BY_VARIABLES, BY_THREAD_LOCALS } reach;

/* It ends where the kernel's memory starts. */
typedef struct block {
  struct block *previous, *next;
  span whole, memory;
  uintptr_t made_at, freed_at;
  bool may_leak; /* whether a session made it, and none has found it lost */
  int flags;     /* of its region */
  reach reached;
} block;

static const char LABEL[] = "a block from malloc or new";

/* A kernel may have threads of its own. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static block live = {&live, &live}, quarantine = {&quarantine, &quarantine};
static size_t quarantined_bytes;

#define EACH(it, list) for (block *it = (list).next; it != &(list); it = it->next)

static void append(block *list, block *it) {
  it->previous = list->previous, it->next = list;
  list->previous = list->previous->next = it;
}

static void detach(block *it) {
  it->previous->next = it->next;
  it->next->previous = it->previous;
}

static void trim_quarantine(size_t most) {
  while (quarantined_bytes > most && (!most || quarantine.next != quarantine.previous)) {
    block *oldest = quarantine.next;
    detach(oldest);
    quarantined_bytes -= oldest->whole.bytes;
    clear_shadow(oldest->whole);
    free((void *)oldest->whole.start);
  }
}

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static void *allocate(size_t bytes, size_t alignment, uintptr_t site) {
  if (alignment < ALIGNMENT) alignment = ALIGNMENT;
  size_t wanted = bytes < LEAST_GAP ? LEAST_GAP : bytes > MOST_GAP ? MOST_GAP : bytes;
  size_t gap = round_up(wanted, alignment), total = 2 * gap + round_up(bytes, alignment);
  void *whole;
  if (!has_shadow(bytes) || posix_memalign(&whole, alignment, total)) return errno = ENOMEM, NULL;

  span memory = {(uintptr_t)whole + gap, bytes};
  block *it = (block *)memory.start - 1;
  *it = (block){.whole = {(uintptr_t)whole, total}, .memory = memory, .made_at = site};
  mark_shadow((span){it->whole.start, gap}, BEFORE_BLOCK);
  fence_in(memory, it->whole.start + total, AFTER_BLOCK);
  pthread_mutex_lock(&mutex);
  append(&live, it);
  pthread_mutex_unlock(&mutex);
  it->flags = is_watched() && order.is_device ? 0 : REGION_HOST;
  if ((it->may_leak = is_watched())) {
    memset((void *)memory.start, session->fill, bytes);
    if (session->seeks_races) opsdk_add_region((void *)memory.start, bytes, 1, LABEL, it->flags);
  }
  return (void *)memory.start;
}

static block *block_starting_at(void *memory) {
  uintptr_t address = (uintptr_t)memory;
  bool is_start = address % ALIGNMENT == 0 && has_shadow(address) &&
                  *shadow_of(address - 1) == BEFORE_BLOCK && *shadow_of(address) != BEFORE_BLOCK;
  return is_start ? (block *)memory - 1 : NULL;
}

static block *block_around(uintptr_t address) {
  block *found = NULL;
  pthread_mutex_lock(&mutex);
  EACH(it, live) if (holds(it->whole, address)) found = it;
  EACH(it, quarantine) if (holds(it->whole, address)) found = it;
  pthread_mutex_unlock(&mutex);
  return found;
}

static void describe(opsdk_finding *finding, const block *it) {
  finding->start = it->memory.start, finding->bytes = (int64_t)it->memory.bytes;
  finding->other.site = it->freed_at ? it->freed_at : it->made_at;
  set_text(finding, LABEL);
}

void describe_block(opsdk_finding *finding) {
  const block *it = block_around(finding->address);
  if (it) describe(finding, it);
}

/* The block that may be freed, or NULL for memory that another library got from malloc. */
static block *block_to_free(void *memory, uintptr_t site) {
  block *it = block_starting_at(memory);
  uintptr_t address = (uintptr_t)memory;
  if (!is_watched() || (it && !it->freed_at)) return it;
  const region *where = region_at(address);
  span library = {session->base, session->size};
  if (!(it || where || holds(own_stack(), address) || holds(library, address) ||
        block_around(address)))
    return NULL;
  opsdk_finding *finding = report(it ? OPSDK_SECOND_FREE : OPSDK_FOREIGN_FREE, site, 0);
  finding->address = address;
  if (where) describe_region(finding, where);
  describe_block(finding);
  stop();
}

static void release(void *memory, uintptr_t site) {
  if (!memory) return;
  block *it = block_to_free(memory, site);
  if (!it) return free(memory);
  if (is_watched() && session->seeks_races) opsdk_forget_region(memory);
  it->freed_at = site;
  mark_shadow(it->memory, FREED_BLOCK);
  pthread_mutex_lock(&mutex);
  detach(it);
  append(&quarantine, it);
  quarantined_bytes += it->whole.bytes;
  trim_quarantine(MOST_QUARANTINED);
  pthread_mutex_unlock(&mutex);
}

static int by_address(const void *a, const void *b) {
  uintptr_t left = (*(block **)a)->memory.start, right = (*(block **)b)->memory.start;
  return (left > right) - (left < right);
}

static int by_containment(const void *address, const void *element) {
  span memory = (*(block **)element)->memory;
  uintptr_t sought = *(const uintptr_t *)address;
  return sought < memory.start ? -1 : sought > memory.start + memory.bytes;
}

/* Any word that looks like a pointer into a block is taken for one. */
static void follow(span roots, reach by, block **sorted, size_t count) {
  block **pending = sorted + count, **top = pending;
  for (span memory = roots;; memory = (*--top)->memory) {
    uintptr_t at = round_up(memory.start, sizeof at), end = memory.start + memory.bytes;
    for (; at + sizeof at <= end; at += sizeof at) {
      block **found = bsearch((void *)at, sorted, count, sizeof *sorted, by_containment);
      if (found && !(*found)->reached) (*found)->reached = by, *top++ = *found;
    }
    if (top == pending) return;
  }
}

static bool is_librarys(const block *it) {
  return holds((span){session->base, session->size}, it->made_at);
}

/* Finds out how the library can still reach each of its blocks. */
static void trace(void) {
  size_t count = 0;
  EACH(it, live) count += is_librarys(it);
  block **sorted = count ? malloc(2 * count * sizeof *sorted) : NULL, **next = sorted;
  if (!sorted) return;
  EACH(it, live) if (is_librarys(it)) it->reached = UNREACHED, *next++ = it;
  qsort(sorted, count, sizeof *sorted, by_address);
  follow(variables, BY_VARIABLES, sorted, count);
  follow(thread_locals, BY_THREAD_LOCALS, sorted, count);
  free(sorted);
}

void begin_heap(void) {
  if (!session->seeks_races) return;
  pthread_mutex_lock(&mutex);
  trace();
  EACH(it, live) {
    int flags = it->flags | (it->reached == BY_VARIABLES ? REGION_LASTING : OPSDK_REGION_IGNORED);
    if (is_librarys(it))
      opsdk_add_region((void *)it->memory.start, it->memory.bytes, 1, LABEL, flags);
  }
  pthread_mutex_unlock(&mutex);
}

void end_heap(bool has_returned) {
  pthread_mutex_lock(&mutex);
  trace();
  EACH(it, live) {
    if (!it->may_leak || it->reached || !is_librarys(it)) continue;
    it->may_leak = false;
    if (!has_returned) continue;
    opsdk_finding *finding = report(OPSDK_LEAK, it->made_at, 0);
    finding->bytes += (int64_t)it->memory.bytes, finding->depth = 0;
  }
  trim_quarantine(MOST_QUARANTINED / 32); /* A little stays, for a pointer that outlasts a call. */
  pthread_mutex_unlock(&mutex);
}

/* The linker sends the kernel's calls of these functions here. */

HOOK void *__wrap_malloc(size_t bytes) { return allocate(bytes, 0, CALLER); }
HOOK void __wrap_free(void *memory) { release(memory, CALLER); }

HOOK void *__wrap_calloc(size_t count, size_t size) {
  size_t bytes;
  void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : allocate(bytes, 0, CALLER);
  return memory ? memset(memory, 0, bytes) : NULL;
}

HOOK void *__wrap_realloc(void *memory, size_t bytes) {
  const block *old = memory ? block_to_free(memory, CALLER) : NULL;
  if (memory && !old) return realloc(memory, bytes);
  void *moved = allocate(bytes, 0, CALLER);
  if (moved && old) {
    memcpy(moved, memory, bytes < old->memory.bytes ? bytes : old->memory.bytes);
    release(memory, CALLER);
  }
  return moved;
}

HOOK void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
  return allocate(bytes, alignment, CALLER);
}

HOOK int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
  return (*memory = allocate(bytes, alignment, CALLER)) ? 0 : ENOMEM;
}

/* C++'s new, new[], delete and delete[], whose further arguments change nothing here. */
static void *new_or_stop(size_t bytes, uintptr_t site) {
  void *memory = allocate(bytes, 0, site);
  if (!memory && is_watched()) session->is_incomplete = true, stop(); /* C cannot throw. */
  return memory;
}

HOOK void *__wrap__Znwm(size_t bytes) { return new_or_stop(bytes, CALLER); }
HOOK void *__wrap__Znam(size_t bytes) { return new_or_stop(bytes, CALLER); }
HOOK void __wrap__ZdlPv(void *memory) { release(memory, CALLER); }
HOOK void __wrap__ZdaPv(void *memory) { release(memory, CALLER); }
HOOK void __wrap__ZdlPvm(void *memory) { release(memory, CALLER); }
HOOK void __wrap__ZdaPvm(void *memory) { release(memory, CALLER); }
