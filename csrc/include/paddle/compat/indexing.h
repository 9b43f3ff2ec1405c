// Picking, placing and ordering elements by index.
#pragma once

#include <numeric>
#include <tuple>

#include "arithmetic.h"
#include "views.h"

namespace paddle {
namespace detail {

OPSDK_PD_LAZY Tensor as_indices(const Tensor &indices) {
  if (!is_integral(indices.dtype()))
    fail(OPSDK_INVALID_TYPE, "indices must be integers, received ", indices.dtype());
  return as_dtype(indices, DataType::INT64);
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
      int64_t index = row.at<int64_t>(1, i);
      if (index < -size || index >= size)
        fail(OPSDK_OUT_OF_RANGE, "index ", index, " is out of range for size ", size);
      visit(row(0, i) + (index < 0 ? index + size : index) * step, row(2, i));
    }
  });
}

inline size_t shared_axis(const Tensor &x, const Tensor &indices, int64_t axis) {
  if (x.view().shape.size() != indices.view().shape.size())
    refuse_shapes("the tensor and its indices need one rank", x.shape(), indices.shape());
  return checked_axis(axis, x.view().shape.size());
}

OPSDK_PD_LAZY Tensor take(const Tensor &x, size_t axis, const Shape &shape, const Tensor &indices) {
  Tensor out = experimental::empty(shape, x.dtype());
  along_axis(x, axis, shape, indices, out,
             [size = SizeOf(x.dtype())](char *from, char *to) { std::memcpy(to, from, size); });
  return out;
}

// Sorts the positions within each run of `size` keys. NaN is the largest key.
template <class T>
void sort_runs(const T *keys, int64_t *order, int64_t count, int64_t size, bool descending) {
  for (; count; count -= size, keys += size, order += size) {
    std::iota(order, order + size, 0);
    std::sort(order, order + size, [=](int64_t i, int64_t j) {
      T a = keys[descending ? j : i], b = keys[descending ? i : j];
      return a == b || (a != a && b != b) ? i < j : a < b || b != b;
    });
  }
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

// `reduce` is "assign", "add", or "mul" or "multiply".
OPSDK_PD_LAZY Tensor &put_along_axis_(Tensor &x, const Tensor &indices, const Tensor &values,
                                      int along, const std::string &reduce = "assign",
                                      bool include_self = true) {
  using namespace detail;
  size_t axis = shared_axis(x, indices, along);
  bool assigns = reduce == "assign", adds = reduce == "add";
  require(assigns || adds || reduce == "mul" || reduce == "multiply",
          "opsdk's put_along_axis lacks reduce=", reduce);
  DataType dtype = x.dtype();
  auto each = [&](const Tensor &operand, auto visit) {
    along_axis(x, axis, indices.shape(), indices, as_dtype(operand, dtype), visit);
  };
  auto put = [size = SizeOf(dtype)](char *to, char *from) { std::memmove(to, from, size); };
  if (assigns || !include_self) each(assigns ? values : like(x, adds ? 0 : 1), put);
  if (assigns) return x;
  each(values, [=](char *to, char *from) {
    auto combine = [=](auto a, auto b) { return Scalar(adds ? a + b : a * b); };
    Scalar a = load(dtype, to), b = load(dtype, from);
    store(dtype, to,
          is_integral(dtype)  ? combine(a.to<uint64_t>(), b.to<uint64_t>())
          : is_complex(dtype) ? combine(a.to<complex128>(), b.to<complex128>())
                              : combine(a.to<double>(), b.to<double>()));
  });
  return x;
}

OPSDK_PD_LAZY Tensor put_along_axis(const Tensor &x, const Tensor &indices, const Tensor &values,
                                    int axis, const std::string &reduce = "assign",
                                    bool include_self = true) {
  Tensor out = assign(x);
  return put_along_axis_(out, indices, values, axis, reduce, include_self);
}

// The sorted values and their positions. The sort is always stable.
OPSDK_PD_LAZY std::tuple<Tensor, Tensor> argsort(const Tensor &x, int along = -1,
                                                 bool descending = false, bool /*stable*/ = false) {
  using namespace detail;
  if (is_complex(x.dtype())) refuse("argsort", x.dtype());
  if (x.view().shape.empty()) return {assign(x), zeros({}, DataType::INT64)};
  Shape swap(x.view().shape.size());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[checked_axis(along, swap.size())], swap.back());

  bool whole = is_integral(x.dtype());
  Tensor keys = cast(transpose(x, swap), whole ? DataType::INT64 : DataType::FLOAT64);
  Tensor order = empty_like(keys, DataType::INT64);
  auto sort = [&](auto *data) {
    sort_runs(data, order.data<int64_t>(), keys.numel(), keys.view().shape.back(), descending);
  };
  whole ? sort(keys.data<int64_t>()) : sort(keys.data<double>());
  order = transpose(order, swap).contiguous();
  return {take_along_axis(x, order, along), order};
}

OPSDK_PD_LAZY Tensor where(const Tensor &condition, const Tensor &x, const Tensor &y) {
  using namespace detail;
  DataType dtype = promote(x.dtype(), y.dtype());
  Tensor out =
      empty(broadcast_shape(condition.shape(), broadcast_shape(x.shape(), y.shape())), dtype);
  for_each_row({out, as_dtype(condition, DataType::BOOL), as_dtype(x, dtype), as_dtype(y, dtype)},
               [size = SizeOf(dtype)](const Row &row) {
                 for (int64_t i = 0; i < row.count; ++i)
                   std::memcpy(row(0, i), row(row.at<bool>(1, i) ? 2 : 3, i), size);
               });
  return out;
}

}  // namespace experimental
}  // namespace paddle
