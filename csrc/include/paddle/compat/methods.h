// Tensor's methods and operators, in terms of the free functions.
#pragma once

#include "indexing.h"
#include "joining.h"
#include "reductions.h"

namespace paddle {

// Not using-declarations: argument-dependent lookup would set these against a source's own `sum`.
using namespace experimental;

template <class>
Tensor Tensor::slice(int64_t begin, int64_t end) const {
  return detail::narrow(*this, detail::checked_axis(0, view().shape.size()), begin, end);
}

inline Tensor Tensor::copy_to(const Place &place, bool blocking) const {
  return experimental::copy_to(*this, place, blocking);
}

// Writes into this tensor's memory if that suits the source, and otherwise into new memory.
inline void Tensor::copy_(const Tensor &source, const Place &place, bool /*blocking*/) {
  detail::require_cpu(place);
  Tensor from(source.view());  // It may be this very handle.
  if (!has_allocation() || shape() != from.shape()) reshape(from.shape());
  allocate_as(from.dtype());
  detail::copy_elements(*this, from);
}

#define OPSDK_PD_METHOD(name, function)        \
  template <class>                             \
  Tensor Tensor::name(const Tensor &y) const { \
    return experimental::function(*this, y);   \
  }                                            \
  template <class>                             \
  Tensor Tensor::name(const Scalar &y) const { \
    return name(detail::like(*this, y));       \
  }

OPSDK_PD_METHOD(add, add)
OPSDK_PD_METHOD(subtract, subtract)
OPSDK_PD_METHOD(multiply, multiply)
OPSDK_PD_METHOD(divide, divide)
OPSDK_PD_METHOD(pow, elementwise_pow)
#undef OPSDK_PD_METHOD

template <class>
Tensor Tensor::maximum(const Tensor &y) const {
  return experimental::maximum(*this, y);
}
template <class>
Tensor Tensor::minimum(const Tensor &y) const {
  return experimental::minimum(*this, y);
}
template <class>
Tensor Tensor::abs() const {
  return experimental::abs(*this);
}
template <class>
Tensor Tensor::exp() const {
  return experimental::exp(*this);
}
template <class>
Tensor Tensor::log() const {
  return experimental::log(*this);
}
template <class>
Tensor Tensor::floor() const {
  return experimental::floor(*this);
}
inline Tensor Tensor::cast(DataType dtype) const { return experimental::cast(*this, dtype); }
template <class>
Tensor Tensor::tile(const IntArray &times) const {
  return experimental::tile(*this, times);
}
template <class>
Tensor Tensor::expand(const IntArray &to) const {
  return experimental::expand(*this, to);
}

template <class>
Tensor Tensor::scale(const Scalar &scale, const Scalar &bias, bool bias_after_scale) const {
  return experimental::scale(*this, scale, bias, bias_after_scale);
}

template <class>
Tensor Tensor::matmul(const Tensor &y, bool transpose_x, bool transpose_y) const {
  return experimental::matmul(*this, y, transpose_x, transpose_y);
}

template <class>
Tensor Tensor::sum(const IntArray &axes, DataType dtype, bool keepdim) const {
  return experimental::sum(*this, axes, dtype, keepdim);
}

template <class>
Tensor Tensor::max(const IntArray &axes, bool keepdim) const {
  return experimental::max(*this, axes, keepdim);
}

#define OPSDK_PD_OPERATOR(symbol, function)                                \
  OPSDK_PD_LAZY Tensor operator symbol(const Tensor &x, const Tensor &y) { \
    return function(x, y);                                                 \
  }                                                                        \
  OPSDK_PD_LAZY Tensor operator symbol(const Tensor &x, const Scalar &y) { \
    return function(x, detail::like(x, y));                                \
  }                                                                        \
  OPSDK_PD_LAZY Tensor operator symbol(const Scalar &x, const Tensor &y) { \
    return function(detail::like(y, x), y);                                \
  }

OPSDK_PD_OPERATOR(+, add)
OPSDK_PD_OPERATOR(-, subtract)
OPSDK_PD_OPERATOR(*, multiply)
OPSDK_PD_OPERATOR(/, divide)
OPSDK_PD_OPERATOR(==, equal)
OPSDK_PD_OPERATOR(!=, not_equal)
OPSDK_PD_OPERATOR(<, less_than)
OPSDK_PD_OPERATOR(<=, less_equal)
OPSDK_PD_OPERATOR(>, greater_than)
OPSDK_PD_OPERATOR(>=, greater_equal)
#undef OPSDK_PD_OPERATOR

OPSDK_PD_LAZY Tensor operator-(const Tensor &x) { return x * -1; }

}  // namespace paddle
