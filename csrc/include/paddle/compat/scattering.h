// Placing elements by index.
#pragma once

#include "indexing.h"

namespace paddle {
namespace experimental {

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

}  // namespace experimental

namespace detail {

// Puts each slice of `values` along an axis where its index says.
OPSDK_PD_LAZY Tensor &put_slices(Tensor &x, const Tensor &indices, const Tensor &values, int along,
                                 const char *reduce, bool include_self = true) {
  size_t axis = checked_axis(along, x.view().shape.size());
  Shape shape = x.shape(), strides(shape.size(), 0);
  shape[axis] = indices.numel();
  strides[axis] = 1;
  if (product(shape) != values.numel())
    refuse_shapes("the values do not fit the indices", values.shape(), shape);
  Tensor spread = restride(indices.contiguous(), shape, strides);
  Tensor slices = restride(values.contiguous(), shape, contiguous_strides(shape));
  return experimental::put_along_axis_(x, spread, slices, axis, reduce, include_self);
}

}  // namespace detail

namespace experimental {

OPSDK_PD_LAZY Tensor &index_add_(Tensor &x, const Tensor &indices, const Tensor &values,
                                 int axis = 0) {
  return detail::put_slices(x, indices, values, axis, "add");
}

OPSDK_PD_LAZY Tensor index_add(const Tensor &x, const Tensor &indices, const Tensor &values,
                               int axis = 0) {
  Tensor out = assign(x);
  return index_add_(out, indices, values, axis);
}

// Without `overwrite`, a row that is named becomes the sum of its updates.
OPSDK_PD_LAZY Tensor &scatter_(Tensor &x, const Tensor &indices, const Tensor &updates,
                               bool overwrite = true) {
  return detail::put_slices(x, indices, updates, 0, overwrite ? "assign" : "add", false);
}

OPSDK_PD_LAZY Tensor scatter(const Tensor &x, const Tensor &indices, const Tensor &updates,
                             bool overwrite = true) {
  Tensor out = assign(x);
  return scatter_(out, indices, updates, overwrite);
}

OPSDK_PD_LAZY Tensor scatter_nd_add(const Tensor &x, const Tensor &indices, const Tensor &updates) {
  Tensor out = assign(x), parts = detail::parts_of(out, indices);
  index_add_(parts, detail::part_numbers(x, indices), updates);
  return out;
}

OPSDK_PD_LAZY Tensor one_hot(const Tensor &x, const Scalar &classes) {
  detail::Shape shape = x.shape();
  shape.push_back(classes.to<int64_t>());
  Tensor out = zeros(shape, DataType::FLOAT32, x.place());
  return put_along_axis_(out, unsqueeze(x, {-1}), detail::like(out, 1), -1);
}

}  // namespace experimental
}  // namespace paddle
