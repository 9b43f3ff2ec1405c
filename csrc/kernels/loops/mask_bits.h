/* The masks of compare.h, as AVX-512 has them: a bit for each lane. */
#include "kernels/loops/vector.h"

typedef uint64_t mask;

#define RELATE(how, lanes, x, y) RELATE_##lanes(how, x, y)
#define RELATE_i8s(how, x, y) RELATE_AS(how, __m512i, epi8, x, y)
#define RELATE_i16s(how, x, y) RELATE_AS(how, __m512i, epi16, x, y)
#define RELATE_i32s(how, x, y) RELATE_AS(how, __m512i, epi32, x, y)
#define RELATE_i64s(how, x, y) RELATE_AS(how, __m512i, epi64, x, y)
#define RELATE_u8s(how, x, y) RELATE_AS(how, __m512i, epu8, x, y)
#define RELATE_u16s(how, x, y) RELATE_AS(how, __m512i, epu16, x, y)
#define RELATE_u32s(how, x, y) RELATE_AS(how, __m512i, epu32, x, y)
#define RELATE_u64s(how, x, y) RELATE_AS(how, __m512i, epu64, x, y)
#define RELATE_f32s(how, x, y) RELATE_AS(how, __m512, ps, x, y)
#define RELATE_f64s(how, x, y) RELATE_AS(how, __m512d, pd, x, y)
/* The predicates for integers have the same numbers as these. */
#define RELATE_AS(how, type, suffix, x, y)                                            \
  (how == EQUAL  ? (mask)_mm512_cmp_##suffix##_mask((type)(x), (type)(y), _CMP_EQ_OQ) \
   : how == LESS ? (mask)_mm512_cmp_##suffix##_mask((type)(x), (type)(y), _CMP_LT_OS) \
                 : (mask)_mm512_cmp_##suffix##_mask((type)(x), (type)(y), _CMP_LE_OS))

/* Joins `count` masks that have 64 bits in all. As a loop, gcc would vectorise it, through memory.
 */
INLINE mask concatenate(const mask *m, int count) {
  if (count == 1) return m[0];
  if (count == 2) return _mm512_kunpackd(m[1], m[0]);
  if (count == 4) return _mm512_kunpackd(_mm512_kunpackw(m[3], m[2]), _mm512_kunpackw(m[1], m[0]));
  return _mm512_kunpackd(_mm512_kunpackw(_mm512_kunpackb(m[7], m[6]), _mm512_kunpackb(m[5], m[4])),
                         _mm512_kunpackw(_mm512_kunpackb(m[3], m[2]), _mm512_kunpackb(m[1], m[0])));
}

/* Halves a mask, keeping a bit for each two neighbours that are both set. */
INLINE mask both_parts(mask parts) {
  return RELATE(EQUAL, i16s, _mm512_movm_epi8(parts), _mm512_set1_epi8(-1));
}

/* Turns `count` masks, of VECTOR_BYTES elements in all, into a bool for each. */
INLINE vector answers(element type, mask *masks, int count, bool negate) {
  if (type == COMPLEX64 || type == COMPLEX128) {
    masks[0] = both_parts(concatenate(masks, count / 2));
    masks[1] = both_parts(concatenate(masks + count / 2, count / 2));
    count = 2;
  }
  return (vector)_mm512_mask_blend_epi8(concatenate(masks, count), _mm512_set1_epi8(negate),
                                        _mm512_set1_epi8(!negate));
}
