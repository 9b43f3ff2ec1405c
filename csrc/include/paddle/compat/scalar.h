// Scalar: one number of any dtype.
#pragma once

#include <cstring>

#include "dtype.h"

namespace paddle {

class Tensor;

class Scalar {
 public:
  Scalar() = default;

  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Scalar(T value) : value_(double(value)), is_whole_(std::is_integral_v<T>) {
    if constexpr (std::is_integral_v<T>) whole_ = int64_t(value);
  }
  template <int Bits>
  Scalar(detail::Half<Bits> value) : Scalar(float(value)) {}
  template <class T>
  Scalar(detail::Complex<T> value) : value_(value), is_whole_(false) {}
  OPSDK_PD_LAZY Scalar(const Tensor &x);

  template <class T>
  T to() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return is_whole_ ? T(whole_) : value_.real < 0 ? T(int64_t(value_.real)) : T(value_.real);
    } else {
      return T(value_);
    }
  }

 private:
  complex128 value_ = 0;
  int64_t whole_ = 0;  // Exact, where a double would round.
  bool is_whole_ = true;
};

namespace detail {

[[gnu::noinline]] inline Scalar load(DataType dtype, const void *element) {
  switch (dtype) {
#define OPSDK_PD_ROW(NAME, type, name, code) \
  case DataType::NAME:                       \
    return *static_cast<const type *>(element);
    OPSDK_PD_DTYPES(OPSDK_PD_ROW)
#undef OPSDK_PD_ROW
    default:
      refuse("cast", dtype);
  }
}

[[gnu::noinline]] inline void store(DataType dtype, void *element, const Scalar &value) {
  switch (dtype) {
#define OPSDK_PD_ROW(NAME, type, name, code)          \
  case DataType::NAME:                                \
    *static_cast<type *>(element) = value.to<type>(); \
    return;
    OPSDK_PD_DTYPES(OPSDK_PD_ROW)
#undef OPSDK_PD_ROW
    default:
      refuse("cast", dtype);
  }
}

}  // namespace detail
}  // namespace paddle
