// Sums, products and extremes, running sums, and matrix products.
#pragma once

#include <optional>

#include "arithmetic.h"
#include "views.h"

namespace paddle {
namespace detail {

// Folds `axes`, or all axes. With no identity, each fold starts at its first element.
template <bool TakesComplex, class Function>
Tensor reduce(const char *name, const Tensor &x, const IntArray &axes, bool keepdim,
              DataType accumulator, std::optional<int> identity, Function function) {
  Shape shape = axes.size() ? x.shape() : Shape(x.view().shape.size(), 1);
  for (int64_t axis : axes.GetData()) shape[checked_axis(axis, shape.size())] = 1;
  Tensor total = compute<TakesComplex>(name, accumulator, [&](auto zero) {
    using T = decltype(zero);
    Tensor values = as_dtype(x, dtype_of<T>),
           out = experimental::full(shape, identity.value_or(0), dtype_of<T>, x.place());
    if (!identity && out.numel()) {
      require(x.numel(), name, " needs at least one element");
      copy_elements(out, restride(values, shape, strides_of(values.view())));
    }
    for_each_row({values, out}, [&](Row row) {
      for (int64_t i = 0; i < row.count; ++i)
        row.at<T>(1, i) = function(row.at<T>(1, i), row.at<T>(0, i));
    });
    return out;
  });
  return keepdim ? total : experimental::squeeze(total, axes);
}

OPSDK_PD_LAZY Tensor wide_sum(const Tensor &x, const IntArray &axes, bool keepdim) {
  DataType wide = is_integral(x.dtype()) ? DataType::INT64 : promote(x.dtype(), DataType::FLOAT64);
  return reduce<true>("sum", x, axes, keepdim, wide, 0, std::plus<>());
}

// The running fold along an axis. An exclusive one leaves each element out of its own result.
template <class Function>
Tensor scan(const char *name, const Tensor &x, int along, bool exclusive, bool reverse,
            int identity, Function function) {
  if (x.view().shape.empty())
    return exclusive ? experimental::full_like(x, identity) : experimental::assign(x);
  size_t axis = checked_axis(along, x.view().shape.size());
  int64_t size = x.view().shape[axis];
  Tensor totals = compute<true>(name, x.dtype(), [&](auto zero) {
    using T = decltype(zero);
    Tensor out = experimental::cast(x, dtype_of<T>);
    if (!out.numel()) return out;
    int64_t step = strides_of(out.view())[axis] * (reverse ? -1 : 1);
    Tensor starts = reverse ? narrow(out, axis, size - 1, size) : narrow(out, axis, 0, 1);
    for_each_row({starts}, [&](const Row &row) {
      for (int64_t i = 0; i < row.count; ++i) {
        T total = T(identity), *lane = &row.at<T>(0, i);
        for (int64_t k = 0; k < size; ++k) {
          T before = std::exchange(total, function(total, lane[k * step]));
          lane[k * step] = exclusive ? before : total;
        }
      }
    });
    return out;
  });
  return as_dtype(totals, x.dtype());
}

// A stack of matrices, transposed if asked.
OPSDK_PD_LAZY Tensor matrices(const Tensor &x, bool transposed) {
  Shape shape = x.shape(), strides = strides_of(x.view());
  if (transposed) {
    std::swap(shape.end()[-1], shape.end()[-2]);
    std::swap(strides.end()[-1], strides.end()[-2]);
  }
  return restride(x, shape, strides).contiguous();
}

// The first element of each matrix in a stack.
OPSDK_PD_LAZY Tensor corners(const Tensor &x) {
  Shape shape = x.shape(), strides = strides_of(x.view());
  shape.end()[-1] = shape.end()[-2] = 1;
  return restride(x, shape, strides);
}

template <class T>
void accumulate_product(T *__restrict out, const T *a, const T *b, int64_t rows, int64_t depth,
                        int64_t columns) {
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t j = 0; j < columns; ++j)
        out[i * columns + j] += a[i * depth + k] * b[k * columns + j];
}

}  // namespace detail

namespace experimental {

OPSDK_PD_LAZY Tensor sum(const Tensor &x, const IntArray &axes = {}, DataType dtype = {},
                         bool keepdim = false) {
  if (dtype != DataType::UNDEFINED)
    return detail::as_dtype(detail::wide_sum(detail::as_dtype(x, dtype), axes, keepdim), dtype);
  bool widens = x.dtype() == DataType::BOOL || x.dtype() == DataType::INT32;
  return detail::as_dtype(detail::wide_sum(x, axes, keepdim), widens ? DataType::INT64 : x.dtype());
}

OPSDK_PD_LAZY Tensor mean(const Tensor &x, const IntArray &axes = {}, bool keepdim = false) {
  Tensor total = detail::wide_sum(x, axes, keepdim);
  int64_t count = total.numel() ? x.numel() / total.numel() : 1;
  return detail::as_dtype(divide(total, detail::like(total, count)), x.dtype());
}

OPSDK_PD_LAZY Tensor max(const Tensor &x, const IntArray &axes = {}, bool keepdim = false) {
  auto pick = [](auto a, auto b) { return detail::larger(a, b); };
  return detail::as_dtype(detail::reduce<false>("max", x, axes, keepdim, x.dtype(), {}, pick),
                          x.dtype());
}

OPSDK_PD_LAZY Tensor min(const Tensor &x, const IntArray &axes = {}, bool keepdim = false) {
  auto pick = [](auto a, auto b) { return detail::smaller(a, b); };
  return detail::as_dtype(detail::reduce<false>("min", x, axes, keepdim, x.dtype(), {}, pick),
                          x.dtype());
}

OPSDK_PD_LAZY Tensor prod(const Tensor &x, const IntArray &axes, bool keepdim, bool all_axes) {
  Tensor total = detail::reduce<true>("prod", x, all_axes ? IntArray() : axes, keepdim, x.dtype(),
                                      1, std::multiplies<>());
  return detail::as_dtype(total, x.dtype());
}

OPSDK_PD_LAZY Tensor any(const Tensor &x, const IntArray &axes = {}, bool keepdim = false) {
  return cast(detail::wide_sum(cast(x, DataType::BOOL), axes, keepdim), DataType::BOOL);
}

OPSDK_PD_LAZY Tensor all(const Tensor &x, const IntArray &axes = {}, bool keepdim = false) {
  return logical_not(any(logical_not(x), axes, keepdim));
}

OPSDK_PD_LAZY Tensor equal_all(const Tensor &x, const Tensor &y) {
  if (x.shape() == y.shape()) return all(equal(x, y));
  return zeros({}, DataType::BOOL, detail::common_place(x, y));
}

OPSDK_PD_LAZY Tensor cumsum(const Tensor &x, const Scalar &axis = -1, bool flatten = false,
                            bool exclusive = false, bool reverse = false) {
  return detail::scan("cumsum", flatten ? reshape(x, {x.numel()}) : x, flatten ? 0 : axis.to<int>(),
                      exclusive, reverse, 0, std::plus<>());
}

OPSDK_PD_LAZY Tensor cumprod(const Tensor &x, int axis, bool exclusive = false,
                             bool reverse = false) {
  return detail::scan("cumprod", x, axis, exclusive, reverse, 1, std::multiplies<>());
}

// As numpy.matmul: a vector is a row on the left and a column on the right, and stacks broadcast.
OPSDK_PD_LAZY Tensor matmul(const Tensor &x, const Tensor &y, bool transpose_x = false,
                            bool transpose_y = false) {
  using namespace detail;
  size_t x_rank = x.view().shape.size(), y_rank = y.view().shape.size();
  require(x_rank && y_rank, "matmul takes no 0-d tensors");
  Tensor a = x_rank == 1 ? matrices(unsqueeze(x, {0}), false) : matrices(x, transpose_x);
  Tensor b = y_rank == 1 ? matrices(unsqueeze(y, {1}), false) : matrices(y, transpose_y);
  const Shape &left = a.view().shape, &right = b.view().shape;
  int64_t rows = left.end()[-2], depth = left.back(), columns = right.back();
  if (depth != right.end()[-2]) refuse_shapes("cannot multiply", x.shape(), y.shape());
  Shape shape = broadcast_shape({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  shape.insert(shape.end(), {rows, columns});

  DataType dtype = promote(x.dtype(), y.dtype());
  Tensor result = compute<true>("matmul", dtype, [&](auto zero) {
    using T = decltype(zero);
    Tensor out = zeros(shape, dtype_of<T>, common_place(x, y));
    if (!out.numel() || !depth) return out;
    Tensor first = corners(as_dtype(a, dtype_of<T>)), second = corners(as_dtype(b, dtype_of<T>));
    for_each_row({corners(out), first, second}, [&](const Row &row) {
      for (int64_t i = 0; i < row.count; ++i)
        accumulate_product(&row.at<T>(0, i), &row.at<T>(1, i), &row.at<T>(2, i), rows, depth,
                           columns);
    });
    return out;
  });
  if (x_rank == 1) squeeze_(result, {-2});
  if (y_rank == 1) squeeze_(result, {-1});
  return as_dtype(result, dtype);
}

OPSDK_PD_LAZY Tensor mv(const Tensor &x, const Tensor &y) { return matmul(x, y); }
OPSDK_PD_LAZY Tensor bmm(const Tensor &x, const Tensor &y) { return matmul(x, y); }
OPSDK_PD_LAZY Tensor dot(const Tensor &x, const Tensor &y) {
  return sum(multiply(x, y), {-1}, x.dtype());
}

OPSDK_PD_LAZY Tensor addmm(const Tensor &input, const Tensor &x, const Tensor &y, float beta = 1,
                           float alpha = 1) {
  return add(scale(input, beta), scale(matmul(x, y), alpha));
}

}  // namespace experimental
}  // namespace paddle
