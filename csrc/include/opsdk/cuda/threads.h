// A thread's place in its grid, its block's shared memory, and barriers.
#pragma once

#include <assert.h>
#include <time.h>

#include <type_traits>

#include "vectors.h"

// They never change for one thread, so the compiler may keep them across a barrier.
extern "C" {
[[gnu::visibility("default")]] extern const __thread uint3 threadIdx, blockIdx;
[[gnu::visibility("default")]] extern const __thread dim3 blockDim, gridDim;
}
constexpr int warpSize = OPSDK_CUDA_WARP;

namespace opsdk::cuda {

// `__shared__ T name;` is rewritten to a static thread_local reference to one of these.
template <class T>
T &shared(const char *name, Site site = {}) {
  static_assert(sizeof(T) <= OPSDK_CUDA_USUAL_SHARED, "a block has 48 KiB of static shared memory");
  size_t itemsize = sizeof(std::remove_all_extents_t<T>);
  return *static_cast<T *>(opsdk_cuda_shared(name, sizeof(T), itemsize, site));
}

template <class T>
T &dynamic_shared(const char *name, Site site = {}) {
  size_t itemsize = sizeof(std::remove_all_extents_t<T>);
  return *static_cast<T *>(opsdk_cuda_dynamic_shared(name, itemsize, site));
}

OPSDK_NOT_SIMULATED("inline PTX") void inline_ptx() noexcept;

}  // namespace opsdk::cuda

inline void __syncthreads(opsdk::cuda::Site site = {}) { opsdk_cuda_barrier(false, site); }
#define __syncthreads() __syncthreads({__FILE__, __LINE__, __COUNTER__})

inline int __syncthreads_count(int vote, opsdk::cuda::Site site = {}) {
  return opsdk_cuda_barrier(vote, site).agreed;
}

inline int __syncthreads_or(int vote, opsdk::cuda::Site site = {}) {
  return __syncthreads_count(vote, site) != 0;
}

inline int __syncthreads_and(int vote, opsdk::cuda::Site site = {}) {
  return __syncthreads_count(!vote, site) == 0;
}

inline void __threadfence() { opsdk_cuda_fence(); }
inline void __threadfence_block() { opsdk_cuda_fence(); }
inline void __threadfence_system() { opsdk_cuda_fence(); }

inline void __nanosleep(unsigned, opsdk::cuda::Site site = {}) { opsdk_cuda_poll(site); }

inline long long clock64() { return clock(); }

[[noreturn]] inline void __trap(opsdk::cuda::Site site = {}) {
  opsdk_cuda_stop("it called ", "__trap", site);
}
#define __brkpt __trap

// As on a GPU, an assertion that fails ends the launch and not the process.
extern "C" [[noreturn]] inline void opsdk_cuda_assert_fail(const char *condition, const char *file,
                                                           unsigned line, const char *) noexcept {
  opsdk_cuda_stop("an assertion failed: ", condition, {file, int(line), 0});
}
#define __assert_fail opsdk_cuda_assert_fail
