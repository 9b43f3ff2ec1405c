// float16 and bfloat16, which compute in float and round each result, and the names of the float8s.
#pragma once

#include <opsdk/half.h>

#include <limits>
#include <type_traits>

#include "gpu.h"

namespace paddle::detail {

template <int MantissaBits>
struct Half {
  uint16_t x;

  Half() = default;

  template <class T, class = decltype(static_cast<float>(std::declval<const T &>()))>
  HOSTDEVICE explicit Half(const T &value) : x(narrowed(static_cast<float>(value))) {}

  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  HOSTDEVICE Half &operator=(T value) {
    return *this = Half(value);
  }

#ifdef OPSDK_PD_GPU
  // These are CUDA's own conversions, so that nvcc takes them too when the checker asks it.
  HOSTDEVICE static uint16_t narrowed(float value) {
    return MantissaBits == 10 ? __half_raw(__float2half(value)).x
                              : __nv_bfloat16_raw(__float2bfloat16(value)).x;
  }
  HOSTDEVICE operator float() const {
    return MantissaBits == 10 ? __half2float(__half_raw{x})
                              : __bfloat162float(__nv_bfloat16_raw{x});
  }

  HOSTDEVICE Half &operator=(__half value) { return *this = __half2float(value); }
  HOSTDEVICE Half &operator=(__nv_bfloat16 value) { return *this = __bfloat162float(value); }
  HOSTDEVICE __half to_half() const { return __float2half(*this); }
  HOSTDEVICE __nv_bfloat16 to_nv_bfloat16() const { return __float2bfloat16(*this); }
#else
  static uint16_t narrowed(float value) {
    return MantissaBits == 10 ? opsdk_to_float16(value).bits : opsdk_to_bfloat16(value).bits;
  }
  operator float() const {
    return MantissaBits == 10 ? opsdk_from_float16({x}) : opsdk_from_bfloat16({x});
  }
#endif

  static constexpr Half from_bits(unsigned bits) {
    Half half{};
    half.x = static_cast<uint16_t>(bits);
    return half;
  }

  HOSTDEVICE friend Half operator-(Half a) { return from_bits(a.x ^ 0x8000u); }
  HOSTDEVICE friend Half operator+(Half a, Half b) { return Half(float(a) + float(b)); }
  HOSTDEVICE friend Half operator-(Half a, Half b) { return Half(float(a) - float(b)); }
  HOSTDEVICE friend Half operator*(Half a, Half b) { return Half(float(a) * float(b)); }
  HOSTDEVICE friend Half operator/(Half a, Half b) { return Half(float(a) / float(b)); }
  HOSTDEVICE Half &operator+=(float other) { return *this = float(*this) + other; }
  HOSTDEVICE Half &operator-=(float other) { return *this = float(*this) - other; }
  HOSTDEVICE Half &operator*=(float other) { return *this = float(*this) * other; }
  HOSTDEVICE Half &operator/=(float other) { return *this = float(*this) / other; }
};

#if defined(OPSDK_PD_GPU) && defined(__CUDACC__)
// Older sources define this for float16 alone, as their dispatch macros had no bfloat16.
template <int MantissaBits>
__device__ Half<MantissaBits> atomicAdd(Half<MantissaBits> *address, Half<MantissaBits> value) {
  using Native = std::conditional_t<MantissaBits == 10, __half, __nv_bfloat16>;
  return Half<MantissaBits>(::atomicAdd(reinterpret_cast<Native *>(address), Native(float(value))));
}
#endif

template <int MantissaBits>
struct Float8 {
  uint8_t x;

  Float8() = default;
  template <class T>
  HOSTDEVICE explicit Float8(const T &) {
    refuse();
  }
  HOSTDEVICE operator float() const { refuse(); }

 private:
  [[noreturn]] static void refuse() { fail(OPSDK_UNIMPLEMENTED, "opsdk has no float8 numbers"); }
};

}  // namespace paddle::detail

namespace paddle {
using float16 = detail::Half<10>;
using bfloat16 = detail::Half<7>;
using float8_e4m3fn = detail::Float8<3>;
using float8_e5m2 = detail::Float8<2>;
}  // namespace paddle

template <int MantissaBits>
struct std::numeric_limits<paddle::detail::Half<MantissaBits>> {
 private:
  using Half = paddle::detail::Half<MantissaBits>;
  static constexpr unsigned kUnit = 1u << MantissaBits, kInfinity = 0x8000 - kUnit,
                            kOne = 0x4000 - kUnit;

 public:
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false,
                        is_exact = false, has_infinity = true, has_quiet_NaN = true;
  static constexpr int radix = 2, digits = MantissaBits + 1;

  static constexpr Half denorm_min() { return Half::from_bits(1); }
  static constexpr Half min() { return Half::from_bits(kUnit); }
  static constexpr Half max() { return Half::from_bits(kInfinity - 1); }
  static constexpr Half lowest() { return Half::from_bits(0x8000 | (kInfinity - 1)); }
  static constexpr Half epsilon() { return Half::from_bits(kOne - MantissaBits * kUnit); }
  static constexpr Half infinity() { return Half::from_bits(kInfinity); }
  static constexpr Half quiet_NaN() { return Half::from_bits(kInfinity | kUnit >> 1); }
};
