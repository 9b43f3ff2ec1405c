// What launches and kernels are rewritten to:
//
//   __global__ void f(int n) { ... }   void f(int n) { launch(__func__, [=]() mutable { ... }); }
//   f<<<grid, block>>>(n)              (Configuration(grid, block), f(n))
//
// So a launch is an ordinary call, with C++'s own rules for overloads, templates and conversions.
#pragma once

#include <exception>
#include <utility>

#include "no_device.h"
#include "streams.h"
#include "vectors.h"

namespace opsdk::cuda {

// A kernel has faulted. The simulator holds the details.
struct Fault : std::exception {
  const char *what() const noexcept override { return "a CUDA kernel failed"; }
};

struct NotLaunched : std::exception {
  const char *what() const noexcept override {
    return "a __global__ function was called, and not launched with <<< >>>";
  }
};

// It applies to the kernel that is called while it lives.
struct Configuration {
  Configuration(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t = nullptr,
                Site site = {})
      : grid(grid), block(block), shared_bytes(shared_bytes), site(site), outer(current) {
    current = this;
  }
  Configuration(const Configuration &) = delete;
  ~Configuration() { current = outer; }

  dim3 grid, block;
  size_t shared_bytes;
  Site site;
  const Configuration *outer;
  static inline thread_local const Configuration *current = nullptr;
};

template <class... More>
constexpr unsigned launch_bounds(unsigned threads = OPSDK_CUDA_MOST_THREADS, More...) {
  return threads;
}

[[gnu::noinline]] inline void run(const char *kernel, unsigned thread_limit,
                                  void (*run_thread)(const void *), const void *arguments,
                                  size_t argument_bytes) {
  const Configuration *given = std::exchange(Configuration::current, nullptr);
  if (!given) throw NotLaunched();
  opsdk_cuda_launch launch = {&library,
                              kernel,
                              given->site,
                              {given->grid.x, given->grid.y, given->grid.z},
                              {given->block.x, given->block.y, given->block.z},
                              given->shared_bytes,
                              thread_limit,
                              run_thread,
                              arguments,
                              argument_bytes};
  opsdk_cuda_outcome outcome = opsdk_cuda_run(&launch);
  if (outcome == OPSDK_CUDA_FAULTED) throw Fault();
  if (outcome == OPSDK_CUDA_NO_DEVICE) throw NoDevice();
}

// Each thread has its own copy of the arguments. As on a GPU, no constructor makes it.
template <class Body>
void run_thread(const void *arguments) noexcept {
  alignas(Body) char copy[sizeof(Body)];
  __builtin_memcpy(copy, arguments, sizeof copy);
  (*reinterpret_cast<Body *>(copy))();
}

template <class Body>
void launch(const char *kernel, unsigned thread_limit, const Body &body) {
  run(kernel, thread_limit, run_thread<Body>, &body, sizeof body);
}

template <class... Parameters, size_t... k>
void call_with(void (*kernel)(Parameters...), void **arguments, std::index_sequence<k...>) {
  kernel(*static_cast<Parameters *>(arguments[k])...);
}

}  // namespace opsdk::cuda

// The rewriter drops a cast of `kernel` to void *, as its type says what the arguments are.
template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes = 0, cudaStream_t stream = nullptr,
                             opsdk::cuda::Site site = {}) {
  opsdk::cuda::Configuration configuration(grid, block, shared_bytes, stream, site);
  opsdk::cuda::call_with(kernel, arguments, std::index_sequence_for<Parameters...>());
  return cudaPeekAtLastError();
}

OPSDK_NOT_SIMULATED("a launch through a void pointer")
cudaError_t cudaLaunchKernel(const void *, dim3, dim3, void **, size_t = 0,
                             cudaStream_t = nullptr) noexcept;

OPSDK_NOT_SIMULATED("grid-wide synchronisation (cudaLaunchCooperativeKernel)")
cudaError_t cudaLaunchCooperativeKernel(const void *, dim3, dim3, void **, size_t = 0,
                                        cudaStream_t = nullptr) noexcept;
