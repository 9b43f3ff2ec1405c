// paddle::Tensor: a shared handle to a view of some storage. methods.h defines its arithmetic.
#pragma once

#include "place.h"
#include "scalar.h"
#include "storage.h"

// In place of `inline`: it makes a template, which is compiled only if a source calls it.
#define OPSDK_PD_LAZY template <class = void>

namespace paddle {

enum class DataLayout { NHWC, NCHW };

class Tensor;

namespace detail {

struct View {
  DataType dtype = DataType::FLOAT32;
  Shape shape;
  int64_t numel = 1;
  std::shared_ptr<Storage> storage;
  int64_t offset = 0;  // In bytes.
  Shape strides;       // In elements. Empty if the view is contiguous.
  // Comes with the strides, so that a source that makes no such view need not compile it.
  void (*strided_copy)(const Tensor &target, const Tensor &source) = nullptr;

  bool fits() const {
    if (!storage || numel < 0) return false;
    return !strides.empty() || !numel ||
           numel <= (storage->size() - offset) / int64_t(SizeOf(dtype));
  }
};

}  // namespace detail

class Tensor {
 public:
  Tensor() = default;
  [[gnu::noinline]] explicit Tensor(detail::View view)
      : view_(std::make_shared<detail::View>(std::move(view))) {}

  // A float32 tensor that has no memory until mutable_data.
  explicit Tensor(const Place &place) : Tensor(detail::View{}) { detail::require_cpu(place); }

  Tensor(const Place &place, const std::vector<int64_t> &shape) : Tensor(place) {
    reshape(shape);
    mutable_data<float>();
  }

  // Out of line, because sources are full of these and each copy would cost time to compile.
  [[gnu::noinline]] Tensor(const Tensor &other) : view_(other.view_) {}
  Tensor(Tensor &&) = default;
  [[gnu::noinline]] Tensor &operator=(Tensor other) {
    view_.swap(other.view_);
    return *this;
  }
  [[gnu::noinline]] ~Tensor() {}

  bool defined() const { return view_ != nullptr; }
  bool has_allocation() const { return view_ && view_->storage; }
  bool initialized() const { return has_allocation(); }
  bool is_initialized() const { return has_allocation(); }
  void reset() { view_.reset(); }

  [[gnu::noinline]] std::vector<int64_t> shape() const { return view().shape; }
  DDim dims() const { return shape(); }
  DDim strides() const {
    return is_contiguous() ? detail::contiguous_strides(view().shape) : view().strides;
  }
  int64_t numel() const { return view().numel; }
  int64_t size() const { return numel(); }
  DataType dtype() const { return view().dtype; }
  DataType type() const { return dtype(); }
  DataLayout layout() const { return DataLayout::NCHW; }
  bool is_contiguous() const { return view().strides.empty(); }
  bool is_dense_tensor() const { return defined(); }

  Place place() const { return CPUPlace(); }
  bool is_cpu() const { return true; }
  bool is_gpu() const { return false; }
  bool is_gpu_pinned() const { return false; }
  bool is_xpu() const { return false; }
  bool is_custom_device() const { return false; }

  // Only sets the dimensions, for every copy of this handle.
  [[gnu::noinline]] void reshape(const std::vector<int64_t> &shape) {
    if (!view_) *this = Tensor(detail::View{});
    if (!is_contiguous()) std::swap(*view_, contiguous().view());
    view_->numel = detail::product(shape);
    view_->shape = shape;
  }

  template <class T>
  T *mutable_data(const Place &place = {}) {
    detail::require_cpu(place);
    return static_cast<T *>(allocate_as(detail::dtype_of<T>));
  }

  template <class T>
  T *data() {
    return static_cast<T *>(address_as<T>());
  }
  template <class T>
  const T *data() const {
    return static_cast<const T *>(address_as<T>());
  }
  void *data() { return address(dtype()); }
  const void *data() const { return address(dtype()); }

  Tensor contiguous() const;
  OPSDK_PD_LAZY Tensor slice(int64_t begin, int64_t end) const;
  Tensor cast(DataType dtype) const;
  Tensor copy_to(const Place &place, bool blocking) const;
  template <class T>
  Tensor copy_to(const Place &place) const {
    return copy_to(place, true);
  }
  void copy_(const Tensor &source, const Place &place, bool blocking);

  OPSDK_PD_LAZY Tensor add(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor add(const Scalar &y) const;
  OPSDK_PD_LAZY Tensor subtract(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor subtract(const Scalar &y) const;
  OPSDK_PD_LAZY Tensor multiply(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor multiply(const Scalar &y) const;
  OPSDK_PD_LAZY Tensor divide(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor divide(const Scalar &y) const;
  OPSDK_PD_LAZY Tensor pow(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor pow(const Scalar &y) const;
  OPSDK_PD_LAZY Tensor maximum(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor minimum(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor abs() const;
  OPSDK_PD_LAZY Tensor exp() const;
  OPSDK_PD_LAZY Tensor log() const;
  OPSDK_PD_LAZY Tensor floor() const;
  OPSDK_PD_LAZY Tensor scale(const Scalar &scale = 1, const Scalar &bias = 0,
                             bool bias_after_scale = true) const;
  OPSDK_PD_LAZY Tensor matmul(const Tensor &y, bool transpose_x = false,
                              bool transpose_y = false) const;
  OPSDK_PD_LAZY Tensor sum(const IntArray &axes = {}, DataType dtype = {},
                           bool keepdim = false) const;
  OPSDK_PD_LAZY Tensor max(const IntArray &axes = {}, bool keepdim = false) const;
  OPSDK_PD_LAZY Tensor expand(const IntArray &shape) const;
  OPSDK_PD_LAZY Tensor tile(const IntArray &repeats) const;

  // For the rest of this header. Paddle has no such member.
  detail::View &view() const {
    detail::require(defined(), "the kernel used a Tensor that is not defined");
    return *view_;
  }

 private:
  template <class T>
  void *address_as() const {
    if constexpr (std::is_void_v<T>) {
      return address(dtype());
    } else {
      return address(detail::dtype_of<T>);
    }
  }

  [[gnu::noinline]] void *address(DataType wanted) const {
    const detail::View &self = view();
    if (self.dtype != wanted)
      detail::fail(OPSDK_INVALID_TYPE, "the kernel asked for ", wanted, " data from a tensor of ",
                   self.dtype);
    detail::require(self.fits(), "the kernel asked for the data of a tensor with too little ",
                    "memory for its shape; call mutable_data after reshape");
    return self.storage->data() + self.offset;
  }

  // Memory that is large enough keeps its contents, even under another dtype.
  [[gnu::noinline]] void *allocate_as(DataType wanted) {
    detail::View &self = view();
    if (self.dtype != wanted) {
      if (!self.strides.empty()) self.storage.reset();
      self.dtype = wanted;
    }
    if (!self.fits()) {
      self.storage = detail::CallScope::allocate(wanted, self.shape);
      self.offset = 0;
      self.strides.clear();
    }
    return self.storage->data() + self.offset;
  }

  std::shared_ptr<detail::View> view_;
};

}  // namespace paddle
