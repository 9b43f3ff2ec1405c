/* When and how to write around the cache. An ordinary store first reads the line that it is about
 * to replace, which is wasted on an output that cannot stay in the cache anyway. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { CACHE_LINE = 64 };

/* The traffic above which a call is taken to outgrow the last-level cache. Tests lower it. */
#ifndef OPSDK_CACHE_BYTES
#define OPSDK_CACHE_BYTES (24 << 20)
#endif

/* The bytes from `address` to the start of a cache line. */
static inline int64_t bytes_to_line(const void *address) {
  return (int64_t)(-(uintptr_t)address % CACHE_LINE);
}

#ifdef __SSE2__

static inline bool should_bypass_cache(int64_t traffic) { return traffic > OPSDK_CACHE_BYTES; }

/* As memcpy. The thread must call finish_bypass before another reads the result. */
static inline void copy_bypassing_cache(char *to, const char *from, int64_t bytes) {
  int64_t done = bytes_to_line(to) < bytes ? bytes_to_line(to) : bytes;
  if (done > 0) memcpy(to, from, (size_t)done);
  for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
    for (int i = 0; i < CACHE_LINE; i += 16) {
      _mm_stream_si128((void *)(to + done + i), _mm_loadu_si128((const void *)(from + done + i)));
    }
  }
  if (done < bytes) memcpy(to + done, from + done, (size_t)(bytes - done));
}

static inline void finish_bypass(void) { _mm_sfence(); }

#else /* Arm's cores notice a run of whole-line stores by themselves. */

static inline bool should_bypass_cache(int64_t traffic) {
  (void)traffic;
  return false;
}

static inline void copy_bypassing_cache(char *to, const char *from, int64_t bytes) {
  memcpy(to, from, (size_t)bytes);
}

static inline void finish_bypass(void) {}

#endif
