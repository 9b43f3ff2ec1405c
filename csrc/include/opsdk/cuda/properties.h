// What the device says of itself: compute capability 8.0, with few multiprocessors.
#pragma once

#include "errors.h"

struct cudaDeviceProp {
  char name[256] = "opsdk simulated GPU";
  int major = 8, minor = 0;
  int multiProcessorCount = 8;
  int warpSize = OPSDK_CUDA_WARP;
  int maxThreadsPerBlock = OPSDK_CUDA_MOST_THREADS;
  int maxThreadsPerMultiProcessor = 2048;
  int maxBlocksPerMultiProcessor = 32;
  int maxThreadsDim[3] = {1024, 1024, 64};
  int maxGridSize[3] = {2147483647, 65535, 65535};
  int regsPerBlock = 65536, regsPerMultiprocessor = 65536;
  int l2CacheSize = 40 << 20;
  int clockRate = 1000000;
  int unifiedAddressing = 1, cooperativeLaunch = 0;
  size_t totalGlobalMem = size_t(8) << 30, totalConstMem = 64 << 10;
  size_t sharedMemPerBlock = OPSDK_CUDA_USUAL_SHARED;
  size_t sharedMemPerBlockOptin = OPSDK_CUDA_MOST_SHARED;
  size_t sharedMemPerMultiprocessor = 164 << 10;
};

#define OPSDK_CUDA_ATTRIBUTES(X)                                      \
  X(MaxThreadsPerBlock, 1, maxThreadsPerBlock)                        \
  X(MaxBlockDimX, 2, maxThreadsDim[0])                                \
  X(MaxBlockDimY, 3, maxThreadsDim[1])                                \
  X(MaxBlockDimZ, 4, maxThreadsDim[2])                                \
  X(MaxGridDimX, 5, maxGridSize[0])                                   \
  X(MaxGridDimY, 6, maxGridSize[1])                                   \
  X(MaxGridDimZ, 7, maxGridSize[2])                                   \
  X(MaxSharedMemoryPerBlock, 8, sharedMemPerBlock)                    \
  X(TotalConstantMemory, 9, totalConstMem)                            \
  X(WarpSize, 10, warpSize)                                           \
  X(MaxRegistersPerBlock, 12, regsPerBlock)                           \
  X(ClockRate, 13, clockRate)                                         \
  X(MultiProcessorCount, 16, multiProcessorCount)                     \
  X(L2CacheSize, 38, l2CacheSize)                                     \
  X(MaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor)     \
  X(ComputeCapabilityMajor, 75, major)                                \
  X(ComputeCapabilityMinor, 76, minor)                                \
  X(MaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor) \
  X(CooperativeLaunch, 95, cooperativeLaunch)                         \
  X(MaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin)         \
  X(MaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor)

#define OPSDK_CODE(name, code, field) cudaDevAttr##name = code,
enum cudaDeviceAttr { OPSDK_CUDA_ATTRIBUTES(OPSDK_CODE) };
#undef OPSDK_CODE

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout = 9
};
enum cudaSharedCarveout {
  cudaSharedmemCarveoutDefault = -1,
  cudaSharedmemCarveoutMaxL1 = 0,
  cudaSharedmemCarveoutMaxShared = 100
};
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};

struct cudaFuncAttributes {
  size_t sharedSizeBytes = 0, constSizeBytes = 0, localSizeBytes = 0;
  int maxThreadsPerBlock = OPSDK_CUDA_MOST_THREADS;
  int maxDynamicSharedSizeBytes = OPSDK_CUDA_USUAL_SHARED;
  int numRegs = 32, ptxVersion = 80, binaryVersion = 80;
};

namespace opsdk::cuda {

template <class T, class Value>
cudaError_t answer(T *result, Value value) {
  if (!result) return cudaErrorInvalidValue;
  *result = T(value);
  return cudaSuccess;
}

}  // namespace opsdk::cuda

// Host code sees only the device that it was called for.
inline cudaError_t cudaGetDeviceCount(int *count) { return opsdk::cuda::answer(count, 1); }
inline cudaError_t cudaGetDevice(int *device) { return opsdk::cuda::answer(device, 0); }
inline cudaError_t cudaSetDevice(int device) {
  return device < 0 ? cudaErrorInvalidDevice : cudaSuccess;
}

inline cudaError_t cudaRuntimeGetVersion(int *version) {
  return opsdk::cuda::answer(version, CUDART_VERSION);
}
inline cudaError_t cudaDriverGetVersion(int *version) { return cudaRuntimeGetVersion(version); }

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
  return opsdk::cuda::answer(properties, cudaDeviceProp{});
}

inline cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
#define OPSDK_ANSWER(name, code, field) \
  if (attribute == code) return opsdk::cuda::answer(value, cudaDeviceProp{}.field);
  OPSDK_CUDA_ATTRIBUTES(OPSDK_ANSWER)
#undef OPSDK_ANSWER
  return cudaErrorInvalidValue;
}

inline cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  *free = *total = cudaDeviceProp{}.totalGlobalMem;
  return cudaSuccess;
}

// More shared memory for one kernel is more for all of its library.
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel *, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value < 0 || value > OPSDK_CUDA_MOST_SHARED) return cudaErrorInvalidValue;
  size_t &limit = opsdk::cuda::library.shared_limit;
  if (size_t(value) > limit) limit = value;
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel *) {
  return opsdk::cuda::answer(attributes, cudaFuncAttributes{});
}

template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel *, cudaFuncCache) {
  return cudaSuccess;
}
inline cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel *, int threads,
                                                          size_t shared_bytes) {
  if (threads <= 0) return cudaErrorInvalidValue;
  cudaDeviceProp device;
  size_t most = threads > device.maxThreadsPerBlock ? 0 : device.maxBlocksPerMultiProcessor;
  while (most * threads > size_t(device.maxThreadsPerMultiProcessor) ||
         most * shared_bytes > device.sharedMemPerMultiprocessor)
    --most;
  return opsdk::cuda::answer(blocks, most);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Kernel *, size_t = 0,
                                               int limit = 0) {
  cudaDeviceProp device;
  *threads = limit > 0 && limit < device.maxThreadsPerBlock ? limit : device.maxThreadsPerBlock;
  *blocks = device.maxThreadsPerMultiProcessor / *threads * device.multiProcessorCount;
  return cudaSuccess;
}
