// Rounding to integers, and to the floating types that are narrower than float.
#pragma once

#include <math.h>

#include <limits>
#include <type_traits>

#include "bits.h"

#define OPSDK_JOIN_NOW(a, b, c) a##b##c
#define OPSDK_JOIN(a, b, c) OPSDK_JOIN_NOW(a, b, c)

namespace opsdk::cuda {

// A GPU clamps a whole number to the integer's range, and makes a NaN 0.
template <class Integer>
Integer saturated(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (whole != whole) return 0;
  if (whole >= double(Limits::max())) return Limits::max();
  return whole <= double(Limits::min()) ? Limits::min() : Integer(whole);
}

inline double clamped_to_unit(double x) { return x > 0 ? fmin(x, 1) : 0; }

// A float that a narrower type rounds just as it would round the value itself.
template <class Number>
OPSDK_INLINE float rounded_to_odd(Number value) {
  float nearest = float(value);
  if constexpr (sizeof value < sizeof nearest || std::is_same_v<Number, float>) return nearest;
  if (double(nearest) == double(value) || nearest != nearest) return nearest;
  unsigned truncated = __float_as_uint(nearest) - (fabs(double(nearest)) > fabs(double(value)));
  return __uint_as_float(truncated | 1);
}

// The nearest 16-bit value that is above (for 1) or below (for -1), if not equal.
template <class Narrow>
Narrow rounded(double value, int direction) {
  Narrow result = value;
  if ((float(result) - value) * direction < 0)
    result.__x += (result.__x >> 15) == (direction < 0) ? 1 : -1;
  return result;
}

}  // namespace opsdk::cuda
