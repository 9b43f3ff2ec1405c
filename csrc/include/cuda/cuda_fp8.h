// The 8-bit floating types, which only store. Conversions to them saturate.
#pragma once
#define __CUDA_FP8_H__
#define __CUDA_FP8_TYPES_EXIST__

#include <cuda_bf16.h>

using __nv_fp8_storage_t = unsigned char;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace opsdk::cuda {

struct Fp8Format {
  int mantissa_bits, least_exponent;
  unsigned char largest;  // What follows it is an infinity or a NaN.

  constexpr Fp8Format(__nv_fp8_interpretation_t kind)
      : mantissa_bits(kind == __NV_E4M3 ? 3 : 2),
        least_exponent(kind == __NV_E4M3 ? -6 : -14),
        largest(kind == __NV_E4M3 ? 0x7e : 0x7b) {}

  unsigned char encode(double value, bool saturates) const {
    if (value != value) return 0x7f;
    double size = fmin(fabs(value), 1e9);
    int exponent = size < ldexp(1, least_exponent) ? least_exponent : ilogb(size);
    int code = ((exponent - least_exponent) << mantissa_bits) +
               int(rint(ldexp(size, mantissa_bits - exponent)));
    return (code > largest ? largest + !saturates : code) | (__builtin_signbit(value) ? 0x80 : 0);
  }

  float decode(unsigned char bits) const {
    int code = bits & 0x7f, steps = code >> mantissa_bits ? (code >> mantissa_bits) - 1 : 0;
    float size = ldexpf(code - (steps << mantissa_bits), least_exponent + steps - mantissa_bits);
    if (code > largest) size = code == 0x7c ? INFINITY : NAN;
    return bits & 0x80 ? -size : size;
  }
};

template <__nv_fp8_interpretation_t kind>
struct Fp8 {
  __nv_fp8_storage_t __x;

  Fp8() = default;
  template <class Number, std::enable_if_t<std::is_convertible_v<Number, double>, int> = 0>
  OPSDK_INLINE explicit Fp8(Number value) : __x(Fp8Format(kind).encode(value, true)) {}
  template <class Number, std::enable_if_t<std::is_convertible_v<Number, double>, int> = 0>
  OPSDK_INLINE explicit operator Number() const {
    return Number(Fp8Format(kind).decode(__x));
  }
};

}  // namespace opsdk::cuda

struct __nv_fp8_e4m3 : opsdk::cuda::Fp8<__NV_E4M3> {
  using Fp8::Fp8;
};
struct __nv_fp8_e5m2 : opsdk::cuda::Fp8<__NV_E5M2> {
  using Fp8::Fp8;
};

inline __nv_fp8_storage_t __nv_cvt_float_to_fp8(float value, __nv_saturation_t saturation,
                                                __nv_fp8_interpretation_t kind) {
  return opsdk::cuda::Fp8Format(kind).encode(value, saturation == __NV_SATFINITE);
}

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t kind) {
  return __half(opsdk::cuda::Fp8Format(kind).decode(bits));
}
