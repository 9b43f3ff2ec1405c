// What differs in the build that serves the device gpu, for which opsdk.load defines OPSDK_PD_GPU.
#pragma once

#include <cstdlib>
#include <memory>

#include "place.h"

#ifdef __CUDACC__
#define HOSTDEVICE __host__ __device__
#define DEVICE __device__
#define HOST __host__
#elif !defined(HOSTDEVICE)
#define HOSTDEVICE
#endif

#ifdef OPSDK_PD_GPU
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <opsdk/cuda/as_device.h>
#include <opsdk/cuda/no_device.h>

using gpuStream_t = cudaStream_t;
using gpuEvent_t = cudaEvent_t;
using gpuError_t = cudaError_t;

namespace phi {
using ::gpuError_t, ::gpuEvent_t, ::gpuStream_t;
}

#define PADDLE_ENFORCE_GPU_SUCCESS(...)                                                \
  do {                                                                                 \
    if (cudaError_t opsdk_status_ = (__VA_ARGS__); opsdk_status_ != cudaSuccess)       \
      ::paddle::detail::Thrower{OPSDK_EXTERNAL, OPSDK_PD_HERE, ""}(                    \
          "CUDA error ", int(opsdk_status_), ": ", cudaGetErrorString(opsdk_status_)); \
  } while (0)
#define PADDLE_ENFORCE_CUDA_SUCCESS PADDLE_ENFORCE_GPU_SUCCESS
#endif

namespace paddle::detail {

#ifdef OPSDK_PD_GPU
// The header's loops stand for Paddle's own kernels, so they may touch the memory of any place.
using AnyPlace = opsdk::cuda::AsDevice;
#else
struct [[maybe_unused]] AnyPlace {};
#endif

using OwnMemory = std::unique_ptr<void, void (*)(void *)>;

// Memory that belongs to no call. It is null if there is none left.
inline OwnMemory own_memory([[maybe_unused]] const Place &place, size_t size) {
#ifdef OPSDK_PD_GPU
  void *data = nullptr;
  if (place == PlaceType::kGPU) {
    cudaMalloc(&data, size + !size);
    return {data, [](void *data) { cudaFree(data); }};
  }
  if (place.GetType() == AllocationType::GPUPINNED) {
    cudaMallocHost(&data, size + !size);
    return {data, [](void *data) { cudaFreeHost(data); }};
  }
#endif
  return {std::malloc(size + !size), std::free};
}

// Whether this build can have memory there, given that the call allows it.
inline bool is_reachable(const Place &place) {
#ifdef OPSDK_PD_GPU
  if (place == PlaceType::kGPU) return true;
#endif
  return place == PlaceType::kCPU || place.GetType() == AllocationType::GPUPINNED;
}

}  // namespace paddle::detail
