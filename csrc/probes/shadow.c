#include "shadow.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heap.h"
#include "regions.h"

enum { ALLOCA_GAP = 32, FRAME_MAGIC = 0x41B58AB3, MOST_LIBRARIES = 4096 };

/* What the compiler registers for a variable of static storage. */
typedef struct {
  uintptr_t start, bytes, bytes_with_gap;
  const char *name;
  uintptr_t unused[4];
} variable;

static uintptr_t highest_address;
static struct {
  const variable *each;
  size_t count;
} registered[MOST_LIBRARIES];
static size_t registered_count;

bool opsdk_reserve_shadow(void) {
  if (highest_address) return true;
  uintptr_t highest = UINTPTR_MAX >> __builtin_clzl((uintptr_t)__builtin_frame_address(0));
  void *wanted = shadow_of(0);
  size_t bytes = highest / GRANULE + 1;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *mapped = mmap(wanted, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapped != wanted) {
    if (mapped != MAP_FAILED) munmap(mapped, bytes);
    return false;
  }
  madvise(mapped, bytes, MADV_DONTDUMP);
  madvise(mapped, bytes, MADV_NOHUGEPAGE);
  highest_address = highest;
  return true;
}

bool has_shadow(uintptr_t address) { return address < highest_address; }

void mark_shadow(span memory, uint8_t mark) {
  memset(shadow_of(memory.start), mark, (memory.bytes + GRANULE - 1) / GRANULE);
}

/* Whole pages are given back, so that clearing takes no memory. */
void clear_shadow(span memory) {
  uintptr_t page = (uintptr_t)getpagesize(), start = (uintptr_t)shadow_of(memory.start);
  uintptr_t end = start + (memory.bytes + GRANULE - 1) / GRANULE;
  uintptr_t first = (start + page - 1) & -page, last = end & -page;
  if (first + 4 * page > last) return mark_shadow(memory, 0);
  memset((void *)start, 0, first - start);
  madvise((void *)first, last - first, MADV_DONTNEED);
  memset((void *)last, 0, end - last);
}

void fence_in(span memory, uintptr_t end, uint8_t mark) {
  uintptr_t whole = memory.bytes / GRANULE * GRANULE, rest = memory.start + whole;
  clear_shadow((span){memory.start, whole});
  mark_shadow((span){rest, end - rest}, mark);
  if (memory.bytes > whole) *shadow_of(rest) = (uint8_t)(memory.bytes - whole);
}

INLINE bool is_forbidden(uintptr_t address) {
  int8_t allowed = (int8_t)*shadow_of(address);
  return allowed && (int8_t)(address % GRANULE) >= allowed;
}

static void describe_variable(opsdk_finding *finding) {
  for (size_t k = 0; k < registered_count; ++k) {
    for (const variable *it = registered[k].each; it < registered[k].each + registered[k].count;
         ++it) {
      if (!holds((span){it->start, it->bytes_with_gap}, finding->address)) continue;
      finding->start = it->start, finding->bytes = (int64_t)it->bytes;
      snprintf(finding->text, sizeof finding->text, "the static array '%s'", it->name);
    }
  }
}

static void describe_alloca(opsdk_finding *finding, uint8_t mark) {
  uintptr_t start = finding->address & -GRANULE;
  if (mark == BEFORE_ALLOCA)
    while (*shadow_of(start) == BEFORE_ALLOCA) start += GRANULE;
  else
    while (*shadow_of(start - GRANULE) != BEFORE_ALLOCA) start -= GRANULE;
  finding->start = start;
  while (!is_forbidden(start + (uintptr_t)finding->bytes)) ++finding->bytes;
  set_text(finding, "an array on the stack");
}

/* A frame starts with a mark, and then a pointer to the compiler's list of its variables. */
static void describe_frame(opsdk_finding *finding) {
  span stack = own_stack();
  for (uintptr_t at = finding->address & -GRANULE; holds(stack, at); at -= GRANULE) {
    if (*shadow_of(at) != BEFORE_FRAME || *(uintptr_t *)at != FRAME_MAGIC) continue;
    finding->start = at, finding->is_in_frame = true;
    return set_text(finding, ((const char **)at)[1]);
  }
}

static _Noreturn void stop_at(uintptr_t address, size_t size, int how, uintptr_t site) {
  uint8_t mark = *shadow_of(address);
  if (mark < GRANULE) mark = *shadow_of(address + GRANULE);
  opsdk_event event = mark == FREED_BLOCK    ? OPSDK_AFTER_FREE
                      : mark == OUT_OF_SCOPE ? OPSDK_OUT_OF_SCOPE
                                             : OPSDK_OVERRUN;
  opsdk_finding *finding = report(event, site, 0);
  finding->address = address, finding->size = size, finding->party.how = how;
  if (mark == BEFORE_BLOCK || mark == AFTER_BLOCK || mark == FREED_BLOCK)
    describe_block(finding);
  else if (mark == AFTER_VARIABLE)
    describe_variable(finding);
  else if (mark == BEFORE_ALLOCA || mark == AFTER_ALLOCA)
    describe_alloca(finding, mark);
  else
    describe_frame(finding);
  stop();
}

static void check_addresses(uintptr_t address, size_t size, int how, uintptr_t site) {
  if (!is_watched()) return;
  /* A size that has wrapped round would take for ever. The access itself will crash. */
  if (!has_shadow(address) || !has_shadow(size) || !has_shadow(address + size)) return;
  for (uintptr_t at = address, end = address + size; at < end; ++at) {
    if (!*shadow_of(at))
      at |= GRANULE - 1;
    else if (is_forbidden(at))
      stop_at(at, size, how, site);
  }
}

/* New memory is filled by malloc, by the compiler and by the sanitizer, each with its own byte. */
INLINE bool is_pattern(uint64_t value, size_t size) {
  uint8_t byte = (uint8_t)value;
  return (byte >= 0xFE || byte == 0xAA) && value == byte * (UINT64_MAX / 0xFF >> (64 - 8 * size));
}

/* It may as well be a value that was meant, so this is only a reason to look further. */
__attribute__((noinline)) static void note_pattern(uintptr_t address, uintptr_t site) {
  if (!is_watched() || !has_room_for_hints()) return;
  const region *where = region_at(address);
  if (where && where->flags & OPSDK_REGION_IGNORED) return;
  span library = {session->base, session->size};
  if (!holds(library, address))
    report(where ? OPSDK_POISON_READ : OPSDK_PATTERN_READ, site, 0)->address = address;
}

void check_range(uintptr_t address, size_t size, int how, uintptr_t site) {
  if (!is_watched()) return;
  check_addresses(address, size, how, site);
  const region *where = region_at(address);
  if (how != OPSDK_READS || (where && where->flags & OPSDK_REGION_IGNORED)) return;
  for (uint32_t word; size >= sizeof word; address += sizeof word, size -= sizeof word) {
    memcpy(&word, (void *)address, sizeof word);
    if (is_pattern(word, sizeof word)) return note_pattern(address, site);
  }
}

INLINE bool may_be_forbidden(uintptr_t address, size_t size) {
  return UNLIKELY(address > highest_address - 16 ||
                  (*shadow_of(address) | *shadow_of(address + size - 1)));
}

#define ACCESS_HOOKS(size)                                                                     \
  HOOK void __asan_load##size##_noabort(uintptr_t address) {                                   \
    if (may_be_forbidden(address, size)) check_addresses(address, size, OPSDK_READS, CALLER);  \
    uint64_t value = 0;                                                                        \
    memcpy(&value, (void *)address, size < 8 ? size : 8);                                      \
    if (UNLIKELY(is_pattern(value, size < 8 ? size : 8))) note_pattern(address, CALLER);       \
  }                                                                                            \
  HOOK void __asan_store##size##_noabort(uintptr_t address) {                                  \
    if (may_be_forbidden(address, size)) check_addresses(address, size, OPSDK_WRITES, CALLER); \
  }

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

HOOK void __asan_loadN_noabort(uintptr_t address, size_t size) {
  check_range(address, size, OPSDK_READS, CALLER);
}

HOOK void __asan_storeN_noabort(uintptr_t address, size_t size) {
  check_range(address, size, OPSDK_WRITES, CALLER);
}

HOOK void __asan_register_globals(const variable *each, size_t count) {
  for (const variable *it = each; it < each + count; ++it)
    fence_in((span){it->start, it->bytes}, it->start + it->bytes_with_gap, AFTER_VARIABLE);
  size_t at = __atomic_fetch_add(&registered_count, 1, __ATOMIC_RELAXED);
  if (at >= MOST_LIBRARIES) at = (registered_count = MOST_LIBRARIES) - 1;
  registered[at].each = each, registered[at].count = count;
}

HOOK void __asan_unregister_globals(const variable *each, size_t count) {}
HOOK void __asan_before_dynamic_init(const char *source) {}
HOOK void __asan_after_dynamic_init(void) {}

HOOK void __asan_alloca_poison(uintptr_t start, size_t bytes) {
  uintptr_t end = (start + bytes + ALLOCA_GAP - 1) & -ALLOCA_GAP;
  mark_shadow((span){start - ALLOCA_GAP, ALLOCA_GAP}, BEFORE_ALLOCA);
  fence_in((span){start, bytes}, end + ALLOCA_GAP, AFTER_ALLOCA);
  if (!is_watched()) return;
  memset((void *)start, session->fill, bytes);
  opsdk_finding *finding = report(OPSDK_SIZED_AT_RUN, CALLER, 0);
  if (finding->bytes < (int64_t)bytes) finding->bytes = (int64_t)bytes;
}

HOOK void __asan_allocas_unpoison(uintptr_t start, uintptr_t end) {
  if (start && start < end) clear_shadow((span){start, (end - start) / GRANULE * GRANULE});
}

HOOK void __asan_poison_stack_memory(uintptr_t start, size_t bytes) {
  mark_shadow((span){start, bytes}, OUT_OF_SCOPE);
}

HOOK void __asan_unpoison_stack_memory(uintptr_t start, size_t bytes) {
  fence_in((span){start, bytes}, start + bytes, 0);
}

/* The frames that a longjmp or an exception leaves never clear their own marks. */
HOOK void __asan_handle_no_return(void) {
  span stack = own_stack();
  uintptr_t here = (uintptr_t)__builtin_frame_address(0) & -GRANULE;
  if (holds(stack, here)) clear_shadow((span){here, stack.start + stack.bytes - here});
}

#define MARK_HOOK(mark)                                            \
  HOOK void __asan_set_shadow_##mark(void *shadow, size_t count) { \
    memset(shadow, 0x##mark, count);                               \
  }

MARK_HOOK(00)
MARK_HOOK(01)
MARK_HOOK(02)
MARK_HOOK(03)
MARK_HOOK(04)
MARK_HOOK(05)
MARK_HOOK(06)
MARK_HOOK(07)
MARK_HOOK(f1)
MARK_HOOK(f2)
MARK_HOOK(f3)
MARK_HOOK(f5)
MARK_HOOK(f8)
