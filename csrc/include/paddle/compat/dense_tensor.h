// phi::DenseTensor, which a paddle::Tensor is a handle to, and the allocators that serve it.
#pragma once

#include "storage.h"

namespace paddle {

enum class DataLayout { NHWC, NCHW };

class Tensor;

namespace detail {

struct View {
  DataType dtype = DataType::FLOAT32;
  Shape shape;
  int64_t numel = 1;
  Place place = CPUPlace();
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;  // In bytes.
  Shape strides;       // In elements. Empty if the view is contiguous.
  // Comes with the strides, so that a source that makes no such view need not compile it.
  void (*strided_copy)(const Tensor &target, const Tensor &source) = nullptr;

  View() = default;
  [[gnu::noinline]] View(DataType dtype, const Shape &shape, std::shared_ptr<Storage> memory)
      : dtype(dtype),
        shape(shape),
        numel(product(shape)),
        place(memory->place()),
        storage(std::move(memory)) {}

  bool fits() const {
    if (!storage || numel < 0) return false;
    return !strides.empty() || !numel ||
           numel <= (storage->size() - offset) / int64_t(SizeOf(dtype));
  }

  template <class T>
  T *data() const {
    if constexpr (std::is_void_v<T>) {
      return address(dtype);
    } else {
      return static_cast<T *>(address(dtype_of<T>));
    }
  }

  [[gnu::noinline]] void *address(DataType wanted) const {
    if (dtype != wanted)
      fail(OPSDK_INVALID_TYPE, "the kernel asked for ", wanted, " data from a tensor of ", dtype);
    require(fits(), "the kernel asked for the data of a tensor with too little memory for its ",
            "shape; call mutable_data after reshape");
    return storage->data() + offset;
  }

  // Memory that is large enough keeps its contents, even under another dtype.
  [[gnu::noinline]] void *allocate(DataType wanted, const Place &where = {}) {
    Place target = place_or(where, place);
    if (target != place || (dtype != wanted && !strides.empty())) storage.reset();
    dtype = wanted;
    place = target;
    if (!fits()) *this = View(dtype, shape, CallScope::allocate(dtype, shape, place));
    return storage->data() + offset;
  }
};

}  // namespace detail
}  // namespace paddle

namespace phi {

using paddle::DataLayout, paddle::DataType, paddle::DDim, paddle::Place;

class Allocation {
 public:
  explicit Allocation(std::shared_ptr<paddle::detail::Storage> storage)
      : storage_(std::move(storage)) {}

  void *ptr() const { return storage_->data(); }
  size_t size() const { return storage_->size(); }
  const Place &place() const { return storage_->place(); }

 private:
  std::shared_ptr<paddle::detail::Storage> storage_;
};

class Allocator {
 public:
  using AllocationPtr = std::unique_ptr<Allocation>;

  explicit Allocator(const Place &place) : place_(place) {}

  const Place &place() const { return place_; }
  OPSDK_PD_LAZY AllocationPtr Allocate(size_t size) const {
    auto storage = paddle::detail::CallScope::allocate(DataType::UINT8, {int64_t(size)}, place_);
    return AllocationPtr(new Allocation(std::move(storage)));
  }

 private:
  Place place_;
};

struct DenseTensorMeta {
  DenseTensorMeta(DataType dtype = {}, DDim dims = {}, DataLayout layout = DataLayout::NCHW)
      : dtype(dtype), dims(std::move(dims)), layout(layout) {}

  DataType dtype;
  DDim dims;
  DataLayout layout;
};

// A copy shares the memory, and has a shape of its own.
class DenseTensor {
 public:
  DenseTensor() = default;
  explicit DenseTensor(paddle::detail::View view) : view(std::move(view)) {}
  explicit DenseTensor(DataType dtype) { view.dtype = dtype; }
  DenseTensor(const Allocator *allocator, const DenseTensorMeta &meta) {
    Resize(meta.dims).AllocateFrom(allocator, meta.dtype);
  }

  DDim dims() const { return view.shape; }
  int64_t numel() const { return view.numel; }
  DataType dtype() const { return view.dtype; }
  DataType type() const { return view.dtype; }
  DataLayout layout() const { return DataLayout::NCHW; }
  DenseTensorMeta meta() const { return {dtype(), dims()}; }
  const Place &place() const { return view.place; }
  bool initialized() const { return view.storage != nullptr; }
  bool IsInitialized() const { return initialized(); }

  template <class T = void>
  T *data() {
    return view.data<T>();
  }
  template <class T = void>
  const T *data() const {
    return view.data<T>();
  }

  DenseTensor &Resize(const DDim &dims) {
    paddle::detail::require(view.strides.empty(), "Resize needs a contiguous tensor");
    view.shape = common::vectorize(dims);
    view.numel = paddle::detail::product(view.shape);
    return *this;
  }
  DenseTensor &ShareDataWith(const DenseTensor &other) { return *this = other; }
  void set_meta(const DenseTensorMeta &meta) { Resize(meta.dims).set_type(meta.dtype); }
  void set_type(DataType dtype) { view.dtype = dtype; }

  void *AllocateFrom(const Allocator *allocator, DataType dtype, size_t size = 0) {
    if (size <= numel() * paddle::SizeOf(dtype)) return view.allocate(dtype, allocator->place());
    auto roomy =
        paddle::detail::CallScope::allocate(DataType::UINT8, {int64_t(size)}, allocator->place());
    view = {dtype, view.shape, std::move(roomy)};
    return data();
  }
  template <class T>
  T *mutable_data(const Place &place) {
    return static_cast<T *>(view.allocate(paddle::detail::dtype_of<T>, place));
  }
  template <class T>
  T *mutable_data(const DDim &dims, const Place &place) {
    return Resize(dims).mutable_data<T>(place);
  }

  paddle::detail::View view;  // For the rest of this header. Paddle has no such member.
};

using TensorBase = DenseTensor;  // There is no other kind of tensor.

}  // namespace phi
