// Picking elements by index or by a mask.
#pragma once

#include "reductions.h"

namespace paddle {
namespace detail {

OPSDK_PD_LAZY Tensor as_indices(const Tensor &indices) {
  if (!is_integral(indices.dtype()))
    fail(OPSDK_INVALID_TYPE, "indices must be integers, received ", indices.dtype());
  return as_dtype(indices, DataType::INT64);
}

// An index counted from the front.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    fail(OPSDK_OUT_OF_RANGE, "index ", index, " is out of range for size ", size);
  return index < 0 ? index + size : index;
}

// Calls visit(element of x, element of other) for each index, which stands for x's position along
// `axis`. The indices and `other` are broadcast to `shape`.
template <class Visit>
void along_axis(const Tensor &x, size_t axis, const Shape &shape, const Tensor &indices,
                const Tensor &other, Visit visit) {
  Shape strides = strides_of(x.view());
  int64_t size = x.view().shape[axis], step = std::exchange(strides[axis], 0) * SizeOf(x.dtype());
  for (size_t k = 0; k < shape.size(); ++k)
    if (k != axis && shape[k] > x.view().shape[k])
      refuse_shapes("the indices do not fit the tensor", shape, x.shape());
  if (!size && product(shape)) fail(OPSDK_OUT_OF_RANGE, "cannot index an axis of size 0");
  for_each_row({restride(x, shape, strides), as_indices(indices), other}, [&](const Row &row) {
    for (int64_t i = 0; i < row.count; ++i) {
      visit(row(0, i) + checked_index(row.at<int64_t>(1, i), size) * step, row(2, i));
    }
  });
}

inline size_t shared_axis(const Tensor &x, const Tensor &indices, int64_t axis) {
  if (x.view().shape.size() != indices.view().shape.size())
    refuse_shapes("the tensor and its indices need one rank", x.shape(), indices.shape());
  return checked_axis(axis, x.view().shape.size());
}

OPSDK_PD_LAZY Tensor take(const Tensor &x, size_t axis, const Shape &shape, const Tensor &indices) {
  Tensor out = experimental::empty(shape, x.dtype(), common_place(x, indices));
  along_axis(x, axis, shape, indices, out,
             [size = SizeOf(x.dtype())](char *from, char *to) { std::memcpy(to, from, size); });
  return out;
}

// x as a list of the parts that the coordinates along the last axis of `indices` can name.
OPSDK_PD_LAZY Tensor parts_of(const Tensor &x, const Tensor &indices) {
  Shape shape = x.shape();
  size_t depth = indices.dims()[-1];
  if (depth > shape.size())
    refuse_shapes("the indices do not fit the tensor", indices.shape(), shape);
  Shape list(shape.begin() + depth, shape.end());
  list.insert(list.begin(), product({shape.begin(), shape.begin() + depth}));
  return restride(x.contiguous(), list, contiguous_strides(list));
}

// Where in that list each set of coordinates points.
OPSDK_PD_LAZY Tensor part_numbers(const Tensor &x, const Tensor &indices) {
  Shape shape = indices.shape();
  int64_t depth = std::exchange(shape.back(), 1);
  Tensor numbers = experimental::zeros(shape, DataType::INT64, indices.place());
  for (int64_t axis = 0; axis < depth; ++axis) {
    int64_t size = x.view().shape[axis];
    Tensor column = as_indices(narrow(indices, shape.size() - 1, axis, axis + 1));
    for_each_row({numbers, column}, [=](const Row &row) {
      for (int64_t i = 0; i < row.count; ++i)
        row.at<int64_t>(0, i) =
            row.at<int64_t>(0, i) * size + checked_index(row.at<int64_t>(1, i), size);
    });
  }
  return numbers;
}

}  // namespace detail

namespace experimental {

OPSDK_PD_LAZY Tensor take_along_axis(const Tensor &x, const Tensor &indices, int axis) {
  return detail::take(x, detail::shared_axis(x, indices, axis), indices.shape(), indices);
}

OPSDK_PD_LAZY Tensor index_select(const Tensor &x, const Tensor &indices, int along = 0) {
  size_t axis = detail::checked_axis(along, x.view().shape.size());
  detail::Shape shape = x.shape(), column(shape.size(), 1);
  shape[axis] = column[axis] = indices.numel();
  return detail::take(x, axis, shape, reshape(indices, column));
}

OPSDK_PD_LAZY Tensor gather(const Tensor &x, const Tensor &indices, const Scalar &axis = 0) {
  Tensor out = index_select(x, indices, axis.to<int>());
  return indices.view().shape.empty() ? squeeze(out, {axis.to<int>()}) : out;
}

OPSDK_PD_LAZY Tensor index_sample(const Tensor &x, const Tensor &indices) {
  return take_along_axis(x, indices, 1);
}

OPSDK_PD_LAZY Tensor gather_nd(const Tensor &x, const Tensor &indices) {
  Tensor parts = detail::parts_of(x, indices);
  Tensor out = index_select(parts, detail::part_numbers(x, indices));
  detail::Shape shape = indices.shape();
  shape.pop_back();
  shape.insert(shape.end(), parts.view().shape.begin() + 1, parts.view().shape.end());
  out.reshape(shape);
  return out;
}

OPSDK_PD_LAZY Tensor masked_select(const Tensor &x, const Tensor &mask) {
  using namespace detail;
  Shape shape = broadcast_shape(x.shape(), mask.shape());
  Tensor flags = as_dtype(mask, DataType::BOOL);
  flags = restride(flags, shape, broadcast_strides(flags.view(), shape));
  Tensor out = empty({Scalar(sum(flags)).to<int64_t>()}, x.dtype(), common_place(x, mask));
  char *next = static_cast<char *>(out.data());
  for_each_row({flags, x}, [&, size = SizeOf(x.dtype())](const Row &row) {
    for (int64_t i = 0; i < row.count; ++i)
      if (row.at<bool>(0, i)) std::memcpy(std::exchange(next, next + size), row(1, i), size);
  });
  return out;
}

// A row of coordinates for each element that is not zero.
OPSDK_PD_LAZY Tensor nonzero(const Tensor &x) {
  Tensor every = arange(0, x.numel(), 1, DataType::INT64, x.place());
  every.reshape(x.shape());
  Tensor positions = unsqueeze(masked_select(every, x), {1});
  detail::Shape shape = x.shape(), strides = detail::contiguous_strides(shape);
  auto row = [&](detail::Shape &words) {
    return from_blob(words.data(), {words.size()}, DataType::INT64);
  };
  return remainder(floor_divide(positions, row(strides)), row(shape));
}

OPSDK_PD_LAZY Tensor where(const Tensor &condition, const Tensor &x, const Tensor &y) {
  using namespace detail;
  DataType dtype = promote(x.dtype(), y.dtype());
  Tensor out = empty(broadcast_shape(condition.shape(), broadcast_shape(x.shape(), y.shape())),
                     dtype, common_place(x, y.is_gpu() ? y : condition));
  for_each_row({out, as_dtype(condition, DataType::BOOL), as_dtype(x, dtype), as_dtype(y, dtype)},
               [size = SizeOf(dtype)](const Row &row) {
                 for (int64_t i = 0; i < row.count; ++i)
                   std::memcpy(row(0, i), row(row.at<bool>(1, i) ? 2 : 3, i), size);
               });
  return out;
}

OPSDK_PD_LAZY Tensor masked_fill(const Tensor &x, const Tensor &mask, const Tensor &value) {
  return where(mask, detail::as_dtype(value, x.dtype()), x);
}

OPSDK_PD_LAZY Tensor triu(const Tensor &x, int diagonal = 0) {
  Tensor rows = arange(diagonal, x.dims()[-2] + diagonal, 1, DataType::INT64);
  Tensor columns = arange(0, x.dims()[-1], 1, DataType::INT64);
  return where(less_equal(unsqueeze(rows, {1}), columns), x, detail::like(x, 0));
}

OPSDK_PD_LAZY Tensor tril(const Tensor &x, int diagonal = 0) {
  return where(triu(ones_like(x, DataType::BOOL), diagonal + 1), detail::like(x, 0), x);
}

}  // namespace experimental
}  // namespace paddle
