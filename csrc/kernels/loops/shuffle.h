/* Defines SHUFFLE_LOOP: a shuffle_loop, or NULL. */
#include "kernels/loops/vector.h"

#if VECTOR_BYTES == 32 || defined(__aarch64__)

INLINE vector pick_bytes(const char *window, vector indices) {
#ifdef __aarch64__
  return (vector)vqtbl1q_u8((uint8x16_t)load(window), (uint8x16_t)indices);
#else
  __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)window));
  return (vector)_mm256_shuffle_epi8(twice, (__m256i)indices);
#endif
}

TARGET static void shuffle(char *restrict to, const char *restrict from, int64_t count,
                           int64_t step, const uint8_t *indices, int64_t length) {
  for (int64_t i = 0; i < count; ++i, to += length, from += step) {
    for (int64_t at = 0; at < length; at += VECTOR_BYTES) {
      store(to + at, pick_bytes(from, load(indices + at)));
    }
  }
}

#define SHUFFLE_LOOP shuffle
#else
#define SHUFFLE_LOOP NULL
#endif
