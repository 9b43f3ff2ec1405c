// Device contexts, through which a source reaches a place's allocator and its stream.
#pragma once

#include "dense_tensor.h"

namespace phi {

class DeviceContext {
 public:
  explicit DeviceContext(const Place &place) : allocator_(place) {}
  virtual ~DeviceContext() = default;

  const Place &GetPlace() const { return allocator_.place(); }
  const Allocator &GetAllocator() const { return allocator_; }
  void Wait() const {}  // A launch has ended when it returns.

  void *Alloc(DenseTensor *tensor, DataType dtype, size_t size = 0) const {
    return tensor->AllocateFrom(&allocator_, dtype, size);
  }
  template <class T>
  T *Alloc(DenseTensor *tensor, size_t size = 0) const {
    return static_cast<T *>(Alloc(tensor, paddle::detail::dtype_of<T>, size));
  }
  template <class T>
  T *HostAlloc(DenseTensor *tensor) const {
    return tensor->mutable_data<T>(paddle::CPUPlace());
  }

 private:
  Allocator allocator_;
};

struct CPUContext : DeviceContext {
  using DeviceContext::DeviceContext;
};

struct GPUContext : DeviceContext {
  using DeviceContext::DeviceContext;

#ifdef OPSDK_PD_GPU
  cudaStream_t stream() const { return paddle::detail::CallScope::stream<cudaStream_t>(); }
  int GetSMCount() const { return attribute(cudaDevAttrMultiProcessorCount); }
  int GetMaxThreadsPerBlock() const { return attribute(cudaDevAttrMaxThreadsPerBlock); }
  int GetMaxPhysicalThreadCount() const {
    return GetSMCount() * attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  }
  int GetComputeCapability() const {
    return 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
           attribute(cudaDevAttrComputeCapabilityMinor);
  }

 private:
  static int attribute(cudaDeviceAttr which) {
    int value;
    PADDLE_ENFORCE_GPU_SUCCESS(cudaDeviceGetAttribute(&value, which, 0));
    return value;
  }
#endif
};

class DeviceContextPool {
  using AllocationType = paddle::AllocationType;

 public:
  static DeviceContextPool &Instance() {
    static DeviceContextPool pool;
    return pool;
  }

  DeviceContext *GetMutable(const Place &place) {
    if (place == paddle::PlaceType::kGPU) return &gpu_;
    return place.GetType() == AllocationType::GPUPINNED ? &pinned_ : &cpu_;
  }
  DeviceContext *Get(const Place &place) { return GetMutable(place); }
  template <AllocationType Type>
  auto *Get(const Place &place) {
    using Context = std::conditional_t<Type == AllocationType::GPU, GPUContext, CPUContext>;
    return &dynamic_cast<Context &>(*Get(place));
  }

 private:
  CPUContext cpu_{paddle::CPUPlace()}, pinned_{paddle::GPUPinnedPlace()};
  GPUContext gpu_{paddle::GPUPlace()};
};

#ifdef OPSDK_PD_GPU
struct CUDAStream {
  cudaStream_t raw_stream() const { return paddle::detail::CallScope::stream<cudaStream_t>(); }
  void Synchronize() const {}
};
#endif

namespace memory_utils {
OPSDK_PD_LAZY Allocator::AllocationPtr Alloc(const Place &place, size_t size) {
  return Allocator(place).Allocate(size);
}
}  // namespace memory_utils

}  // namespace phi

namespace paddle {

namespace experimental {
using phi::DeviceContextPool;
}

inline phi::Allocator *GetAllocator(const Place &place) {
  const phi::Allocator &allocator = phi::DeviceContextPool::Instance().Get(place)->GetAllocator();
  return const_cast<phi::Allocator *>(&allocator);
}

#ifdef OPSDK_PD_GPU
inline phi::CUDAStream *GetCurrentCUDAStream(const Place &) {
  static phi::CUDAStream current;
  return &current;
}
#endif

}  // namespace paddle
