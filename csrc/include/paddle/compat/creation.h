// New tensors: empty, filled, copied or converted.
#pragma once

#include <functional>

#include "walk.h"

namespace paddle {
namespace experimental {

[[gnu::noinline]] inline Tensor empty(const IntArray &shape, DataType dtype = DataType::FLOAT32,
                                      const Place &place = {}) {
  detail::require_cpu(place);
  const detail::Shape &sizes = shape.GetData();
  auto storage = detail::CallScope::allocate(dtype, sizes);
  return Tensor(detail::View{dtype, sizes, detail::product(sizes), std::move(storage), 0, {}});
}

[[gnu::noinline]] inline Tensor empty_like(const Tensor &x, DataType dtype = {},
                                           const Place &place = {}) {
  return empty(x.shape(), dtype == DataType::UNDEFINED ? x.dtype() : dtype, place);
}

[[gnu::noinline]] inline Tensor &fill_(Tensor &x, const Scalar &value = 0) {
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

// A tensor over the source's own memory. `deleter` is called when the last view of it has gone.
OPSDK_PD_LAZY Tensor from_blob(void *data, const IntArray &shape, DataType dtype, DataLayout = {},
                               const Place &place = {}, std::function<void(void *)> deleter = {}) {
  detail::require_cpu(place);
  const detail::Shape &sizes = shape.GetData();
  opsdk_tensor blob{data,         0,       0, int32_t(sizes.size()), detail::facts(dtype).abi,
                    sizes.data(), nullptr, 0};
  std::shared_ptr<detail::Storage> storage(new detail::Storage(blob), [=](detail::Storage *last) {
    if (deleter) deleter(data);
    delete last;
  });
  return Tensor(detail::View{dtype, sizes, detail::product(sizes), std::move(storage), 0, {}});
}

// A contiguous copy.
[[gnu::noinline]] inline Tensor assign(const Tensor &x) {
  Tensor out = empty_like(x);
  if (!x.is_contiguous()) {
    x.view().strided_copy(out, x);
  } else if (x.numel()) {
    std::memcpy(out.data(), x.data(), x.numel() * SizeOf(x.dtype()));
  }
  return out;
}

inline Tensor copy_to(const Tensor &x, const Place &place, bool /*blocking*/) {
  detail::require_cpu(place);
  return assign(x);
}

[[gnu::noinline]] inline Tensor cast(const Tensor &x, DataType dtype) {
  DataType from = x.dtype();
  if (from == dtype) return assign(x);
  Tensor out = empty(x.shape(), dtype);
  detail::for_each_row({out, x}, [=](const detail::Row &row) {
    for (int64_t i = 0; i < row.count; ++i)
      detail::store(dtype, row(0, i), detail::load(from, row(1, i)));
  });
  return out;
}

}  // namespace experimental

namespace detail {

// Copies only if the dtype differs.
inline Tensor as_dtype(const Tensor &x, DataType dtype) {
  return x.dtype() == dtype ? x : experimental::cast(x, dtype);
}

}  // namespace detail

inline Tensor Tensor::contiguous() const {
  return is_contiguous() ? *this : experimental::assign(*this);
}

}  // namespace paddle
