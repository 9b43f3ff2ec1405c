/* Takes the place of <immintrin.h>, and does the kernels' AVX-512 intrinsics a lane at a time. */
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>
#include <stdint.h>
#include <string.h>

#if VECTOR_BYTES == 64
#define STAND_IN TARGET __attribute__((noinline)) static

#define DEFINE_COMPARE(suffix, type)                                        \
  STAND_IN uint64_t compare_##suffix(__m512i x, __m512i y, int predicate) { \
    type a[64 / sizeof(type)], b[64 / sizeof(type)];                        \
    memcpy(a, &x, 64), memcpy(b, &y, 64);                                   \
    uint64_t bits = 0;                                                      \
    for (unsigned i = 0; i < 64 / sizeof(type); ++i) {                      \
      int holds = predicate == _CMP_EQ_OQ   ? a[i] == b[i]                  \
                  : predicate == _CMP_LT_OS ? a[i] < b[i]                   \
                                            : a[i] <= b[i];                 \
      bits |= (uint64_t)holds << i;                                         \
    }                                                                       \
    return bits;                                                            \
  }
DEFINE_COMPARE(epi8, int8_t)
DEFINE_COMPARE(epi16, int16_t)
DEFINE_COMPARE(epi32, int32_t)
DEFINE_COMPARE(epi64, int64_t)
DEFINE_COMPARE(epu8, uint8_t)
DEFINE_COMPARE(epu16, uint16_t)
DEFINE_COMPARE(epu32, uint32_t)
DEFINE_COMPARE(epu64, uint64_t)
DEFINE_COMPARE(ps, float)
DEFINE_COMPARE(pd, double)

#define _mm512_cmp_epi8_mask(x, y, how) compare_epi8((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epi16_mask(x, y, how) compare_epi16((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epi32_mask(x, y, how) compare_epi32((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epi64_mask(x, y, how) compare_epi64((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epu8_mask(x, y, how) compare_epu8((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epu16_mask(x, y, how) compare_epu16((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epu32_mask(x, y, how) compare_epu32((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_epu64_mask(x, y, how) compare_epu64((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_ps_mask(x, y, how) compare_ps((__m512i)(x), (__m512i)(y), how)
#define _mm512_cmp_pd_mask(x, y, how) compare_pd((__m512i)(x), (__m512i)(y), how)

STAND_IN __m512i blend_bytes(uint64_t bits, __m512i no, __m512i yes) {
  __v64qi bytes;
  for (int i = 0; i < 64; ++i) bytes[i] = ((__v64qi)(bits >> i & 1 ? yes : no))[i];
  return (__m512i)bytes;
}

STAND_IN __m512 widen_halves(__m256i halves) {
  __m512 floats;
  for (int i = 0; i < 16; ++i) floats[i] = _cvtsh_ss(((__v16hu)halves)[i]);
  return floats;
}

STAND_IN __m256i narrow_floats(__m512 floats) {
  __v16hu halves;
  for (int i = 0; i < 16; ++i) halves[i] = _cvtss_sh(floats[i], _MM_FROUND_TO_NEAREST_INT);
  return (__m256i)halves;
}

STAND_IN __m512i insert_half(__m512i whole, __m256i half, int which) {
  memcpy((char *)&whole + 32 * which, &half, 32);
  return whole;
}

#define _mm512_mask_blend_epi8 blend_bytes
#define _mm512_set1_epi8(byte) ((__m512i)((__v64qi){0} + (char)(byte)))
#define _mm512_movm_epi8(bits) blend_bytes(bits, _mm512_set1_epi8(0), _mm512_set1_epi8(-1))
#define _mm512_kunpackb(high, low) ((uint64_t)(uint8_t)(high) << 8 | (uint8_t)(low))
#define _mm512_kunpackw(high, low) ((uint64_t)(uint16_t)(high) << 16 | (uint16_t)(low))
#define _mm512_kunpackd(high, low) ((uint64_t)(uint32_t)(high) << 32 | (uint32_t)(low))
#define _mm512_cvtph_ps widen_halves
#define _mm512_cvtps_ph(floats, rounding) narrow_floats(floats)
#define _mm512_inserti64x4 insert_half
#define _mm512_castsi256_si512(half) insert_half((__m512i){0}, half, 0)
#define _mm512_stream_si512(to, value) (*(__m512i *)(to) = (value))
#endif
