// cub's operators, pairs and iterators.
#pragma once

#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <opsdk/cuda/warp.h>

#include <cfloat>
#include <iterator>
#include <limits>

#define CUB_VERSION 200301
#define CUB_PTX_WARP_THREADS 32
#define CUB_MAX(a, b) (((b) > (a)) ? (b) : (a))
#define CUB_MIN(a, b) (((b) < (a)) ? (b) : (a))
#define CubDebugExit(error) (error)

namespace cub {

struct NullType {};

template <class Key_, class Value_>
struct KeyValuePair {
  using Key = Key_;
  using Value = Value_;
  Key key;
  Value value;

  KeyValuePair() = default;
  OPSDK_INLINE KeyValuePair(Key key, Value value) : key(key), value(value) {}
  OPSDK_INLINE bool operator!=(KeyValuePair other) const {
    return key != other.key || value != other.value;
  }
};

#define OPSDK_OPERATOR(name, result)               \
  struct name {                                    \
    template <class A, class B>                    \
    OPSDK_INLINE auto operator()(A a, B b) const { \
      return result;                               \
    }                                              \
  };
OPSDK_OPERATOR(Sum, a + b)
OPSDK_OPERATOR(Difference, a - b)
OPSDK_OPERATOR(Max, b > a ? b : a)
OPSDK_OPERATOR(Min, b < a ? b : a)
OPSDK_OPERATOR(Equality, a == b)
OPSDK_OPERATOR(Inequality, a != b)
OPSDK_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
OPSDK_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef OPSDK_OPERATOR

template <class T>
struct Uninitialized {
  T storage;
  T &Alias() { return storage; }
};

template <int N>
struct Log2 {
  static constexpr int VALUE = N > 1 ? 32 - __builtin_clz(N - 1) : 0;
};

inline unsigned LaneId() { return opsdk::cuda::lane(); }

namespace detail {

// What an iterator has besides `[]`. It keeps its place in `position`.
template <class Self, class Value>
struct Iterator {
  using value_type = Value;
  using reference = Value;
  using pointer = const Value *;
  using difference_type = ptrdiff_t;
  using iterator_category = std::random_access_iterator_tag;

  OPSDK_INLINE Value operator*() const { return static_cast<const Self &>(*this)[0]; }
  Self &operator+=(ptrdiff_t count) {
    position += count;
    return static_cast<Self &>(*this);
  }
  Self &operator++() { return *this += 1; }
  Self operator+(ptrdiff_t count) const { return Self(static_cast<const Self &>(*this)) += count; }
  ptrdiff_t operator-(const Iterator &other) const { return position - other.position; }

  ptrdiff_t position = 0;
};

}  // namespace detail

template <class Value, class Offset = ptrdiff_t>
struct CountingInputIterator : detail::Iterator<CountingInputIterator<Value, Offset>, Value> {
  CountingInputIterator(Value first) : first(first) {}
  Value operator[](ptrdiff_t k) const { return first + Value(this->position + k); }
  Value first;
};

template <class Value, class Offset = ptrdiff_t>
struct ConstantInputIterator : detail::Iterator<ConstantInputIterator<Value, Offset>, Value> {
  ConstantInputIterator(Value value) : value(value) {}
  Value operator[](ptrdiff_t) const { return value; }
  Value value;
};

template <class Value, class Function, class Input, class Offset = ptrdiff_t>
struct TransformInputIterator
    : detail::Iterator<TransformInputIterator<Value, Function, Input, Offset>, Value> {
  TransformInputIterator(Input input, Function function) : input(input), function(function) {}
  OPSDK_INLINE Value operator[](ptrdiff_t k) const { return function(input[this->position + k]); }
  Input input;
  mutable Function function;
};

}  // namespace cub
