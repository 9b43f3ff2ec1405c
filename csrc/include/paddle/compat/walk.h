// Visiting the elements of strided, broadcast tensors, one row at a time.
#pragma once

#include "tensor.h"

namespace paddle::detail {

inline Shape strides_of(const View &view) {
  return view.strides.empty() ? contiguous_strides(view.shape) : view.strides;
}

[[noreturn, gnu::cold]] inline void refuse_shapes(const char *problem, const Shape &a,
                                                  const Shape &b) {
  fail(OPSDK_INVALID_ARGUMENT, problem, ": [", DDim(a), "] and [", DDim(b), "]");
}

[[gnu::noinline]] inline Shape broadcast_shape(const Shape &a, const Shape &b) {
  Shape shape = a.size() > b.size() ? a : b;
  const Shape &other = a.size() > b.size() ? b : a;
  int64_t *size = shape.data() + shape.size() - other.size();
  for (size_t axis = 0; axis < other.size(); ++axis) {
    if (size[axis] == 1) size[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != size[axis]) refuse_shapes("cannot broadcast", a, b);
  }
  return shape;
}

[[gnu::noinline]] inline Shape broadcast_strides(const View &view, const Shape &shape) {
  if (broadcast_shape(view.shape, shape) != shape)
    refuse_shapes("cannot broadcast", view.shape, shape);
  Shape own = strides_of(view), strides(shape.size(), 0);
  for (size_t axis = 0; axis < own.size(); ++axis)
    if (view.shape[axis] != 1) strides[shape.size() - own.size() + axis] = own[axis];
  return strides;
}

// `count` elements of each operand, `step` bytes apart.
struct Row {
  static constexpr size_t kMostOperands = 4;

  int64_t count;
  char *data[kMostOperands];
  int64_t step[kMostOperands];

  char *operator()(size_t operand, int64_t i) const { return data[operand] + i * step[operand]; }

  template <class T>
  T &at(size_t operand, int64_t i) const {
    return *reinterpret_cast<T *>((*this)(operand, i));
  }
};

// The rows of some tensors, all broadcast to the shape of the first, in row-major order.
class Rows {
 public:
  [[gnu::noinline]] Rows(std::initializer_list<Tensor> operands)
      : shape_(operands.begin()->shape()), remaining_(product(shape_)) {
    for (Tensor operand : operands) {
      next_.data[count_] = static_cast<char *>(operand.data());
      steps_[count_] = broadcast_strides(operand.view(), shape_);
      for (int64_t &step : steps_[count_]) step *= SizeOf(operand.dtype());
      ++count_;
    }
    next_.count = 1;
    while (remaining_ && !shape_.empty() && absorb_last_axis()) shape_.pop_back();
    position_.assign(shape_.size(), 0);
  }
  [[gnu::noinline]] ~Rows() {}

  [[gnu::noinline]] bool next(Row &row) {
    if (!remaining_) return false;
    row = next_;
    remaining_ -= row.count;
    for (size_t axis = shape_.size(); axis--;) {
      bool wraps = ++position_[axis] == shape_[axis];
      for (size_t k = 0; k < count_; ++k)
        next_.data[k] += steps_[k][axis] * (wraps ? 1 - shape_[axis] : 1);
      if (!wraps) break;
      position_[axis] = 0;
    }
    return true;
  }

 private:
  bool absorb_last_axis() {
    size_t axis = shape_.size() - 1;
    for (size_t k = 0; k < count_; ++k) {
      if (next_.count == 1) next_.step[k] = steps_[k][axis];
      if (shape_[axis] != 1 && steps_[k][axis] != next_.step[k] * next_.count) return false;
    }
    next_.count *= shape_[axis];
    return true;
  }

  Shape shape_, position_, steps_[Row::kMostOperands];
  int64_t remaining_;
  size_t count_ = 0;
  Row next_{};
};

template <class Body>
void for_each_row(std::initializer_list<Tensor> operands, Body body) {
  AnyPlace unchecked;
  Row row;
  for (Rows rows(operands); rows.next(row);) body(row);
}

// Copies bytes between tensors of one dtype. The source is broadcast.
[[gnu::noinline]] inline void copy_elements(const Tensor &target, const Tensor &source) {
  int64_t size = SizeOf(target.dtype());
  for_each_row({target, source}, [size](const Row &row) {
    if (row.step[0] == size && row.step[1] == size) {
      std::memmove(row.data[0], row.data[1], row.count * size);
    } else {
      for (int64_t i = 0; i < row.count; ++i) std::memmove(row(0, i), row(1, i), size);
    }
  });
}

}  // namespace paddle::detail
