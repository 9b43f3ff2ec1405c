// The device's maths, beyond the C library's. Its fast approximations are exact here.
#pragma once

#include <math.h>
#include <stdlib.h>

#include <type_traits>

#include "narrowing.h"

namespace opsdk::cuda {

// As fmin and fmax do, they prefer a number to a NaN.
template <class T>
constexpr T least(T a, T b) {
  return b < a || a != a ? b : a;
}
template <class T>
constexpr T greatest(T a, T b) {
  return a < b || a != a ? b : a;
}

// Newton's method on erfc, from a first guess that is good in the tail.
inline double inverse_erfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
  if (y > 1) return -inverse_erfc(2 - y);
  double x = sqrt(-log(y));
  for (int step = 0; step < 8; ++step) x += log(erfc(x) / y) * erfc(x) / (M_2_SQRTPI * exp(-x * x));
  return x;
}

inline double inverse_erf(double y) {
  if (fabs(y) > 0.5) return copysign(inverse_erfc(1 - fabs(y)), y);
  double x = y;
  for (int step = 0; step < 6; ++step) x -= (erf(x) - y) / (M_2_SQRTPI * exp(-x * x));
  return x;
}

}  // namespace opsdk::cuda

// Plain functions, so that they win over std's templates.
#define OPSDK_EXTREMES(T)                                        \
  constexpr T min(T a, T b) { return opsdk::cuda::least(a, b); } \
  constexpr T max(T a, T b) { return opsdk::cuda::greatest(a, b); }
OPSDK_EXTREMES(int)
OPSDK_EXTREMES(unsigned)
OPSDK_EXTREMES(long)
OPSDK_EXTREMES(unsigned long)
OPSDK_EXTREMES(long long)
OPSDK_EXTREMES(unsigned long long)
OPSDK_EXTREMES(float)
OPSDK_EXTREMES(double)
#undef OPSDK_EXTREMES

// Two types meet as they do in a sum.
#define OPSDK_MIXED(name)                                                                        \
  template <                                                                                     \
      class A, class B,                                                                          \
      std::enable_if_t<                                                                          \
          std::is_arithmetic_v<A> && std::is_arithmetic_v<B> && !std::is_same_v<A, B>, int> = 0> \
  constexpr auto name(A a, B b) {                                                                \
    return name(decltype(a + b)(a), decltype(a + b)(b));                                         \
  }
OPSDK_MIXED(min)
OPSDK_MIXED(max)
#undef OPSDK_MIXED

constexpr unsigned umin(unsigned a, unsigned b) { return min(a, b); }
constexpr unsigned umax(unsigned a, unsigned b) { return max(a, b); }
constexpr long long llmin(long long a, long long b) { return min(a, b); }
constexpr long long llmax(long long a, long long b) { return max(a, b); }
constexpr unsigned long long ullmin(unsigned long long a, unsigned long long b) {
  return min(a, b);
}
constexpr unsigned long long ullmax(unsigned long long a, unsigned long long b) {
  return max(a, b);
}

// glibc declares these names, and exports none of them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

#define OPSDK_FUNCTION(name, value)              \
  inline double name(double x) { return value; } \
  inline float name##f(float x) { return float(name(double(x))); }
#if !__GLIBC_PREREQ(2, 41)
OPSDK_FUNCTION(sinpi, x == rint(x) ? copysign(0, x) + (x - x) : sin(M_PI * remainder(x, 2)))
OPSDK_FUNCTION(cospi, sinpi(0.5 - fabs(remainder(x, 2))))
#endif
#if !__GLIBC_PREREQ(2, 42)
OPSDK_FUNCTION(rsqrt, 1 / sqrt(x))
#endif
OPSDK_FUNCTION(rcbrt, 1 / cbrt(x))
OPSDK_FUNCTION(erfinv, opsdk::cuda::inverse_erf(x))
OPSDK_FUNCTION(erfcinv, opsdk::cuda::inverse_erfc(x))
OPSDK_FUNCTION(normcdf, erfc(-x *M_SQRT1_2) / 2)
OPSDK_FUNCTION(normcdfinv, -M_SQRT2 *erfcinv(2 * x))
#undef OPSDK_FUNCTION

#define OPSDK_OVERLOAD(name)                                              \
  template <class T, std::enable_if_t<std::is_same_v<T, float>, int> = 0> \
  float name(T x) {                                                       \
    return name##f(x);                                                    \
  }
OPSDK_OVERLOAD(sinpi)
OPSDK_OVERLOAD(cospi)
OPSDK_OVERLOAD(rsqrt)
OPSDK_OVERLOAD(rcbrt)
OPSDK_OVERLOAD(erfinv)
OPSDK_OVERLOAD(erfcinv)
OPSDK_OVERLOAD(normcdf)
OPSDK_OVERLOAD(normcdfinv)
OPSDK_OVERLOAD(exp10)
#undef OPSDK_OVERLOAD

inline void sincos(float x, float *sine, float *cosine) { sincosf(x, sine, cosine); }
inline void sincospif(float x, float *sine, float *cosine) {
  *sine = sinpif(x), *cosine = cospif(x);
}
inline void sincospi(double x, double *sine, double *cosine) {
  *sine = sinpi(x), *cosine = cospi(x);
}
inline float rhypotf(float x, float y) { return 1 / hypotf(x, y); }
inline float norm3df(float x, float y, float z) { return hypotf(hypotf(x, y), z); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
inline float fdividef(float x, float y) { return x / y; }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return opsdk::cuda::clamped_to_unit(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }

#define OPSDK_ARITHMETIC(T, prefix, fused)            \
  inline T prefix##add_rn(T x, T y) { return x + y; } \
  inline T prefix##sub_rn(T x, T y) { return x - y; } \
  inline T prefix##mul_rn(T x, T y) { return x * y; } \
  inline T prefix##div_rn(T x, T y) { return x / y; } \
  inline T prefix##rcp_rn(T x) { return 1 / x; }      \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }   \
  inline T fused(T x, T y, T z) { return fma(x, y, z); }
OPSDK_ARITHMETIC(float, __f, __fmaf_rn)
OPSDK_ARITHMETIC(double, __d, __fma_rn)
#undef OPSDK_ARITHMETIC

#define OPSDK_TO_INTEGER(name, From, To)                                       \
  inline To name##_rn(From x) { return opsdk::cuda::saturated<To>(rint(x)); }  \
  inline To name##_rz(From x) { return opsdk::cuda::saturated<To>(trunc(x)); } \
  inline To name##_ru(From x) { return opsdk::cuda::saturated<To>(ceil(x)); }  \
  inline To name##_rd(From x) { return opsdk::cuda::saturated<To>(floor(x)); }
#define OPSDK_CONVERSIONS(name, Integer)                           \
  OPSDK_TO_INTEGER(__float2##name, float, Integer)                 \
  OPSDK_TO_INTEGER(__double2##name, double, Integer)               \
  inline float __##name##2float_rn(Integer x) { return float(x); } \
  inline double __##name##2double_rn(Integer x) { return double(x); }
OPSDK_CONVERSIONS(int, int)
OPSDK_CONVERSIONS(uint, unsigned)
OPSDK_CONVERSIONS(ll, long long)
OPSDK_CONVERSIONS(ull, unsigned long long)
#undef OPSDK_CONVERSIONS
#undef OPSDK_TO_INTEGER

inline float __fmaf_ieee_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline float __double2float_rn(double x) { return float(x); }
