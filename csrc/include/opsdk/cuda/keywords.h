// CUDA's keywords and version macros.
#pragma once

#include "simulator.h"

#define CUDA_VERSION 12040
#define CUDART_VERSION 12040

#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __align__(n)
#define __maxnreg__(n)
#define CUDARTAPI

#ifdef __CUDACC__
// These stay as they are, for opsdk to rewrite after preprocessing.
#define __global__ __global__
#define __shared__ __shared__
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 4
#define __CUDACC_VER_BUILD__ 0
// nvcc compiles a file once for the host and once for the device. One pass serves both here.
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 800
#endif
#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif
#else
#define __global__
#define __shared__
#define __launch_bounds__(...)
#endif

// The checker finds the author's line only through frames that were inlined.
#define OPSDK_INLINE inline __attribute__((always_inline))

// A call that survives compilation fails the build, at its line. For clang it must be noexcept.
#define OPSDK_NOT_SIMULATED(what) __attribute__((error("opsdk does not simulate " what)))

namespace opsdk::cuda {

// As a default argument, it is the line of the call.
struct Site : opsdk_cuda_site {
  constexpr Site(const char *file = __builtin_FILE(), int line = __builtin_LINE(), int serial = 0)
      : opsdk_cuda_site{file, line, serial} {}
};

// It joins the condition of a loop that may be waiting for another thread.
constexpr bool poll(Site site = {}) {
  return __builtin_is_constant_evaluated() || opsdk_cuda_poll(site);
}

[[gnu::visibility("hidden")]] inline opsdk_cuda_library library = {opsdk_probes_in_use,
                                                                   OPSDK_CUDA_USUAL_SHARED};

}  // namespace opsdk::cuda
