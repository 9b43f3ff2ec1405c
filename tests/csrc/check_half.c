#include <math.h>
#include <opsdk/half.h>

#include "driver.h"

static int fraction_bits(opsdk_dtype dtype) { return dtype.code == OPSDK_BFLOAT ? 7 : 10; }
static int bias(opsdk_dtype dtype) { return dtype.code == OPSDK_BFLOAT ? 127 : 15; }
static int infinity(opsdk_dtype dtype) { return (2 * bias(dtype) + 1) << fraction_bits(dtype); }

/* Reads infinity's bits as the next power of two. */
static double magnitude(opsdk_dtype dtype, int bits) {
  int unit = 1 << fraction_bits(dtype), exponent = bits / unit;
  return ldexp(bits % unit + (exponent ? unit : 0),
               (exponent ? exponent : 1) - bias(dtype) - fraction_bits(dtype));
}

double half_value(opsdk_dtype dtype, uint16_t bits) {
  int size = bits & 0x7fff;
  if (size > infinity(dtype)) return NAN;
  double value = size == infinity(dtype) ? INFINITY : magnitude(dtype, size);
  return bits & 0x8000 ? -value : value;
}

uint16_t nearest_half(opsdk_dtype dtype, double value) {
  if (isnan(value)) return 0x7fff;
  int bits = infinity(dtype);
  if (fabs(value) < magnitude(dtype, bits)) {
    int lowest = 1 - bias(dtype), exponent = value == 0 ? lowest : ilogb(value);
    if (exponent < lowest) exponent = lowest;
    bits = ((exponent - lowest) << fraction_bits(dtype)) +
           (int)rint(ldexp(fabs(value), fraction_bits(dtype) - exponent));
  }
  return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

static void require_nearest(opsdk_dtype dtype, float value) {
  uint16_t bits =
      dtype.code == OPSDK_BFLOAT ? opsdk_to_bfloat16(value).bits : opsdk_to_float16(value).bits;
  REQUIRE(isnan(value) ? isnan(half_value(dtype, bits)) : bits == nearest_half(dtype, value));
}

/* Every half value, and both sides of every tie between two of them. */
static void check_conversions(opsdk_dtype dtype) {
  for (int bits = 0; bits <= 0xffff; ++bits) {
    float value = dtype.code == OPSDK_BFLOAT ? opsdk_from_bfloat16((opsdk_bfloat16){bits})
                                             : opsdk_from_float16((opsdk_float16){bits});
    float expected = (float)half_value(dtype, bits);
    REQUIRE(isnan(expected) ? isnan(value) : memcmp(&value, &expected, sizeof value) == 0);
    require_nearest(dtype, value);
    require_nearest(dtype, opsdk_bits_float(opsdk_float_bits(value) + 1));
    require_nearest(dtype, opsdk_bits_float(opsdk_float_bits(value) - 1));
    require_nearest(dtype, opsdk_bits_float((uint32_t)random_bits()));

    int size = bits & 0x7fff;
    if (size >= infinity(dtype)) continue;
    float tie = (float)copysign((magnitude(dtype, size) + magnitude(dtype, size + 1)) / 2, value);
    REQUIRE(nearest_half(dtype, tie) == bits + bits % 2);
    require_nearest(dtype, tie);
    require_nearest(dtype, nextafterf(tie, 0));
    require_nearest(dtype, nextafterf(tie, 2 * tie));
  }
}

void check_half(void) {
  check_conversions((opsdk_dtype){OPSDK_FLOAT, 16, 1});
  check_conversions((opsdk_dtype){OPSDK_BFLOAT, 16, 1});
}
