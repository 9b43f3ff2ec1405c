/* Vectors of VECTOR_BYTES bytes, for functions compiled with the attribute TARGET. The file that
 * includes the loops defines both. */
#pragma once

#include <string.h>

#include "kernels/isa.h"
#include "runtime/sizes.h"

#if VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE TARGET SPECIALISED

/* A cast between any two of these keeps the bits. */
#define LANES(type) type __attribute__((vector_size(VECTOR_BYTES)))
typedef LANES(int8_t) i8s;
typedef LANES(int16_t) i16s;
typedef LANES(int32_t) i32s;
typedef LANES(int64_t) i64s;
typedef LANES(uint8_t) u8s;
typedef LANES(uint16_t) u16s;
typedef LANES(uint32_t) u32s;
typedef LANES(uint64_t) u64s;
typedef LANES(float) f32s;
typedef LANES(double) f64s;
typedef u64s vector; /* bits of no particular type */

INLINE vector load(const void *from) {
  vector value;
  memcpy(&value, from, sizeof value);
  return value;
}

INLINE void store(void *to, vector value) { memcpy(to, &value, sizeof value); }

/* `to` is aligned. See runtime/cache.h. */
INLINE void store_bypassing_cache(char *to, vector value) {
#if VECTOR_BYTES == 64
  _mm512_stream_si512((void *)to, (__m512i)value);
#elif VECTOR_BYTES == 32
  _mm256_stream_si256((void *)to, (__m256i)value);
#elif defined(__SSE2__)
  _mm_stream_si128((void *)to, (__m128i)value);
#else
  store(to, value);
#endif
}
