/* The C library is not instrumented, so the linker sends the kernel's calls of these here. */
#include <stdlib.h>
#include <string.h>

#include "races.h"
#include "shadow.h"

static void check(const void *address, size_t size, int how, uintptr_t site) {
  if (is_watched())
    (session->seeks_races ? check_access : check_range)((uintptr_t)address, size, how, site);
}

static void *move(void *to, const void *from, size_t size, uintptr_t site) {
  check(from, size, OPSDK_READS, site);
  check(to, size, OPSDK_WRITES, site);
  return memmove(to, from, size);
}

static void *fill(void *to, int byte, size_t size, uintptr_t site) {
  check(to, size, OPSDK_WRITES, site);
  return memset(to, byte, size);
}

/* Some versions of clang call them by names of their own. */
#define HOOKS(prefix)                                                   \
  HOOK void *prefix##memcpy(void *to, const void *from, size_t size) {  \
    return move(to, from, size, CALLER);                                \
  }                                                                     \
  HOOK void *prefix##memmove(void *to, const void *from, size_t size) { \
    return move(to, from, size, CALLER);                                \
  }                                                                     \
  HOOK void *prefix##memset(void *to, int byte, size_t size) {          \
    return fill(to, byte, size, CALLER);                                \
  }

HOOKS(__wrap_)
HOOKS(__asan_)
HOOKS(__tsan_)

HOOK char *__wrap_strcpy(char *to, const char *from) {
  return move(to, from, strlen(from) + 1, CALLER);
}

HOOK void __wrap_qsort(void *items, size_t count, size_t size,
                       int (*compare)(const void *, const void *)) {
  check(items, count * size, OPSDK_WRITES, CALLER);
  qsort(items, count, size, compare);
}
