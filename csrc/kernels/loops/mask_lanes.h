/* The masks of compare.h, as vectors that have all ones or all zeros in each lane. */
#include "kernels/loops/vector.h"

typedef vector mask;

#define RELATE(how, lanes, x, y)                    \
  (how == EQUAL  ? (mask)((lanes)(x) == (lanes)(y)) \
   : how == LESS ? (mask)((lanes)(x) < (lanes)(y))  \
                 : (mask)((lanes)(x) <= (lanes)(y)))

/* Halves the width of each mask in `low` and `high`. AVX2 does so within each half of the vector,
 * which leaves the lanes out of order. */
INLINE vector pack(vector low, vector high) {
#if VECTOR_BYTES == 32
  return (vector)_mm256_packs_epi16((__m256i)low, (__m256i)high);
#elif defined(__SSE2__)
  return (vector)_mm_packs_epi16((__m128i)low, (__m128i)high);
#elif defined(__aarch64__)
  return (vector)vuzp1q_u8((uint8x16_t)low, (uint8x16_t)high);
#else
  u8s packed;
  for (int i = 0; i < VECTOR_BYTES / 2; ++i) {
    packed[i] = ((u8s)low)[2 * i];
    packed[i + VECTOR_BYTES / 2] = ((u8s)high)[2 * i];
  }
  return (vector)packed;
#endif
}

/* Packs two vectors in order. */
INLINE vector pack2(vector a, vector b) {
#if VECTOR_BYTES == 32
  return (vector)_mm256_permute4x64_epi64((__m256i)pack(a, b), 0xd8);
#else
  return pack(a, b);
#endif
}

/* Packs four vectors in order, to a quarter of their width. */
INLINE vector pack4(vector a, vector b, vector c, vector d) {
  vector packed = pack(pack(a, b), pack(c, d));
#if VECTOR_BYTES == 32
  return (vector)_mm256_permutevar8x32_epi32((__m256i)packed,
                                             _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#else
  return packed;
#endif
}

/* Turns `count` masks, of VECTOR_BYTES elements in all, into a bool for each. */
INLINE vector answers(element type, mask *masks, int count, bool negate) {
  if (count >= 4) {
    count /= 4;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) {
      masks[i] = pack4(masks[4 * i], masks[4 * i + 1], masks[4 * i + 2], masks[4 * i + 3]);
      /* An element's two parts are now adjacent, and both must be equal. */
      if (type == COMPLEX64) masks[i] = (vector)((i16s)masks[i] == -1);
      if (type == COMPLEX128) masks[i] = (vector)((i32s)masks[i] == -1);
    }
  }
  if (count == 4) masks[0] = pack4(masks[0], masks[1], masks[2], masks[3]);
  if (count == 2) masks[0] = pack2(masks[0], masks[1]);
  return (vector)(((u8s)masks[0] & 1) ^ (uint8_t)negate);
}
