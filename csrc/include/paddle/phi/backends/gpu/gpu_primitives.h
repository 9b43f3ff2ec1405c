// Paddle's atomic addition, which takes its own half types and int64_t too.
#pragma once

#include <paddle/extension.h>

namespace phi {

constexpr int PADDLE_CUDA_NUM_THREADS = 512;

#ifdef __CUDACC__
template <class T, class Value>
__device__ T CudaAtomicAdd(T *address, Value value) {
  if constexpr (std::is_same_v<T, int64_t>) {
    return atomicAdd(reinterpret_cast<unsigned long long *>(address),
                     static_cast<unsigned long long>(value));
  } else {
    return atomicAdd(address, T(value));
  }
}
#endif

}  // namespace phi
