/* Defines add_table. Each step keeps four vectors of totals in registers while it crosses the rows,
 * so every input is read once and the output is written once. */
#include <opsdk/half.h>

#include "kernels/loops/vector.h"

/* Two vectors of totals: what one vector of a half type widens to. */
typedef struct {
  vector first, second;
} pair;

INLINE bool is_half(element type) { return type == FLOAT16 || type == BFLOAT16; }

INLINE float widen_one(element type, uint16_t bits) {
#if VECTOR_BYTES > 16
  if (type == FLOAT16) return _cvtsh_ss(bits);
#endif
  return type == FLOAT16 ? opsdk_from_float16((opsdk_float16){bits})
                         : opsdk_from_bfloat16((opsdk_bfloat16){bits});
}

INLINE uint16_t narrow_one(element type, float value) {
  return type == FLOAT16 ? opsdk_to_float16(value).bits : opsdk_to_bfloat16(value).bits;
}

#if VECTOR_BYTES == 16 && defined(__SSE2__)
/* Makes floats of their low and high 16 bits. */
INLINE pair join(u16s low, u16s high) {
  return (pair){(vector)_mm_unpacklo_epi16((__m128i)low, (__m128i)high),
                (vector)_mm_unpackhi_epi16((__m128i)low, (__m128i)high)};
}

/* As opsdk_from_float16, in lanes of 16 bits, of which a vector has twice as many. A subnormal is
 * given the leading one of the least normal number, which is then subtracted. */
INLINE pair widen_by_parts(u16s halves) {
  enum { REBIAS = (127 - 15) << 7, LEAST_NORMAL = REBIAS + 0x80 };
  u16s size = halves & 0x7fff, zero = {0};
  u16s subnormal = (u16s)((i16s)size < 0x400), unbounded = (u16s)((i16s)size > 0x7bff);
  u16s high = (size >> 3) + REBIAS + (unbounded & REBIAS) + (subnormal & 0x80);
  pair padded = join(halves << 13, high), padding = join(zero, subnormal & LEAST_NORMAL);
  pair sign = join(zero, halves ^ size);
  return (pair){(vector)((f32s)padded.first - (f32s)padding.first) | sign.first,
                (vector)((f32s)padded.second - (f32s)padding.second) | sign.second};
}

/* As opsdk_to_float16, without the sign. Adding 2^13 times the leading power of two rounds away the
 * 13 bits that a float16 lacks, and leaves its significand in the lowest. */
INLINE __m128i round_to_float16(vector total) {
  __m128 size = _mm_min_ps((__m128)((u32s)total & 0x7fffffff), _mm_set1_ps(0x1p16f));
  u32s power = (u32s)_mm_max_ps((__m128)((u32s)size & 0x7f800000), _mm_set1_ps(0x1p-14f));
  u32s large = power + (13 << 23), significand = (u32s)(size + (__m128)large) - large;
  u32s nan = (u32s)_mm_cmpunord_ps((__m128)total, (__m128)total);
  return (__m128i)((significand + (power >> 13) - ((127 - 14) << 10)) | (nan & 0x200));
}
#endif

/* The lanes come in whatever order is cheapest, and `narrow` undoes it. */
INLINE pair widen(element type, const char *from) {
  u32s both = (u32s)load(from);
  if (type == BFLOAT16) return (pair){(vector)(both << 16), (vector)(both & 0xffff0000)};
#if VECTOR_BYTES == 64
  return (pair){(vector)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)from)),
                (vector)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)(from + 32)))};
#elif VECTOR_BYTES == 32
  return (pair){(vector)_mm256_cvtph_ps(_mm_loadu_si128((const void *)from)),
                (vector)_mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + 16)))};
#elif defined(__SSE2__)
  return widen_by_parts((u16s)both);
#elif defined(__aarch64__)
  float16x8_t halves = (float16x8_t)both;
  return (pair){(vector)vcvt_f32_f16(vget_low_f16(halves)), (vector)vcvt_high_f32_f16(halves)};
#else
  uint16_t halves[VECTOR_BYTES / 2];
  float wide[VECTOR_BYTES / 2];
  memcpy(halves, from, sizeof halves);
#pragma GCC unroll 1 /* it vectorises only while it is still a loop */
  for (int i = 0; i < VECTOR_BYTES / 2; ++i) wide[i] = widen_one(type, halves[i]);
  return (pair){load(wide), load(wide + VECTOR_BYTES / 4)};
#endif
}

/* As opsdk_to_bfloat16, with the result in the high half. A total's NaN comes from a bfloat16 or is
 * the machine's default, so its low half is zero and rounding leaves it alone. */
INLINE u32s round_to_bfloat16(u32s bits) { return bits + 0x7fff + (bits >> 16 & 1); }

INLINE vector narrow(element type, pair totals) {
  if (type == BFLOAT16) {
    return (vector)(round_to_bfloat16((u32s)totals.first) >> 16 |
                    (round_to_bfloat16((u32s)totals.second) & 0xffff0000));
  }
#if VECTOR_BYTES == 64
  __m256i low = _mm512_cvtps_ph((__m512)totals.first, _MM_FROUND_TO_NEAREST_INT);
  __m256i high = _mm512_cvtps_ph((__m512)totals.second, _MM_FROUND_TO_NEAREST_INT);
  return (vector)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#elif VECTOR_BYTES == 32
  return (vector)_mm256_set_m128i(_mm256_cvtps_ph((__m256)totals.second, _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph((__m256)totals.first, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__SSE2__)
  u16s signs = (u16s)_mm_packs_epi32((__m128i)totals.first, (__m128i)totals.second) & 0x8000;
  u16s sizes =
      (u16s)_mm_packs_epi32(round_to_float16(totals.first), round_to_float16(totals.second));
  return (vector)(signs | sizes);
#elif defined(__aarch64__)
  float16x4_t low = vcvt_f16_f32((float32x4_t)totals.first);
  return (vector)vcvt_high_f16_f32(low, (float32x4_t)totals.second);
#else
  float wide[VECTOR_BYTES / 2];
  uint16_t halves[VECTOR_BYTES / 2];
  memcpy(wide, &totals, sizeof wide);
#pragma GCC unroll 1
  for (int i = 0; i < VECTOR_BYTES / 2; ++i) halves[i] = narrow_one(type, wide[i]);
  return load(halves);
#endif
}

INLINE vector plus(element type, vector a, vector b) {
  // clang-format off
  switch (type) {
    case UINT8:   return (vector)((u8s)a + (u8s)b);
    case UINT16:  return (vector)((u16s)a + (u16s)b);
    case UINT32:  return (vector)((u32s)a + (u32s)b);
    case UINT64:  return (vector)((u64s)a + (u64s)b);
    case FLOAT64: return (vector)((f64s)a + (f64s)b);
    default:      return (vector)((f32s)a + (f32s)b);
  }
  // clang-format on
}

/* The bytes of a row that make a pair of totals. */
INLINE int64_t pair_bytes(element type) { return is_half(type) ? VECTOR_BYTES : 2 * VECTOR_BYTES; }

INLINE pair load_pair(element type, const char *from) {
  return is_half(type) ? widen(type, from) : (pair){load(from), load(from + VECTOR_BYTES)};
}

INLINE pair add_pair(element type, pair totals, const char *from) {
  pair next = load_pair(type, from);
  return (pair){plus(type, totals.first, next.first), plus(type, totals.second, next.second)};
}

INLINE void emit(char *to, vector value, bool bypass) {
  if (bypass) {
    store_bypassing_cache(to, value);
  } else {
    store(to, value);
  }
}

INLINE void store_pair(element type, char *to, pair totals, bool bypass) {
  emit(to, is_half(type) ? narrow(type, totals) : totals.first, bypass);
  if (!is_half(type)) emit(to + VECTOR_BYTES, totals.second, bypass);
}

INLINE char *carry_at(element type, const add_pass *pass, int64_t at) {
  return (char *)pass->carry + (is_half(type) ? 2 * at : at);
}

INLINE void add_step(element type, const add_pass *pass, int64_t at) {
  int64_t low = pass->offset + at, high = low + pair_bytes(type);
  pair a, b;
  if (pass->resume) {
    a = load_pair(UINT8, carry_at(type, pass, at));
    b = load_pair(UINT8, carry_at(type, pass, at) + sizeof a);
  } else {
    a = load_pair(type, pass->rows[0] + low);
    b = load_pair(type, pass->rows[0] + high);
  }
  for (int64_t k = !pass->resume; k < pass->row_count; ++k) {
    a = add_pair(type, a, pass->rows[k] + low);
    b = add_pair(type, b, pass->rows[k] + high);
  }
  if (pass->out) {
    store_pair(type, pass->out + at, a, pass->bypass);
    store_pair(type, pass->out + at + pair_bytes(type), b, pass->bypass);
  } else {
    store_pair(UINT8, carry_at(type, pass, at), a, false);
    store_pair(UINT8, carry_at(type, pass, at) + sizeof a, b, false);
  }
}

/* Defines the loop for elements stored as `stored` and added as `total`. What is left after the
 * last whole step goes one element at a time. */
#define DEFINE_ADD(type, stored, total, WIDEN, NARROW)                                           \
  TARGET static void add_##type(const add_pass *shared) {                                        \
    const add_pass pass = *shared; /* a copy, which no store can be suspected of changing */     \
    int64_t at = 0, step = 2 * pair_bytes(type);                                                 \
    for (; at + step <= pass.bytes; at += step) add_step(type, &pass, at);                       \
    for (; at < pass.bytes; at += sizeof(stored)) {                                              \
      total sum = pass.resume ? *(total *)carry_at(type, &pass, at)                              \
                              : WIDEN(type, *(const stored *)(pass.rows[0] + pass.offset + at)); \
      for (int64_t k = !pass.resume; k < pass.row_count; ++k) {                                  \
        sum += WIDEN(type, *(const stored *)(pass.rows[k] + pass.offset + at));                  \
      }                                                                                          \
      if (pass.out) {                                                                            \
        *(stored *)(pass.out + at) = NARROW(type, sum);                                          \
      } else {                                                                                   \
        *(total *)carry_at(type, &pass, at) = sum;                                               \
      }                                                                                          \
    }                                                                                            \
  }
#define SAME(type, value) (value)
DEFINE_ADD(UINT8, uint8_t, uint8_t, SAME, SAME)
DEFINE_ADD(UINT16, uint16_t, uint16_t, SAME, SAME)
DEFINE_ADD(UINT32, uint32_t, uint32_t, SAME, SAME)
DEFINE_ADD(UINT64, uint64_t, uint64_t, SAME, SAME)
DEFINE_ADD(FLOAT16, uint16_t, float, widen_one, narrow_one)
DEFINE_ADD(BFLOAT16, uint16_t, float, widen_one, narrow_one)
DEFINE_ADD(FLOAT32, float, float, SAME, SAME)
DEFINE_ADD(FLOAT64, double, double, SAME, SAME)

/* Signed integers wrap as unsigned ones do, and a complex number adds part by part. */
static const add_loops add_table = {
    [INT8] = add_UINT8,        [UINT8] = add_UINT8,        [INT16] = add_UINT16,
    [UINT16] = add_UINT16,     [INT32] = add_UINT32,       [UINT32] = add_UINT32,
    [INT64] = add_UINT64,      [UINT64] = add_UINT64,      [FLOAT16] = add_FLOAT16,
    [BFLOAT16] = add_BFLOAT16, [FLOAT32] = add_FLOAT32,    [COMPLEX64] = add_FLOAT32,
    [FLOAT64] = add_FLOAT64,   [COMPLEX128] = add_FLOAT64,
};
