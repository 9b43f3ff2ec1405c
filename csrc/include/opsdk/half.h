/* float16 and bfloat16 as storage types, with conversions that round to nearest, ties to even.
 *
 * They are structs so that arithmetic on their bits does not compile. The conversions have no
 * branches, so that loops over them vectorise. */
#ifndef OPSDK_HALF_H
#define OPSDK_HALF_H

#include <stdint.h>

typedef struct {
  uint16_t bits;
} opsdk_float16;

typedef struct {
  uint16_t bits;
} opsdk_bfloat16;

static inline uint32_t opsdk_float_bits(float value) {
  uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float opsdk_bits_float(uint32_t bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint32_t opsdk_select_bits(int condition, uint32_t yes, uint32_t no) {
  uint32_t mask = 0u - (uint32_t)condition;
  return (yes & mask) | (no & ~mask);
}

static inline float opsdk_from_float16(opsdk_float16 half) {
  uint32_t sign = (uint32_t)(half.bits & 0x8000) << 16;
  int32_t magnitude = half.bits & 0x7fff;
  uint32_t rebias = opsdk_select_bits(magnitude >= 0x7c00, (255u - 31) << 23, (127u - 15) << 23);
  uint32_t normal = ((uint32_t)magnitude << 13) + rebias;
  uint32_t subnormal = opsdk_float_bits((float)magnitude * (1.0f / (1 << 24)));
  return opsdk_bits_float(sign | opsdk_select_bits(magnitude < 0x400, subnormal, normal));
}

static inline opsdk_float16 opsdk_to_float16(float value) {
  uint32_t bits = opsdk_float_bits(value), magnitude = bits & 0x7fffffff;
  uint32_t normal = (magnitude - ((127u - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  /* Floats near 0.5 are as far apart as float16's subnormals, so the addition does the rounding. */
  uint32_t subnormal = opsdk_float_bits(opsdk_bits_float(magnitude) + 0.5f) - 0x3f000000;
  uint32_t finite = opsdk_select_bits((int32_t)magnitude < 0x38800000, subnormal, normal);
  uint32_t beyond = opsdk_select_bits((int32_t)magnitude > 0x7f800000, 0x7e00, 0x7c00);
  uint32_t rounded = opsdk_select_bits((int32_t)magnitude < 0x47800000, finite, beyond);
  opsdk_float16 half = {(uint16_t)((bits >> 16 & 0x8000) | rounded)};
  return half;
}

static inline float opsdk_from_bfloat16(opsdk_bfloat16 half) {
  return opsdk_bits_float((uint32_t)half.bits << 16);
}

static inline opsdk_bfloat16 opsdk_to_bfloat16(float value) {
  uint32_t bits = opsdk_float_bits(value);
  bits = __builtin_isnan(value) ? (bits | 0x400000) & 0xffff0000 : bits; /* Rounding keeps this. */
  opsdk_bfloat16 half = {(uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  return half;
}

#endif
