/* Defines copy_ahead, a copy_loop. */
#include "kernels/loops/vector.h"
#include "runtime/cache.h"

enum { WRITE_AHEAD_BYTES = 1024 };

TARGET static void copy_ahead(char *to, const char *from, int64_t bytes) {
  int64_t done = 0;
  for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
    __builtin_prefetch(to + done + WRITE_AHEAD_BYTES, 1);
    for (int i = 0; i < CACHE_LINE; i += VECTOR_BYTES) store(to + done + i, load(from + done + i));
  }
  memcpy(to + done, from + done, bytes - done);
}
