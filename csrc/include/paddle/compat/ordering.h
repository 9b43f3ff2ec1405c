// Sorting, and finding the largest and the smallest elements.
#pragma once

#include <numeric>
#include <tuple>

#include "indexing.h"

namespace paddle {
namespace detail {

// Sorts the positions within each run of `size` keys. NaN is the largest key.
template <class T>
void sort_runs(const T *keys, int64_t *order, int64_t count, int64_t size, bool descending) {
  AnyPlace unchecked;
  for (; count; count -= size, keys += size, order += size) {
    std::iota(order, order + size, 0);
    std::sort(order, order + size, [=](int64_t i, int64_t j) {
      T a = keys[descending ? j : i], b = keys[descending ? i : j];
      return a == b || (a != a && b != b) ? i < j : a < b || b != b;
    });
  }
}

// Older sources give argmax a dtype's number in a program: 2 for int32, and 3 for int64.
struct IndexType {
  IndexType(DataType dtype) : dtype(dtype) {}
  IndexType(int number) : dtype(number == 2 ? DataType::INT32 : DataType::INT64) {}

  DataType dtype;
};

// The first position along an axis at which x has its extreme, or else a NaN.
template <class Extreme>
Tensor position_of(const Tensor &given, int axis, bool keepdim, bool flatten, DataType dtype,
                   Extreme extreme) {
  using namespace experimental;
  bool is_flat = flatten || given.view().shape.empty();
  Tensor x = is_flat ? reshape(given, {given.numel()}) : given;
  if (is_flat) axis = 0;
  Shape column(x.view().shape.size(), 1);
  int64_t size = column[checked_axis(axis, column.size())] = x.dims()[axis];
  Tensor positions = reshape(arange(0, size, 1, DataType::INT64), column);
  Tensor is_extreme = logical_or(equal(x, extreme(x, IntArray{axis}, true)), isnan(x));
  Tensor first = min(where(is_extreme, positions, like(positions, size)), {axis}, keepdim);
  if (is_flat && keepdim) first.reshape(Shape(given.view().shape.size(), 1));
  return as_dtype(first, dtype);
}

}  // namespace detail

namespace experimental {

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

OPSDK_PD_LAZY std::tuple<Tensor, Tensor> topk(const Tensor &x, const Scalar &k = 1, int along = -1,
                                              bool largest = true, bool /*sorted*/ = true) {
  auto [values, order] = argsort(x, along, largest);
  if (x.view().shape.empty()) return {values, order};
  size_t axis = detail::checked_axis(along, x.view().shape.size());
  auto first = [&](const Tensor &all) {
    return assign(detail::narrow(all, axis, 0, k.to<int64_t>()));
  };
  return {first(values), first(order)};
}

OPSDK_PD_LAZY Tensor argmax(const Tensor &x, const Scalar &axis, bool keepdim = false,
                            bool flatten = false, detail::IndexType type = DataType::INT64) {
  return detail::position_of(x, axis.to<int>(), keepdim, flatten, type.dtype, max<>);
}

OPSDK_PD_LAZY Tensor argmin(const Tensor &x, const Scalar &axis, bool keepdim = false,
                            bool flatten = false, detail::IndexType type = DataType::INT64) {
  return detail::position_of(x, axis.to<int>(), keepdim, flatten, type.dtype, min<>);
}

}  // namespace experimental
}  // namespace paddle
