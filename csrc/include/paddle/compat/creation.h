// New tensors: empty, filled, copied or converted.
#pragma once

#include <cmath>
#include <functional>

#include "walk.h"

namespace paddle {
namespace experimental {

[[gnu::noinline]] inline Tensor empty(const IntArray &shape, DataType dtype = DataType::FLOAT32,
                                      const Place &place = {}) {
  const detail::Shape &sizes = shape.GetData();
  return Tensor(detail::View(dtype, sizes, detail::CallScope::allocate(dtype, sizes, place)));
}

[[gnu::noinline]] inline Tensor empty_like(const Tensor &x, DataType dtype = {},
                                           const Place &place = {}) {
  return empty(x.shape(), dtype == DataType::UNDEFINED ? x.dtype() : dtype,
               detail::place_or(place, x.place()));
}

[[gnu::noinline]] inline Tensor &fill_(Tensor &x, const Scalar &value = 0) {
  detail::AnyPlace unchecked;
  if (!x.is_contiguous()) {
    Tensor element = empty({}, x.dtype());
    x.view().strided_copy(x, fill_(element, value));
  } else if (int64_t filled = SizeOf(x.dtype()), size = x.numel() * filled; size) {
    char *data = static_cast<char *>(x.data());
    detail::store(x.dtype(), data, value);
    // Doubles what is filled, up to a block that stays in the cache.
    for (int64_t block; (block = std::min({filled, size - filled, int64_t(1) << 14}));
         filled += block)
      std::memcpy(data + filled, data, block);
  }
  return x;
}

[[gnu::noinline]] inline Tensor full(const IntArray &shape, const Scalar &value,
                                     DataType dtype = DataType::FLOAT32, const Place &place = {}) {
  Tensor out = empty(shape, dtype, place);
  return fill_(out, value);
}

inline Tensor full_like(const Tensor &x, const Scalar &value, DataType dtype = {},
                        const Place &place = {}) {
  Tensor out = empty_like(x, dtype, place);
  return fill_(out, value);
}

inline Tensor fill(const Tensor &x, const Scalar &value = 0) { return full_like(x, value); }

// It keeps x's memory if that is large enough.
inline Tensor &full_(Tensor &x, const IntArray &shape, const Scalar &value,
                     DataType dtype = DataType::FLOAT32, const Place &place = {}) {
  x.reshape(shape.GetData());
  x.view().allocate(dtype, place);
  return fill_(x, value);
}

inline Tensor zeros(const IntArray &shape, DataType dtype = DataType::FLOAT32,
                    const Place &place = {}) {
  return full(shape, 0, dtype, place);
}

inline Tensor ones(const IntArray &shape, DataType dtype = DataType::FLOAT32,
                   const Place &place = {}) {
  return full(shape, 1, dtype, place);
}

inline Tensor zeros_like(const Tensor &x, DataType dtype = {}, const Place &place = {}) {
  return full_like(x, 0, dtype, place);
}

inline Tensor ones_like(const Tensor &x, DataType dtype = {}, const Place &place = {}) {
  return full_like(x, 1, dtype, place);
}

OPSDK_PD_LAZY Tensor arange(const Scalar &start, const Scalar &end, const Scalar &step,
                            DataType dtype, const Place &place = {}) {
  detail::AnyPlace unchecked;
  double count = std::ceil((end.to<double>() - start.to<double>()) / step.to<double>());
  detail::require(count < 0x1p62 && step.to<double>() != 0, "arange would never reach its end");
  Tensor out = empty({std::max(count, 0.0)}, dtype, place);
  char *data = static_cast<char *>(out.data());
  for (int64_t i = 0; i < count; ++i) {
    Scalar value = start.to<double>() + i * step.to<double>();
    if (detail::is_integral(dtype)) value = start.to<int64_t>() + i * step.to<int64_t>();
    detail::store(dtype, data + i * SizeOf(dtype), value);
  }
  return out;
}

// A tensor over the source's own memory. `deleter` is called when the last view of it has gone.
OPSDK_PD_LAZY Tensor from_blob(void *data, const IntArray &shape, DataType dtype, DataLayout = {},
                               const Place &place = {}, std::function<void(void *)> deleter = {}) {
  int64_t size = detail::product(shape.GetData()) * SizeOf(dtype);
  auto *blob = new detail::Storage(data, size, detail::place_or(place, CPUPlace()));
  std::shared_ptr<detail::Storage> storage(blob, [=](detail::Storage *last) {
    if (deleter) deleter(data);
    delete last;
  });
  return Tensor(detail::View(dtype, shape.GetData(), std::move(storage)));
}

// A contiguous copy.
[[gnu::noinline]] inline Tensor copy_to(const Tensor &x, const Place &place, bool /*blocking*/) {
  detail::AnyPlace unchecked;
  Tensor out = empty_like(x, x.dtype(), place);
  if (!x.is_contiguous()) {
    x.view().strided_copy(out, x);
  } else if (x.numel()) {
    std::memcpy(out.data(), x.data(), x.numel() * SizeOf(x.dtype()));
  }
  return out;
}

inline Tensor assign(const Tensor &x) { return copy_to(x, x.place(), true); }

inline Tensor &assign_out_(const Tensor &x, Tensor &out) {
  out.copy_(x, x.place(), true);
  return out;
}

[[gnu::noinline]] inline Tensor cast(const Tensor &x, DataType dtype) {
  DataType from = x.dtype();
  if (from == dtype) return assign(x);
  Tensor out = empty_like(x, dtype);
  detail::for_each_row({out, x}, [=](const detail::Row &row) {
    for (int64_t i = 0; i < row.count; ++i)
      detail::store(dtype, row(0, i), detail::load(from, row(1, i)));
  });
  return out;
}

}  // namespace experimental

namespace detail {

// A result is on the GPU if either operand is.
inline Place common_place(const Tensor &x, const Tensor &y) { return (y.is_gpu() ? y : x).place(); }

// Copies only if the dtype differs.
inline Tensor as_dtype(const Tensor &x, DataType dtype) {
  return x.dtype() == dtype ? x : experimental::cast(x, dtype);
}

}  // namespace detail

inline Tensor Tensor::contiguous() const {
  return is_contiguous() ? *this : experimental::assign(*this);
}

}  // namespace paddle
