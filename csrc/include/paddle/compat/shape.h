// Lists of sizes: IntArray, which functions take, and DDim, which dims() and strides() return.
#pragma once

#include <initializer_list>
#include <vector>

#include "errors.h"

namespace paddle {

class Tensor;

namespace detail {

using Shape = std::vector<int64_t>;

// Lets a brace list mix integer types.
struct Size {
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
  Size(T value) : value(int64_t(value)) {}
  operator int64_t() const { return value; }

  int64_t value;
};

[[gnu::noinline]] inline int64_t product(const Shape &sizes) {
  int64_t total = 1;
  for (int64_t size : sizes)
    require(!__builtin_mul_overflow(total, size, &total), "a tensor's size overflows 64 bits");
  return total;
}

[[gnu::noinline]] inline Shape contiguous_strides(const Shape &shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    __builtin_mul_overflow(strides[axis], shape[axis], &strides[axis - 1]);
  return strides;
}

// An axis counted from the front.
inline size_t checked_axis(int64_t axis, size_t rank) {
  if (axis < -int64_t(rank) || axis >= int64_t(rank))
    fail(OPSDK_OUT_OF_RANGE, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace detail

class DDim {
 public:
  DDim() = default;
  DDim(detail::Shape sizes) : sizes_(std::move(sizes)) {}
  DDim(std::initializer_list<detail::Size> sizes) : sizes_(sizes.begin(), sizes.end()) {}
  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  DDim(const T *sizes, int rank) : sizes_(sizes, sizes + rank) {}

  int size() const { return int(sizes_.size()); }
  int64_t operator[](int axis) const { return at(axis); }
  int64_t &operator[](int axis) { return sizes_[detail::checked_axis(axis, sizes_.size())]; }
  int64_t at(int axis) const { return sizes_[detail::checked_axis(axis, sizes_.size())]; }
  const int64_t *Get() const { return sizes_.data(); }
  std::string to_str() const { return detail::text("[", *this, "]"); }

  friend bool operator==(const DDim &a, const DDim &b) { return a.sizes_ == b.sizes_; }
  friend bool operator!=(const DDim &a, const DDim &b) { return a.sizes_ != b.sizes_; }
  friend std::ostream &operator<<(std::ostream &out, const DDim &dims) {
    for (int axis = 0; axis < dims.size(); ++axis) out << (axis ? ", " : "") << dims.sizes_[axis];
    return out;
  }

 private:
  detail::Shape sizes_;
};

class IntArray {
 public:
  IntArray() = default;
  IntArray(detail::Shape values) : values_(std::move(values)) {}
  IntArray(std::initializer_list<detail::Size> values) : values_(values.begin(), values.end()) {}
  template <class T>
  IntArray(const std::vector<T> &values) : values_(values.begin(), values.end()) {}
  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  IntArray(const T *values, int64_t count) : values_(values, values + count) {}
  OPSDK_PD_LAZY IntArray(const Tensor &x);
  template <class T = Tensor>
  IntArray(const std::vector<Tensor> &numbers) {
    for (const T &each : static_cast<const std::vector<T> &>(numbers))
      values_.push_back(IntArray(each)[0]);
  }
  IntArray(const DDim &dims) : values_(dims.Get(), dims.Get() + dims.size()) {}

  size_t size() const { return values_.size(); }
  int64_t operator[](size_t index) const { return values_.at(index); }
  const detail::Shape &GetData() const { return values_; }

 private:
  detail::Shape values_;
};

}  // namespace paddle

namespace common {

using paddle::DDim;

template <class T = int64_t>
std::vector<T> vectorize(const DDim &dims) {
  return std::vector<T>(dims.Get(), dims.Get() + dims.size());
}
inline DDim make_ddim(const paddle::IntArray &sizes) { return sizes.GetData(); }
inline int64_t product(const DDim &dims) { return paddle::detail::product(vectorize(dims)); }
inline DDim slice_ddim(const DDim &dims, int begin, int end) {
  paddle::detail::require(0 <= begin && begin <= end && end <= dims.size(), "cannot slice [", dims,
                          "] from ", begin, " to ", end);
  return {dims.Get() + begin, end - begin};
}

}  // namespace common
