// paddle::Tensor: a shared handle to a view of some storage. methods.h defines its arithmetic.
#pragma once

#include "dense_tensor.h"
#include "scalar.h"

namespace paddle {

class Tensor {
 public:
  Tensor() = default;
  [[gnu::noinline]] explicit Tensor(detail::View view)
      : impl_(std::make_shared<phi::DenseTensor>(std::move(view))) {}
  explicit Tensor(std::shared_ptr<phi::DenseTensor> impl) : impl_(std::move(impl)) {}

  // A float32 tensor that has no memory until mutable_data.
  explicit Tensor(const Place &place) : Tensor(detail::View{}) {
    view().place = detail::place_or(place, CPUPlace());
  }

  Tensor(const Place &place, const std::vector<int64_t> &shape) : Tensor(place) {
    reshape(shape);
    mutable_data<float>();
  }

  // Out of line, because sources are full of these and each copy would cost time to compile.
  [[gnu::noinline]] Tensor(const Tensor &other) : impl_(other.impl_) {}
  Tensor(Tensor &&) = default;
  [[gnu::noinline]] Tensor &operator=(Tensor other) {
    impl_.swap(other.impl_);
    return *this;
  }
  [[gnu::noinline]] ~Tensor() {}

  bool defined() const { return impl_ != nullptr; }
  bool has_allocation() const { return impl_ && impl_->initialized(); }
  bool initialized() const { return has_allocation(); }
  bool is_initialized() const { return has_allocation(); }
  void reset() { impl_.reset(); }
  const std::shared_ptr<phi::TensorBase> &impl() const { return impl_; }
  void set_impl(std::shared_ptr<phi::TensorBase> impl) { impl_ = std::move(impl); }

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

  Place place() const { return defined() ? view().place : CPUPlace(); }
  bool is_cpu() const { return is_cpu_place(place()); }
  bool is_gpu() const { return is_gpu_place(place()); }
  bool is_gpu_pinned() const { return place().GetType() == AllocationType::GPUPINNED; }
  bool is_xpu() const { return false; }
  bool is_custom_device() const { return false; }
#ifdef OPSDK_PD_GPU
  cudaStream_t stream() const { return detail::CallScope::stream<cudaStream_t>(); }
#endif

  // Only sets the dimensions, for every copy of this handle.
  [[gnu::noinline]] void reshape(const std::vector<int64_t> &shape) {
    if (!impl_) *this = Tensor(detail::View{});
    if (!is_contiguous()) std::swap(view(), contiguous().view());
    view().numel = detail::product(shape);
    view().shape = shape;
  }

  template <class T>
  T *mutable_data(const Place &place = {}) {
    return static_cast<T *>(view().allocate(detail::dtype_of<T>, place));
  }

  template <class T>
  T *data() {
    return view().data<T>();
  }
  template <class T>
  const T *data() const {
    return view().data<T>();
  }
  void *data() { return data<void>(); }
  const void *data() const { return data<void>(); }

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
  OPSDK_PD_LAZY Tensor elementwise_pow(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor equal(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor not_equal(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor less_than(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor less_equal(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor greater_than(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor greater_equal(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor bitwise_and(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor bitwise_or(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor bitwise_xor(const Tensor &y) const;
  OPSDK_PD_LAZY Tensor bitwise_not() const;
  OPSDK_PD_LAZY Tensor assign() const;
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
  OPSDK_PD_LAZY Tensor roll(const IntArray &shifts = {}, const IntArray &axes = {}) const;
  OPSDK_PD_LAZY Tensor gather_nd(const Tensor &indices) const;
  OPSDK_PD_LAZY Tensor scatter(const Tensor &indices, const Tensor &updates,
                               bool overwrite = true) const;
  OPSDK_PD_LAZY Tensor scatter_nd_add(const Tensor &indices, const Tensor &updates) const;

  // For the rest of this header. Paddle has no such member.
  detail::View &view() const {
    detail::require(defined(), "the kernel used a Tensor that is not defined");
    return impl_->view;
  }

 private:
  std::shared_ptr<phi::DenseTensor> impl_;
};

}  // namespace paddle
