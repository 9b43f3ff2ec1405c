// paddle::optional, which has Boost's interface. Reading an empty one is an error, not a crash.
#pragma once

#include <optional>
#include <utility>

#include "errors.h"

namespace paddle {

struct none_t {};
inline constexpr none_t none;

template <class T>
class optional {
 public:
  using value_type = T;

  optional() = default;
  optional(none_t) {}
  optional(const T &value) : value_(value) {}
  optional(T &&value) : value_(std::move(value)) {}

  operator bool() const { return value_.has_value(); }
  bool is_initialized() const { return value_.has_value(); }
  bool has_value() const { return value_.has_value(); }
  void reset() { value_.reset(); }

  const T *get_ptr() const { return value_ ? &*value_ : nullptr; }
  T *get_ptr() { return value_ ? &*value_ : nullptr; }
  const T &get() const { return *present(get_ptr()); }
  T &get() { return *present(get_ptr()); }
  const T &value() const { return get(); }
  T &value() { return get(); }
  const T &operator*() const { return get(); }
  T &operator*() { return get(); }
  const T *operator->() const { return &get(); }
  T *operator->() { return &get(); }
  T get_value_or(const T &fallback) const { return value_.value_or(fallback); }
  T value_or(const T &fallback) const { return value_.value_or(fallback); }

  friend bool operator==(const optional &a, none_t) { return !a.value_; }
  friend bool operator!=(const optional &a, none_t) { return a.has_value(); }

 private:
  template <class Pointer>
  static Pointer present(Pointer pointer) {
    detail::require(pointer, "the kernel read a paddle::optional that is empty");
    return pointer;
  }

  std::optional<T> value_;
};

template <class T>
optional<T> make_optional(const T &value) {
  return value;
}

}  // namespace paddle
