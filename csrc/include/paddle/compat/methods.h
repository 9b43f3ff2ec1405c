// Tensor's methods and operators, in terms of the free functions.
#pragma once

#include "activations.h"
#include "joining.h"
#include "ordering.h"
#include "random.h"
#include "scattering.h"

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
  Tensor from(source.view());  // It may be this very handle.
  if (!has_allocation() || shape() != from.shape()) reshape(from.shape());
  view().allocate(from.dtype(), place);
  detail::copy_elements(*this, from);
}

inline Tensor Tensor::cast(DataType dtype) const { return experimental::cast(*this, dtype); }

// A method that passes its tensor and its arguments on to the function of the same name.
#define OPSDK_PD_METHOD(name, parameters, ...)       \
  template <class>                                   \
  Tensor Tensor::name parameters const {             \
    return experimental::name(*this, ##__VA_ARGS__); \
  }

OPSDK_PD_METHOD(abs, ())
OPSDK_PD_METHOD(exp, ())
OPSDK_PD_METHOD(log, ())
OPSDK_PD_METHOD(floor, ())
OPSDK_PD_METHOD(assign, ())
OPSDK_PD_METHOD(bitwise_not, ())
OPSDK_PD_METHOD(elementwise_pow, (const Tensor &y), y)
OPSDK_PD_METHOD(equal, (const Tensor &y), y)
OPSDK_PD_METHOD(not_equal, (const Tensor &y), y)
OPSDK_PD_METHOD(less_than, (const Tensor &y), y)
OPSDK_PD_METHOD(less_equal, (const Tensor &y), y)
OPSDK_PD_METHOD(greater_than, (const Tensor &y), y)
OPSDK_PD_METHOD(greater_equal, (const Tensor &y), y)
OPSDK_PD_METHOD(bitwise_and, (const Tensor &y), y)
OPSDK_PD_METHOD(bitwise_or, (const Tensor &y), y)
OPSDK_PD_METHOD(bitwise_xor, (const Tensor &y), y)
OPSDK_PD_METHOD(maximum, (const Tensor &y), y)
OPSDK_PD_METHOD(minimum, (const Tensor &y), y)
OPSDK_PD_METHOD(tile, (const IntArray &times), times)
OPSDK_PD_METHOD(expand, (const IntArray &to), to)
OPSDK_PD_METHOD(scale, (const Scalar &by, const Scalar &bias, bool bias_last), by, bias, bias_last)
OPSDK_PD_METHOD(matmul, (const Tensor &y, bool flip_x, bool flip_y), y, flip_x, flip_y)
OPSDK_PD_METHOD(sum, (const IntArray &axes, DataType dtype, bool keepdim), axes, dtype, keepdim)
OPSDK_PD_METHOD(max, (const IntArray &axes, bool keepdim), axes, keepdim)
OPSDK_PD_METHOD(roll, (const IntArray &shifts, const IntArray &axes), shifts, axes)
OPSDK_PD_METHOD(gather_nd, (const Tensor &at), at)
OPSDK_PD_METHOD(scatter, (const Tensor &at, const Tensor &y, bool overwrite), at, y, overwrite)
OPSDK_PD_METHOD(scatter_nd_add, (const Tensor &at, const Tensor &y), at, y)
#undef OPSDK_PD_METHOD

#define OPSDK_PD_ARITHMETIC(name, function)    \
  template <class>                             \
  Tensor Tensor::name(const Tensor &y) const { \
    return experimental::function(*this, y);   \
  }                                            \
  template <class>                             \
  Tensor Tensor::name(const Scalar &y) const { \
    return name(detail::like(*this, y));       \
  }

OPSDK_PD_ARITHMETIC(add, add)
OPSDK_PD_ARITHMETIC(subtract, subtract)
OPSDK_PD_ARITHMETIC(multiply, multiply)
OPSDK_PD_ARITHMETIC(divide, divide)
OPSDK_PD_ARITHMETIC(pow, elementwise_pow)
#undef OPSDK_PD_ARITHMETIC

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
OPSDK_PD_OPERATOR(&, bitwise_and)
OPSDK_PD_OPERATOR(|, bitwise_or)
OPSDK_PD_OPERATOR(^, bitwise_xor)
#undef OPSDK_PD_OPERATOR

OPSDK_PD_LAZY Tensor operator-(const Tensor &x) { return x * -1; }
OPSDK_PD_LAZY Tensor operator~(const Tensor &x) { return bitwise_not(x); }

template <class>
Scalar::Scalar(const Tensor &x) {
  detail::AnyPlace unchecked;
  detail::require(x.numel() == 1, "a Scalar needs a tensor of one element, received ", x.numel());
  *this = detail::load(x.dtype(), x.data());
}

template <class>
IntArray::IntArray(const Tensor &x) {
  Tensor sizes = detail::as_indices(x).copy_to(CPUPlace(), true);
  values_.assign(sizes.data<int64_t>(), sizes.data<int64_t>() + sizes.numel());
}

}  // namespace paddle
