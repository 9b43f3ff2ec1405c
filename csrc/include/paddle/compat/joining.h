// Joining, splitting, repeating and rearranging tensors. Every result is a copy.
#pragma once

#include "views.h"

namespace paddle::experimental {

OPSDK_PD_LAZY Tensor concat(const std::vector<Tensor> &parts, const Scalar &along = 0) {
  detail::require(!parts.empty(), "concat needs at least one tensor");
  detail::Shape shape = parts[0].shape();
  size_t axis = detail::checked_axis(along.to<int64_t>(), shape.size());
  shape[axis] = 0;
  for (const Tensor &part : parts) {
    detail::Shape own = part.shape();
    int64_t size = axis < own.size() ? std::exchange(own[axis], shape[axis]) : 0;
    if (own != shape) detail::refuse_shapes("cannot concat", parts[0].shape(), part.shape());
    shape[axis] += size;
  }
  Tensor out = empty(shape, parts[0].dtype(), parts[0].place());
  int64_t begin = 0;
  for (const Tensor &part : parts) {
    int64_t end = begin + part.view().shape[axis];
    detail::copy_elements(detail::narrow(out, axis, begin, end),
                          detail::as_dtype(part, out.dtype()));
    begin = end;
  }
  return out;
}

OPSDK_PD_LAZY Tensor stack(std::vector<Tensor> parts, int axis = 0) {
  for (Tensor &part : parts) part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

// `sections` holds each part's size, of which one may be -1 for the rest.
OPSDK_PD_LAZY std::vector<Tensor> split(const Tensor &x, const IntArray &sections,
                                        const Scalar &along) {
  size_t axis = detail::checked_axis(along.to<int64_t>(), x.view().shape.size());
  int64_t rest = x.view().shape[axis], begin = 0;
  for (int64_t size : sections.GetData()) rest -= std::max<int64_t>(size, 0);
  std::vector<Tensor> parts;
  for (int64_t size : sections.GetData()) {
    int64_t end = begin + (size == -1 ? rest : size);
    parts.push_back(assign(detail::narrow(x, axis, std::exchange(begin, end), end)));
  }
  detail::require(begin == x.view().shape[axis], "split's sections must add up to the axis's size");
  return parts;
}

OPSDK_PD_LAZY std::vector<Tensor> split_with_num(const Tensor &x, int count, const Scalar &along) {
  int64_t size = x.dims()[along.to<int>()];
  detail::require(count > 0 && size % count == 0, "cannot split ", size, " into ", count, " parts");
  return split(x, detail::Shape(count, size / count), along);
}

OPSDK_PD_LAZY std::vector<Tensor> unbind(const Tensor &x, int axis = 0) {
  std::vector<Tensor> parts = split(x, detail::Shape(x.dims()[axis], 1), axis);
  for (Tensor &part : parts) squeeze_(part, {axis});
  return parts;
}

OPSDK_PD_LAZY std::vector<Tensor> unstack(const Tensor &x, int axis = 0, int /*count*/ = 0) {
  return unbind(x, axis);
}

OPSDK_PD_LAZY Tensor flip(const Tensor &x, const IntArray &axes) {
  detail::Shape shape = x.shape(), strides = detail::strides_of(x.view());
  int64_t offset = 0;
  for (int64_t each : axes.GetData()) {
    size_t axis = detail::checked_axis(each, shape.size());
    offset += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return assign(detail::restride(x, shape, strides, offset));
}

// With no axes, it rolls the elements in row-major order.
OPSDK_PD_LAZY Tensor roll(const Tensor &x, const IntArray &shifts = {}, const IntArray &axes = {}) {
  if (!x.numel()) return assign(x);
  if (!axes.size()) return reshape(roll(reshape(x, {-1}), shifts, {0}), x.shape());
  detail::require(shifts.size() == axes.size(), "roll needs a shift for each axis");
  Tensor out = x;
  for (size_t k = 0; k < axes.size(); ++k) {
    size_t axis = detail::checked_axis(axes[k], x.view().shape.size());
    int64_t size = x.view().shape[axis], cut = (size - shifts[k] % size) % size;
    out = concat({detail::narrow(out, axis, cut, size), detail::narrow(out, axis, 0, cut)}, axis);
  }
  return out;
}

// In `shape`, -1 keeps x's size.
OPSDK_PD_LAZY Tensor expand(const Tensor &x, const IntArray &shape) {
  detail::Shape sizes = shape.GetData(), old = x.shape();
  for (size_t k = 1; k <= std::min(sizes.size(), old.size()); ++k)
    if (sizes[sizes.size() - k] == -1) sizes[sizes.size() - k] = old[old.size() - k];
  Tensor out = empty(sizes, x.dtype(), x.place());
  detail::copy_elements(out, x);
  return out;
}

OPSDK_PD_LAZY Tensor tile(const Tensor &x, const IntArray &repeats) {
  detail::Shape old = x.shape(), times = repeats.GetData(), from, to, shape;
  size_t rank = std::max(old.size(), times.size());
  old.insert(old.begin(), rank - old.size(), 1);
  times.insert(times.begin(), rank - times.size(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    from.insert(from.end(), {1, old[axis]});
    to.insert(to.end(), {times[axis], old[axis]});
    shape.push_back(detail::product({times[axis], old[axis]}));
  }
  Tensor out = empty(shape, x.dtype(), x.place());
  detail::copy_elements(reshape(out, to), reshape(x, from));
  return out;
}

OPSDK_PD_LAZY Tensor repeat_interleave(const Tensor &x, int repeats, int along) {
  size_t axis = detail::checked_axis(along, x.view().shape.size());
  detail::Shape times(x.view().shape.size() + 1, 1);
  times[axis + 1] = repeats;
  return flatten(tile(unsqueeze(x, {axis + 1}), times), axis, axis + 1);
}

}  // namespace paddle::experimental
