// Joining, splitting and repeating tensors. Every result is a copy.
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
  Tensor out = empty(shape, parts[0].dtype());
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

// In `shape`, -1 keeps x's size.
OPSDK_PD_LAZY Tensor expand(const Tensor &x, const IntArray &shape) {
  detail::Shape sizes = shape.GetData(), old = x.shape();
  for (size_t k = 1; k <= std::min(sizes.size(), old.size()); ++k)
    if (sizes[sizes.size() - k] == -1) sizes[sizes.size() - k] = old[old.size() - k];
  Tensor out = empty(sizes, x.dtype());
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
  Tensor out = empty(shape, x.dtype());
  detail::copy_elements(reshape(out, to), reshape(x, from));
  return out;
}

}  // namespace paddle::experimental
