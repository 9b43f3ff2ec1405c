// The runtime's calls that allocate, copy and fill.
#pragma once

#include <string.h>

#include "as_device.h"
#include "streams.h"

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};

#define cudaHostAllocDefault 0
#define cudaHostAllocPortable 1
#define cudaHostAllocMapped 2
#define cudaHostAllocWriteCombined 4
#define cudaMemAttachGlobal 1

namespace opsdk::cuda {

template <class T>
cudaError_t allocate(T **pointer, size_t nbytes, bool is_mapped, Site site) {
  *pointer = (T *)(nbytes ? opsdk_cuda_allocate(&library, nbytes, is_mapped, site) : nullptr);
  return *pointer || !nbytes ? cudaSuccess : cudaErrorMemoryAllocation;
}

}  // namespace opsdk::cuda

template <class T>
cudaError_t cudaMalloc(T **pointer, size_t nbytes, opsdk::cuda::Site site = {}) {
  return opsdk::cuda::allocate(pointer, nbytes, false, site);
}

template <class T>
cudaError_t cudaMallocAsync(T **pointer, size_t nbytes, cudaStream_t, opsdk::cuda::Site site = {}) {
  return opsdk::cuda::allocate(pointer, nbytes, false, site);
}

#define OPSDK_MAPPED(name)                                                                  \
  template <class T>                                                                        \
  cudaError_t name(T **pointer, size_t nbytes, unsigned = 0, opsdk::cuda::Site site = {}) { \
    return opsdk::cuda::allocate(pointer, nbytes, true, site);                              \
  }
OPSDK_MAPPED(cudaMallocHost)
OPSDK_MAPPED(cudaHostAlloc)
OPSDK_MAPPED(cudaMallocManaged)
#undef OPSDK_MAPPED

template <class T>
cudaError_t cudaHostGetDevicePointer(T **pointer, void *mapped, unsigned) {
  *pointer = (T *)mapped;
  return cudaSuccess;
}

inline cudaError_t cudaFree(void *memory) {
  bool is_freed = !memory || opsdk_cuda_release(&opsdk::cuda::library, memory);
  return is_freed ? cudaSuccess : cudaErrorInvalidValue;
}
inline cudaError_t cudaFreeAsync(void *memory, cudaStream_t) { return cudaFree(memory); }
inline cudaError_t cudaFreeHost(void *memory) { return cudaFree(memory); }

// A GPU tells by the addresses which way a copy goes, whatever its kind says.
OPSDK_INLINE cudaError_t cudaMemcpy(void *to, const void *from, size_t nbytes, cudaMemcpyKind) {
  if (!nbytes) return cudaSuccess;
  if (!to || !from) return cudaErrorInvalidValue;
  opsdk::cuda::AsDevice trusted;
  memmove(to, from, nbytes);
  return cudaSuccess;
}

OPSDK_INLINE cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t nbytes,
                                         cudaMemcpyKind kind, cudaStream_t = nullptr) {
  return cudaMemcpy(to, from, nbytes, kind);
}

OPSDK_INLINE cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from,
                                           size_t from_pitch, size_t width, size_t height,
                                           cudaMemcpyKind kind, cudaStream_t = nullptr) {
  if (width > to_pitch || width > from_pitch) return cudaErrorInvalidValue;
  for (size_t row = 0; row < height; ++row)
    cudaMemcpy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width, kind);
  return cudaSuccess;
}
#define cudaMemcpy2D cudaMemcpy2DAsync

OPSDK_INLINE cudaError_t cudaMemsetAsync(void *to, int byte, size_t nbytes,
                                         cudaStream_t = nullptr) {
  if (!nbytes) return cudaSuccess;
  if (!to) return cudaErrorInvalidValue;
  opsdk::cuda::AsDevice trusted;
  memset(to, byte, nbytes);
  return cudaSuccess;
}

OPSDK_INLINE cudaError_t cudaMemset(void *to, int byte, size_t nbytes) {
  return cudaMemsetAsync(to, byte, nbytes);
}

template <class T>
OPSDK_INLINE cudaError_t cudaMemcpyToSymbolAsync(T &symbol, const void *from, size_t nbytes,
                                                 size_t offset = 0,
                                                 cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                                 cudaStream_t = nullptr) {
  if (offset + nbytes > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy((char *)&symbol + offset, from, nbytes, kind);
}
#define cudaMemcpyToSymbol cudaMemcpyToSymbolAsync

template <class T>
OPSDK_INLINE cudaError_t cudaMemcpyFromSymbolAsync(void *to, const T &symbol, size_t nbytes,
                                                   size_t offset = 0,
                                                   cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                                   cudaStream_t = nullptr) {
  if (offset + nbytes > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy(to, (const char *)&symbol + offset, nbytes, kind);
}
#define cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync

template <class T>
cudaError_t cudaGetSymbolAddress(void **pointer, const T &symbol) {
  *pointer = (void *)&symbol;
  return cudaSuccess;
}
