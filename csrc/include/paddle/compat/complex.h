// Complex numbers whose parts are fields, where std::complex has functions.
#pragma once

#include <complex>
#include <ostream>
#include <type_traits>

#include "gpu.h"

namespace paddle::detail {

template <class T>
struct Complex {
  using value_type = T;

  T real, imag;

  Complex() = default;
  constexpr Complex(T real, T imag = 0) : real(real), imag(imag) {}
  template <class U>
  constexpr explicit Complex(const Complex<U> &other) : real(T(other.real)), imag(T(other.imag)) {}
  template <class U>
  constexpr Complex(const std::complex<U> &other) : real(T(other.real())), imag(T(other.imag())) {}

  template <class U>
  explicit operator std::complex<U>() const {
    return {U(real), U(imag)};
  }
  template <class U, class = std::enable_if_t<std::is_arithmetic_v<U>>>
  HOSTDEVICE explicit operator U() const {
    return std::is_same_v<U, bool> ? U(real != 0 || imag != 0) : U(real);
  }

  HOSTDEVICE friend Complex operator-(Complex a) { return {-a.real, -a.imag}; }
  HOSTDEVICE friend Complex operator+(Complex a, Complex b) {
    return {a.real + b.real, a.imag + b.imag};
  }
  HOSTDEVICE friend Complex operator-(Complex a, Complex b) {
    return {a.real - b.real, a.imag - b.imag};
  }
  HOSTDEVICE friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  HOSTDEVICE friend Complex operator/(Complex a, Complex b) { return a.standard() / b.standard(); }
  HOSTDEVICE friend bool operator==(Complex a, Complex b) {
    return a.real == b.real && a.imag == b.imag;
  }
  HOSTDEVICE friend bool operator!=(Complex a, Complex b) { return !(a == b); }
  HOSTDEVICE Complex &operator+=(Complex other) { return *this = *this + other; }
  HOSTDEVICE Complex &operator-=(Complex other) { return *this = *this - other; }
  HOSTDEVICE Complex &operator*=(Complex other) { return *this = *this * other; }
  HOSTDEVICE Complex &operator/=(Complex other) { return *this = *this / other; }

  HOSTDEVICE friend T abs(Complex a) { return std::abs(a.standard()); }
  HOSTDEVICE friend T arg(Complex a) { return std::arg(a.standard()); }
  HOSTDEVICE friend Complex conj(Complex a) { return {a.real, -a.imag}; }
  HOSTDEVICE friend Complex exp(Complex a) { return std::exp(a.standard()); }
  HOSTDEVICE friend Complex log(Complex a) { return std::log(a.standard()); }
  HOSTDEVICE friend Complex sqrt(Complex a) { return std::sqrt(a.standard()); }
  friend std::ostream &operator<<(std::ostream &out, Complex a) { return out << a.standard(); }

 private:
  std::complex<T> standard() const { return {real, imag}; }
};

}  // namespace paddle::detail

namespace paddle {
using complex64 = detail::Complex<float>;
using complex128 = detail::Complex<double>;
}  // namespace paddle
