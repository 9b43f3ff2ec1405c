/* exp, log, tanh and the rest, in their argument's precision and, where possible, vectorised.
 *
 * glibc announces its vector versions only under -ffast-math, so they are announced here. */
#ifndef OPSDK_GENERATED_MATHS_H
#define OPSDK_GENERATED_MATHS_H

#include <math.h>

#if defined(__GLIBC__) && defined(__x86_64__) && !defined(__clang__) && !defined(OPSDK_SCALAR_MATHS)
#define OPSDK_VECTOR __attribute__((simd("notinbranch"), const))
#define OPSDK_UNARY(name)           \
  OPSDK_VECTOR double name(double); \
  OPSDK_VECTOR float name##f(float);
#define OPSDK_BINARY(name)                  \
  OPSDK_VECTOR double name(double, double); \
  OPSDK_VECTOR float name##f(float, float);

/* clang-format off */
#if __GLIBC_PREREQ(2, 22) /* The first with libmvec. */
OPSDK_UNARY(cos) OPSDK_UNARY(exp) OPSDK_UNARY(log) OPSDK_BINARY(pow) OPSDK_UNARY(sin)
#endif
#if __GLIBC_PREREQ(2, 35)
OPSDK_UNARY(acos) OPSDK_UNARY(acosh) OPSDK_UNARY(asin) OPSDK_UNARY(asinh) OPSDK_UNARY(atan)
OPSDK_BINARY(atan2) OPSDK_UNARY(atanh) OPSDK_UNARY(cbrt) OPSDK_UNARY(cosh) OPSDK_UNARY(erf)
OPSDK_UNARY(erfc) OPSDK_UNARY(exp2) OPSDK_UNARY(expm1) OPSDK_BINARY(hypot) OPSDK_UNARY(log10)
OPSDK_UNARY(log1p) OPSDK_UNARY(log2) OPSDK_UNARY(sinh) OPSDK_UNARY(tan) OPSDK_UNARY(tanh)
#endif

/* gcc would call these for each element. Of two zeros they give the second, as glibc's do. */
#define OPSDK_EXTREME(type, name, beats)                                \
  extern inline __attribute__((gnu_inline)) type name(type x, type y) { \
    return (x beats y) | (y != y) ? x : y;                              \
  }
OPSDK_EXTREME(float, fmaxf, >) OPSDK_EXTREME(float, fminf, <)
OPSDK_EXTREME(double, fmax, >) OPSDK_EXTREME(double, fmin, <)
/* clang-format on */
#endif

#include <tgmath.h>

/* It comes back in a kernel that has a complex tensor. */
#undef I

/* stdlib.h's abs would quietly make an int of a float or an int64_t. */
#define abs(x)                       \
  _Generic((x) + 0,                  \
      int: __builtin_abs(x),         \
      long: __builtin_labs(x),       \
      long long: __builtin_llabs(x), \
      unsigned: (x),                 \
      unsigned long: (x),            \
      default: fabs(x))

#endif
