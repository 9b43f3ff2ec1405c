// Element-wise arithmetic, with broadcasting.
//
// Loops exist for four types. Other dtypes are converted to the nearest of them and back, which
// gives the same answers and keeps builds short.
#pragma once

#include <cmath>
#include <functional>

#include "creation.h"

namespace paddle {
namespace detail {

inline DataType promote(DataType a, DataType b) {
  auto rank = [](DataType t) { return (is_complex(t) ? 64 : is_integral(t) ? 0 : 32) + SizeOf(t); };
  if (a == DataType::BOOL || rank(a) < rank(b)) std::swap(a, b);
  if (a == DataType::COMPLEX64 && b == DataType::FLOAT64) return DataType::COMPLEX128;
  return a != b && rank(a) == rank(b) && !is_integral(a) ? DataType::FLOAT32 : a;
}

// Returns body(T()) for the type T in which `dtype` is computed.
template <bool TakesComplex, class Body>
Tensor compute(const char *name, DataType dtype, Body body) {
  if (is_integral(dtype)) return body(int64_t());
  if (dtype == DataType::FLOAT64) return body(double());
  if (!is_complex(dtype)) return body(float());
  if constexpr (TakesComplex) return body(complex128());
  refuse(name, dtype);
}

template <bool TakesComplex, class Function>
Tensor zip(const char *name, const Tensor &x, const Tensor &y, Function function) {
  DataType dtype = promote(x.dtype(), y.dtype());
  return compute<TakesComplex>(name, dtype, [&](auto zero) {
    using T = decltype(zero);
    using Result = decltype(function(zero, zero));
    Tensor out = experimental::empty(broadcast_shape(x.view().shape, y.view().shape),
                                     dtype_of<Result>, common_place(x, y));
    for_each_row({out, as_dtype(x, dtype_of<T>), as_dtype(y, dtype_of<T>)}, [&](Row row) {
      for (int64_t i = 0; i < row.count; ++i)
        row.at<Result>(0, i) = function(row.at<T>(1, i), row.at<T>(2, i));
    });
    return std::is_same_v<Result, bool> ? out : as_dtype(out, dtype);
  });
}

// Applies a real function in double precision. Integers give float32.
template <class Function>
[[gnu::noinline]] Tensor map(const char *name, const Tensor &x, Function function) {
  DataType from = x.dtype(), to = is_integral(from) ? DataType::FLOAT32 : from;
  if (is_complex(from)) refuse(name, from);
  Tensor out = experimental::empty_like(x, to);
  for_each_row({out, x}, [=](const Row &row) {
    for (int64_t i = 0; i < row.count; ++i) {
      if (from == DataType::FLOAT32) {
        row.at<float>(0, i) = float(function(row.at<float>(1, i)));
      } else {
        store(to, row(0, i), function(load(from, row(1, i)).to<double>()));
      }
    }
  });
  return out;
}

// A number as a 0-d tensor of x's dtype.
OPSDK_PD_LAZY Tensor like(const Tensor &x, const Scalar &value) {
  return experimental::full({}, value, x.dtype());
}

OPSDK_PD_LAZY Tensor &overwrite(Tensor &x, const Tensor &value) {
  copy_elements(x, as_dtype(value, x.dtype()));
  return x;
}

template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "integer division by zero");
    if (b == -1) return T(0 - uint64_t(a));  // The least integer would trap.
  }
  return a / b;
}

// It has the sign of the divisor, as in Python.
template <class T>
T modulo(T a, T b) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = a - quotient(a, b) * b;
  } else {
    rest = std::fmod(a, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T floored_quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    T whole = quotient(a, b);
    return whole - (whole * b != a && (a < 0) != (b < 0));
  } else {
    return b == 0 ? a / b : std::round((a - modulo(a, b)) / b);
  }
}

// An operand of a bitwise function, which takes only integers and bools.
template <class T>
int64_t bits(T a) {
  if (!std::is_integral_v<T>) fail(OPSDK_INVALID_TYPE, "bitwise functions take integers or bools");
  return int64_t(a);
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
    uint64_t result = 1;
    for (uint64_t factor = base; exponent; exponent /= 2, factor *= factor)
      if (exponent % 2) result *= factor;
    return T(result);
  } else {
    return std::pow(base, exponent);
  }
}

// Both pass a NaN on.
template <class T>
T larger(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
T smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

}  // namespace detail

namespace experimental {

#define OPSDK_PD_BINARY(name, takes_complex, expression)                                       \
  OPSDK_PD_LAZY Tensor name(const Tensor &x, const Tensor &y) {                                \
    return detail::zip<takes_complex>(#name, x, y, [](auto a, auto b) { return expression; }); \
  }                                                                                            \
  OPSDK_PD_LAZY Tensor &name##_(Tensor &x, const Tensor &y) {                                  \
    return detail::overwrite(x, name(x, y));                                                   \
  }

OPSDK_PD_BINARY(add, true, a + b)
OPSDK_PD_BINARY(subtract, true, a - b)
OPSDK_PD_BINARY(multiply, true, (a * b))
OPSDK_PD_BINARY(divide, true, detail::quotient(a, b))
OPSDK_PD_BINARY(floor_divide, false, detail::floored_quotient(a, b))
OPSDK_PD_BINARY(remainder, false, detail::modulo(a, b))
OPSDK_PD_BINARY(atan2, false, decltype(a)(std::atan2(a, b)))
OPSDK_PD_BINARY(fmax, false, a > b || b != b ? a : b)
OPSDK_PD_BINARY(fmin, false, a < b || b != b ? a : b)
OPSDK_PD_BINARY(bitwise_and, false, detail::bits(a) & detail::bits(b))
OPSDK_PD_BINARY(bitwise_or, false, detail::bits(a) | detail::bits(b))
OPSDK_PD_BINARY(bitwise_xor, false, detail::bits(a) ^ detail::bits(b))
OPSDK_PD_BINARY(logical_and, true, bool(a) && bool(b))
OPSDK_PD_BINARY(logical_or, true, bool(a) || bool(b))
OPSDK_PD_BINARY(logical_xor, true, bool(a) != bool(b))
OPSDK_PD_BINARY(elementwise_pow, false, detail::power(a, b))
OPSDK_PD_BINARY(maximum, false, detail::larger(a, b))
OPSDK_PD_BINARY(minimum, false, detail::smaller(a, b))
OPSDK_PD_BINARY(equal, true, a == b)
OPSDK_PD_BINARY(not_equal, true, a != b)
OPSDK_PD_BINARY(less_than, false, a < b)
OPSDK_PD_BINARY(less_equal, false, a <= b)
OPSDK_PD_BINARY(greater_than, false, a > b)
OPSDK_PD_BINARY(greater_equal, false, a >= b)
#undef OPSDK_PD_BINARY

// A plain pointer to the lambda, so that all of these share one loop.
#define OPSDK_PD_UNARY(name, expression)                                \
  OPSDK_PD_LAZY Tensor name(const Tensor &x) {                          \
    return detail::map(#name, x, +[](double a) { return expression; }); \
  }                                                                     \
  OPSDK_PD_LAZY Tensor &name##_(Tensor &x) { return detail::overwrite(x, name(x)); }

OPSDK_PD_UNARY(exp, std::exp(a))
OPSDK_PD_UNARY(expm1, std::expm1(a))
OPSDK_PD_UNARY(log, std::log(a))
OPSDK_PD_UNARY(log1p, std::log1p(a))
OPSDK_PD_UNARY(log2, std::log2(a))
OPSDK_PD_UNARY(log10, std::log10(a))
OPSDK_PD_UNARY(sqrt, std::sqrt(a))
OPSDK_PD_UNARY(rsqrt, 1 / std::sqrt(a))
OPSDK_PD_UNARY(reciprocal, 1 / a)
OPSDK_PD_UNARY(sin, std::sin(a))
OPSDK_PD_UNARY(cos, std::cos(a))
OPSDK_PD_UNARY(tan, std::tan(a))
OPSDK_PD_UNARY(asin, std::asin(a))
OPSDK_PD_UNARY(acos, std::acos(a))
OPSDK_PD_UNARY(atan, std::atan(a))
OPSDK_PD_UNARY(sinh, std::sinh(a))
OPSDK_PD_UNARY(cosh, std::cosh(a))
OPSDK_PD_UNARY(asinh, std::asinh(a))
OPSDK_PD_UNARY(acosh, std::acosh(a))
OPSDK_PD_UNARY(atanh, std::atanh(a))
OPSDK_PD_UNARY(lgamma, std::lgamma(a))
OPSDK_PD_UNARY(tanh, std::tanh(a))
OPSDK_PD_UNARY(erf, std::erf(a))
OPSDK_PD_UNARY(sigmoid, 1 / (1 + std::exp(-a)))
OPSDK_PD_UNARY(silu, a / (1 + std::exp(-a)))
#undef OPSDK_PD_UNARY

#define OPSDK_PD_ROUNDING(name, function)                                \
  OPSDK_PD_LAZY Tensor name(const Tensor &x) {                           \
    if (detail::is_integral(x.dtype())) return assign(x);                \
    return detail::map(#name, x, +[](double a) { return function(a); }); \
  }

OPSDK_PD_ROUNDING(floor, std::floor)
OPSDK_PD_ROUNDING(ceil, std::ceil)
OPSDK_PD_ROUNDING(trunc, std::trunc)
OPSDK_PD_ROUNDING(round, std::nearbyint)
#undef OPSDK_PD_ROUNDING

OPSDK_PD_LAZY Tensor sign(const Tensor &x) {
  return detail::zip<false>("sign", x, x, [](auto a, auto) { return a > 0 ? 1 : a < 0 ? -1 : a; });
}

OPSDK_PD_LAZY Tensor logical_not(const Tensor &x) { return equal(x, detail::like(x, 0)); }
OPSDK_PD_LAZY Tensor bitwise_not(const Tensor &x) { return bitwise_xor(x, detail::like(x, -1)); }
OPSDK_PD_LAZY Tensor isnan(const Tensor &x) { return not_equal(x, x); }

OPSDK_PD_LAZY Tensor isinf(const Tensor &x) {
  return detail::zip<false>("isinf", x, x, [](auto a, auto) { return std::isinf(a); });
}

OPSDK_PD_LAZY Tensor isfinite(const Tensor &x) {
  return detail::zip<false>("isfinite", x, x, [](auto a, auto) { return std::isfinite(a); });
}

OPSDK_PD_LAZY Tensor abs(const Tensor &x) {
  return detail::zip<false>("abs", x, x, [](auto a, auto) { return std::abs(a); });
}

OPSDK_PD_LAZY Tensor square(const Tensor &x) { return multiply(x, x); }
OPSDK_PD_LAZY Tensor relu(const Tensor &x) { return maximum(x, detail::like(x, 0)); }
OPSDK_PD_LAZY Tensor pow(const Tensor &x, const Scalar &y) {
  return elementwise_pow(x, detail::like(x, y));
}

OPSDK_PD_LAZY Tensor clip(const Tensor &x, const Scalar &min, const Scalar &max) {
  detail::require(min.to<double>() <= max.to<double>(), "clip needs min <= max");
  return minimum(maximum(x, detail::like(x, min)), detail::like(x, max));
}

OPSDK_PD_LAZY Tensor scale(const Tensor &x, const Scalar &scale = 1, const Scalar &bias = 0,
                           bool bias_after_scale = true) {
  Tensor factor = detail::like(x, scale), term = detail::like(x, bias);
  return bias_after_scale ? add(multiply(x, factor), term) : multiply(add(x, term), factor);
}

OPSDK_PD_LAZY Tensor &clip_(Tensor &x, const Scalar &min, const Scalar &max) {
  return detail::overwrite(x, clip(x, min, max));
}

OPSDK_PD_LAZY Tensor &scale_(Tensor &x, const Scalar &by = 1, const Scalar &bias = 0,
                             bool bias_after_scale = true) {
  return detail::overwrite(x, scale(x, by, bias, bias_after_scale));
}

}  // namespace experimental
}  // namespace paddle
