// Tensors that share another's memory under a different shape.
#pragma once

#include "creation.h"

namespace paddle {
namespace detail {

// A view of x's memory that starts `offset` elements further on.
OPSDK_PD_LAZY [[gnu::noinline]] Tensor restride(const Tensor &x, const Shape &shape, Shape strides,
                                                int64_t offset = 0) {
  static_cast<void>(x.data());  // Refuses a tensor that lacks memory.
  int64_t numel = product(shape), expected = 1;
  bool contiguous = true;
  for (size_t axis = shape.size(); numel && axis--; expected *= shape[axis])
    contiguous &= shape[axis] == 1 || strides[axis] == expected;
  if (contiguous) strides.clear();
  View view(x.dtype(), shape, x.view().storage);
  view.offset = x.view().offset + (numel ? offset * SizeOf(view.dtype) : 0);
  view.strides = std::move(strides);
  view.strided_copy = copy_elements;
  return Tensor(std::move(view));
}

OPSDK_PD_LAZY [[gnu::noinline]] Tensor narrow(const Tensor &x, size_t axis, int64_t begin,
                                              int64_t end) {
  Shape shape = x.shape(), strides = strides_of(x.view());
  if (begin < 0 || end < begin || end > shape[axis])
    fail(OPSDK_OUT_OF_RANGE, "cannot take [", begin, ", ", end, ") of an axis of size ",
         shape[axis]);
  shape[axis] = end - begin;
  return restride(x, shape, strides, begin * strides[axis]);
}

}  // namespace detail

namespace experimental {

// In `shape`, 0 keeps x's size and one -1 takes the rest.
OPSDK_PD_LAZY Tensor reshape(const Tensor &x, const IntArray &shape) {
  detail::Shape sizes = shape.GetData(), old = x.shape();
  for (size_t axis = 0; axis < std::min(sizes.size(), old.size()); ++axis)
    if (!sizes[axis] && x.numel()) sizes[axis] = old[axis];
  auto rest = std::find(sizes.begin(), sizes.end(), -1);
  if (int64_t known = -detail::product(sizes); rest != sizes.end() && known > 0)
    *rest = x.numel() / known;
  bool negative = std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; });
  if (negative || detail::product(sizes) != x.numel())
    detail::refuse_shapes("cannot reshape", old, shape.GetData());
  return detail::restride(x.contiguous(), sizes, detail::contiguous_strides(sizes));
}

OPSDK_PD_LAZY Tensor flatten(const Tensor &x, int start_axis = 1, int stop_axis = 1) {
  detail::Shape shape = x.view().shape.empty() ? detail::Shape{1} : x.shape();
  size_t first = detail::checked_axis(start_axis, shape.size());
  size_t last = detail::checked_axis(stop_axis, shape.size());
  for (; last > first; shape.erase(shape.begin() + last--)) shape[first] *= shape[last];
  return detail::restride(x.contiguous(), shape, detail::contiguous_strides(shape));
}

OPSDK_PD_LAZY Tensor unsqueeze(const Tensor &x, const IntArray &axes = {}) {
  detail::Shape shape = x.shape(), strides = detail::strides_of(x.view());
  for (int64_t each : axes.GetData()) {
    size_t axis = detail::checked_axis(each, shape.size() + 1);
    shape.insert(shape.begin() + axis, 1);
    strides.insert(strides.begin() + axis, 0);
  }
  return detail::restride(x, shape, strides);
}

// Drops those of `axes`, or of all axes, that have size 1.
OPSDK_PD_LAZY Tensor squeeze(const Tensor &x, const IntArray &axes = {}) {
  detail::Shape old = x.shape(), old_strides = detail::strides_of(x.view()), shape, strides;
  detail::Shape named(old.size(), axes.size() == 0);
  for (int64_t axis : axes.GetData()) named[detail::checked_axis(axis, old.size())] = true;
  for (size_t axis = 0; axis < old.size(); ++axis) {
    if (named[axis] && old[axis] == 1) continue;
    shape.push_back(old[axis]);
    strides.push_back(old_strides[axis]);
  }
  return detail::restride(x, shape, strides);
}

OPSDK_PD_LAZY Tensor &reshape_(Tensor &x, const IntArray &shape) {
  x.view() = reshape(x, shape).view();
  return x;
}

OPSDK_PD_LAZY Tensor &unsqueeze_(Tensor &x, const IntArray &axes = {}) {
  x.view() = unsqueeze(x, axes).view();
  return x;
}

OPSDK_PD_LAZY Tensor &squeeze_(Tensor &x, const IntArray &axes = {}) {
  x.view() = squeeze(x, axes).view();
  return x;
}

OPSDK_PD_LAZY Tensor transpose(const Tensor &x, const IntArray &permutation) {
  detail::Shape old = x.shape(), old_strides = detail::strides_of(x.view()), shape, strides;
  detail::require(permutation.size() == old.size(), "transpose needs each axis once");
  for (int64_t each : permutation.GetData()) {
    size_t axis = detail::checked_axis(each, old.size());
    detail::require(old[axis] >= 0, "transpose needs each axis once");
    shape.push_back(std::exchange(old[axis], -1));
    strides.push_back(old_strides[axis]);
  }
  return detail::restride(x, shape, strides);
}

// Bounds count from the end if they are negative, and are clamped, as in Python.
OPSDK_PD_LAZY Tensor slice(const Tensor &x, const IntArray &axes, const IntArray &starts,
                           const IntArray &ends, const IntArray & /*infer_flags*/ = {},
                           const IntArray &decrease_axes = {}) {
  detail::require(starts.size() == axes.size() && ends.size() == axes.size(),
                  "slice needs a start and an end for each axis");
  Tensor out(x.view());
  for (size_t k = 0; k < axes.size(); ++k) {
    size_t axis = detail::checked_axis(axes[k], x.view().shape.size());
    auto bound = [size = out.view().shape[axis]](int64_t index) {
      return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
    };
    out = detail::narrow(out, axis, bound(starts[k]), std::max(bound(starts[k]), bound(ends[k])));
  }
  return decrease_axes.size() ? squeeze(out, decrease_axes) : out;
}

}  // namespace experimental
}  // namespace paddle
