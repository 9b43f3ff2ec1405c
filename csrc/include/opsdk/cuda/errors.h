// The runtime's error codes.
#pragma once

#include "keywords.h"

#define OPSDK_CUDA_ERRORS(X)                                                  \
  X(cudaSuccess, 0, "no error")                                               \
  X(cudaErrorInvalidValue, 1, "invalid argument")                             \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                            \
  X(cudaErrorInitializationError, 3, "initialization error")                  \
  X(cudaErrorCudartUnloading, 4, "driver shutting down")                      \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")       \
  X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")              \
  X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
  X(cudaErrorInsufficientDriver, 35, "the driver is too old")                 \
  X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")            \
  X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")             \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                    \
  X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")           \
  X(cudaErrorNotReady, 600, "device not ready")                               \
  X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered") \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested")       \
  X(cudaErrorAssert, 710, "device-side assert triggered")                     \
  X(cudaErrorMisalignedAddress, 716, "misaligned address")                    \
  X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                \
  X(cudaErrorNotSupported, 801, "operation not supported")                    \
  X(cudaErrorUnknown, 999, "unknown error")

#define OPSDK_CODE(name, code, text) name = code,
enum cudaError { OPSDK_CUDA_ERRORS(OPSDK_CODE) };
using cudaError_t = cudaError;
#undef OPSDK_CODE

inline const char *cudaGetErrorName(cudaError_t error) {
#define OPSDK_NAME(name, code, text) error == name ? #name:
  return OPSDK_CUDA_ERRORS(OPSDK_NAME) "unrecognized error code";
#undef OPSDK_NAME
}

inline const char *cudaGetErrorString(cudaError_t error) {
#define OPSDK_TEXT(name, code, text) error == name ? text:
  return OPSDK_CUDA_ERRORS(OPSDK_TEXT) "unrecognized error code";
#undef OPSDK_TEXT
}

inline cudaError_t cudaGetLastError() { return cudaError_t(opsdk_cuda_last_error(true)); }
inline cudaError_t cudaPeekAtLastError() { return cudaError_t(opsdk_cuda_last_error(false)); }
