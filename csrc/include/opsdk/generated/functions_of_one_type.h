/* functions.h includes this once for float and once for double. */

#define OPSDK_FMA OPSDK_NAME(opsdk_fma)
#define OPSDK_FRACTION OPSDK_EITHER(23, 52)
/* log(2) in two parts, of which the first can be multiplied by an exponent exactly. */
#define OPSDK_LN2_HIGH OPSDK_EITHER(0x1.62e4p-1f, 0x1.62e42feep-1)
#define OPSDK_LN2_LOW OPSDK_EITHER(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)

typedef union {
  OPSDK_REAL real;
  OPSDK_BITS bits;
} OPSDK_NAME(opsdk_pun);

OPSDK_INLINE OPSDK_BITS OPSDK_NAME(opsdk_to_bits)(OPSDK_REAL x) {
  return ((OPSDK_NAME(opsdk_pun)){.real = x}).bits;
}

OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_from_bits)(OPSDK_BITS bits) {
  return ((OPSDK_NAME(opsdk_pun)){.bits = bits}).real;
}

/* gcc makes branches of `?:`, and once it has rearranged several it may not vectorise the loop. */
OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_select)(bool condition, OPSDK_REAL yes, OPSDK_REAL no) {
  OPSDK_BITS mask = -(OPSDK_BITS)condition;
  return OPSDK_NAME(opsdk_from_bits)((OPSDK_NAME(opsdk_to_bits)(yes) & mask) |
                                     (OPSDK_NAME(opsdk_to_bits)(no) & ~mask));
}

/* gcc would make two instructions of a comparison with a constant, where it makes one of a max. */
OPSDK_OPAQUE OPSDK_REAL OPSDK_NAME(opsdk_limits)[] = {
    OPSDK_EITHER(-128, -1024),
    OPSDK_EITHER(128, 1024), /* Beyond these, exp is 0 or infinite. */
    OPSDK_EITHER(-87, -708),
    OPSDK_EITHER(89, 710), /* Within these, 2^n is a normal number. */
};

/* exp(x) is (1 + rest) * 2^n. The lowest bits of `exponent` are n, plus a bias. */
typedef struct {
  OPSDK_REAL rest;
  OPSDK_BITS exponent;
} OPSDK_NAME(opsdk_power);

OPSDK_INLINE OPSDK_NAME(opsdk_power) OPSDK_NAME(opsdk_split_exp)(OPSDK_REAL x, bool is_narrow) {
  OPSDK_REAL least = OPSDK_NAME(opsdk_limits)[2 * is_narrow],
             most = OPSDK_NAME(opsdk_limits)[2 * is_narrow + 1];
  x = most < x ? most : x;
  x = least > x ? least : x;
  /* Adding this rounds to an integer, and leaves it in the lowest bits. */
  OPSDK_REAL shift = OPSDK_EITHER(0x1.8p23f, 0x1.8p52) + OPSDK_EITHER(127, 1023) * (2 - is_narrow);
  OPSDK_REAL shifted = OPSDK_FMA(x, (OPSDK_REAL)1.4426950408889634, shift), n = shift - shifted;
  OPSDK_REAL r = OPSDK_FMA(n, OPSDK_LN2_LOW, OPSDK_FMA(n, OPSDK_LN2_HIGH, x));
  OPSDK_REAL rest = OPSDK_FMA(OPSDK_NAME(opsdk_exp_series)(r), r * r, r);
  return (OPSDK_NAME(opsdk_power)){rest, OPSDK_NAME(opsdk_to_bits)(shifted)};
}

OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_two_to)(OPSDK_BITS exponent) {
  return OPSDK_NAME(opsdk_from_bits)(exponent << OPSDK_FRACTION);
}

/* Two powers of 2 reach the results that one could not. */
OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_exp)(OPSDK_REAL x) {
  OPSDK_NAME(opsdk_power) power = OPSDK_NAME(opsdk_split_exp)(x, false);
  OPSDK_REAL low = OPSDK_NAME(opsdk_two_to)(power.exponent >> 1);
  return OPSDK_FMA(power.rest, low, low) *
         OPSDK_NAME(opsdk_two_to)(power.exponent - (power.exponent >> 1));
}

OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_small_expm1)(OPSDK_REAL x) {
  OPSDK_NAME(opsdk_power) power = OPSDK_NAME(opsdk_split_exp)(x, true);
  OPSDK_REAL scale = OPSDK_NAME(opsdk_two_to)(power.exponent);
  return OPSDK_FMA(power.rest, scale, scale - 1);
}

OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_expm1)(OPSDK_REAL x) {
  OPSDK_REAL small = OPSDK_NAME(opsdk_small_expm1)(x), large = OPSDK_NAME(opsdk_exp)(x);
  return OPSDK_NAME(copysign)(x > 64 ? large : small, x);
}

OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_tanh)(OPSDK_REAL x) {
  OPSDK_REAL size = OPSDK_NAME(fabs)(x), grown = OPSDK_NAME(opsdk_small_expm1)(2 * size);
  OPSDK_REAL ratio = grown / (grown + 2);
  return OPSDK_NAME(copysign)(size > 20 ? 1 : ratio, x);
}

/* A result that would be subnormal may be 0. */
OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_sigmoid)(OPSDK_REAL x) {
  OPSDK_NAME(opsdk_power) power = OPSDK_NAME(opsdk_split_exp)(-x, true);
  return 1 / OPSDK_FMA(1 + power.rest, OPSDK_NAME(opsdk_two_to)(power.exponent), 1);
}

/* x is 2^n * (1 + f), with 1 + f within a factor of sqrt(2) of 1. Its log is 2 atanh(f / (2 + f)).
 */
OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_log)(OPSDK_REAL x) {
  const OPSDK_REAL boost = OPSDK_EITHER(0x1p24f, 0x1p54), root = (OPSDK_REAL)0.7071067811865476;
  bool is_tiny = x < OPSDK_EITHER(0x1p-126f, 0x1p-1022);
  OPSDK_BITS bits = OPSDK_NAME(opsdk_to_bits)(x * (is_tiny ? boost : 1));
  OPSDK_SIGNED exponent = (OPSDK_SIGNED)(bits - OPSDK_NAME(opsdk_to_bits)(root)) >> OPSDK_FRACTION;
  OPSDK_REAL f = OPSDK_NAME(opsdk_from_bits)(bits - ((OPSDK_BITS)exponent << OPSDK_FRACTION)) - 1;
  OPSDK_REAL n = (OPSDK_REAL)(int32_t)exponent - (is_tiny ? (OPSDK_REAL)OPSDK_EITHER(24, 54) : 0);
  OPSDK_REAL s = f / (2 + f), series = 0;
#pragma GCC unroll 16
  for (int k = OPSDK_EITHER(9, 21); k > 1; k -= 2)
    series = OPSDK_FMA(series, s * s, (OPSDK_REAL)2 / k);
  OPSDK_REAL small = OPSDK_FMA(s, OPSDK_FMA(series, s * s, -f), n * OPSDK_LN2_LOW);
  OPSDK_REAL result = OPSDK_FMA(n, OPSDK_LN2_HIGH, f + small);
  result = x < INFINITY ? result : x;
  result = x < 0 ? NAN : result;
  return x == 0 ? -INFINITY : result;
}

OPSDK_INLINE OPSDK_REAL OPSDK_NAME(opsdk_log1p)(OPSDK_REAL x) {
  OPSDK_REAL sum = 1 + x, lost = (x - (sum - 1)) / sum;
  return OPSDK_NAME(copysign)(OPSDK_NAME(opsdk_log)(sum) + (lost == lost ? lost : 0), x);
}

#undef OPSDK_FMA
#undef OPSDK_FRACTION
#undef OPSDK_LN2_HIGH
#undef OPSDK_LN2_LOW
#undef OPSDK_REAL
#undef OPSDK_BITS
#undef OPSDK_SIGNED
#undef OPSDK_NAME
#undef OPSDK_EITHER
