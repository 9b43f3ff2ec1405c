/* The functions that a row kernel has inline. Not part of the ABI.
 *
 * They have no branches, so loops over them vectorise, and they use only operations that round
 * correctly, so they give the same bits at any vector width. They are also valid OpenCL C. */
#ifndef OPSDK_GENERATED_FUNCTIONS_H
#define OPSDK_GENERATED_FUNCTIONS_H

#ifndef OPSDK_INLINE
#define OPSDK_INLINE static inline __attribute__((always_inline))
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(FP_FAST_FMAF)
#define opsdk_fmaf(x, y, z) fmaf(x, y, z)
#define opsdk_fma(x, y, z) fma(x, y, z)
#else
#define opsdk_fmaf(x, y, z) ((x) * (y) + (z))
#define opsdk_fma(x, y, z) ((x) * (y) + (z))
#endif

#ifdef __OPENCL_C_VERSION__
#define OPSDK_OPAQUE __constant
#else
#define OPSDK_OPAQUE __attribute__((weak, visibility("hidden"))) const
#endif

/* (exp(r) - 1 - r) / r^2 for r within log(2) / 2 of 0: a fitted polynomial, and Taylor's. */
OPSDK_INLINE float opsdk_exp_seriesf(float r) {
  float series = 0.0013944983f;
  series = opsdk_fmaf(series, r, 0.00836887f);
  series = opsdk_fmaf(series, r, 0.041666288f);
  series = opsdk_fmaf(series, r, 0.1666652f);
  return opsdk_fmaf(series, r, 0.5f);
}

#define OPSDK_REAL float
#define OPSDK_BITS uint32_t
#define OPSDK_SIGNED int32_t
#define OPSDK_NAME(name) name##f
#define OPSDK_EITHER(single, wide) single
#include "functions_of_one_type.h"

#ifndef OPSDK_NO_DOUBLE
OPSDK_INLINE double opsdk_exp_series(double r) {
  double factorial = 6227020800, series = 1 / factorial;
#pragma GCC unroll 16
  for (int k = 13; k > 2; --k) series = opsdk_fma(series, r, 1 / (factorial /= k));
  return series;
}

#define OPSDK_REAL double
#define OPSDK_BITS uint64_t
#define OPSDK_SIGNED int64_t
#define OPSDK_NAME(name) name
#define OPSDK_EITHER(single, wide) wide
#include "functions_of_one_type.h"
#endif

/* On a GPU doubles are slow, and OpenCL's own functions are already inline. */
#ifdef __OPENCL_C_VERSION__
#define opsdk_cosf cosf
#define opsdk_coshf coshf
#define opsdk_erf erf
#define opsdk_erfc erfc
#define opsdk_erfcf erfcf
#define opsdk_exp2f exp2f
#define opsdk_log10f log10f
#define opsdk_log2f log2f
#define opsdk_powf powf
#define opsdk_sinf sinf
#define opsdk_sinhf sinhf
#define opsdk_tanf tanf
#else
#include "functions_in_double.h"
#endif

#define OPSDK_SIGMOID(x) _Generic((x) + 0, float: opsdk_sigmoidf, default: opsdk_sigmoid)(x)

/* Polynomials fitted to erf(x) / x in x * x up to 1, and from there to log(erfc(x)) up to 4. */
OPSDK_INLINE float opsdk_erff(float x) {
  float size = fabsf(x), square = x * x, far = size > 4 ? 4 : size;
  float near = 7.8825e-05f;
  near = opsdk_fmaf(near, square, -0.0008018859f);
  near = opsdk_fmaf(near, square, 0.0051893126f);
  near = opsdk_fmaf(near, square, -0.026854329f);
  near = opsdk_fmaf(near, square, 0.11283597f);
  near = opsdk_fmaf(near, square, -0.37612626f);
  near = opsdk_fmaf(near, square, 0.12837917f);
  float tail = -2.0572616e-05f;
  tail = opsdk_fmaf(tail, far, 0.00042849517f);
  tail = opsdk_fmaf(tail, far, -0.004142455f);
  tail = opsdk_fmaf(tail, far, 0.02504475f);
  tail = opsdk_fmaf(tail, far, -0.10816535f);
  tail = opsdk_fmaf(tail, far, -0.63345075f);
  tail = opsdk_fmaf(tail, far, -1.1294636f);
  tail = opsdk_fmaf(tail, far, 0.00016398578f);
  return size < 1 ? opsdk_fmaf(x, near, x) : copysignf(1 - opsdk_expf(tail), x);
}

/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011). It turns a counter into random words. */
typedef struct {
  uint32_t a, b, c, d;
} opsdk_words;

OPSDK_INLINE opsdk_words opsdk_philox(uint64_t key, opsdk_words words) {
  uint32_t low = (uint32_t)key, high = (uint32_t)(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
    uint64_t p = (uint64_t)words.a * 0xd2511f53, q = (uint64_t)words.c * 0xcd9e8d57;
    words.a = (uint32_t)(q >> 32) ^ words.b ^ low;
    words.b = (uint32_t)q;
    words.c = (uint32_t)(p >> 32) ^ words.d ^ high;
    words.d = (uint32_t)p;
  }
  return words;
}

OPSDK_INLINE opsdk_words opsdk_draw(uint64_t seed, uint64_t counter) {
  opsdk_words words = {(uint32_t)counter, (uint32_t)(counter >> 32), 0, 0};
  return opsdk_philox(seed, words);
}

OPSDK_INLINE float opsdk_fraction(uint32_t word) { return (int32_t)(word >> 8) * 0x1p-24f; }

/* Both give a float whatever the kernel's dtype is, so a mask is the same in every dtype. */
OPSDK_INLINE float opsdk_uniform(uint64_t seed, uint64_t counter) {
  return opsdk_fraction(opsdk_draw(seed, counter).a);
}

/* Box and Muller's transform, of two words that opsdk_uniform does not use. */
OPSDK_INLINE float opsdk_normal(uint64_t seed, uint64_t counter) {
  opsdk_words words = opsdk_draw(seed, counter);
  float radius = sqrtf(-2 * opsdk_logf(1 - opsdk_fraction(words.b)));
  float angle = (opsdk_fraction(words.c) - 0.5f + 0x1p-25f) * 3.14159265f, sine = 1;
#pragma GCC unroll 6
  for (int k = 12; k > 0; k -= 2)
    sine = opsdk_fmaf(sine * angle, angle * (-1.0f / (k * (k + 1))), 1);
  return radius * angle * sine;
}

#define OPSDK_UNIFORM opsdk_uniform
#define OPSDK_NORMAL opsdk_normal

#endif
