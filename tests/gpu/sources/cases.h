// Many small kernels in one library. Each reads an array, and fills one of its type and shape.
#include <opsdk/kernel.h>

// A host function, with `x`, `out` and their size `n`.
#define HOST(name, T)                                                                             \
  static void name##_host(const T *x, T *out, int n);                                             \
  OPSDK_KERNEL(name) {                                                                            \
    const opsdk_tensor *input = call->inputs[0].tensors;                                          \
    name##_host((const T *)input->data, (T *)call->outputs[0].tensors->data, opsdk_numel(input)); \
    return OPSDK_OK;                                                                              \
  }                                                                                               \
  static void name##_host(const T *x, T *out, int n)

// A kernel with the same, and its launch. `t` and `i` are a thread's place in its block and grid.
#define KERNEL(name, T, ...)                                   \
  __global__ void name##_kernel(const T *x, T *out, int n);    \
  HOST(name, T) { name##_kernel<<<__VA_ARGS__>>>(x, out, n); } \
  __global__ void name##_kernel(const T *x, T *out, int n)

#define THREAD_INDICES const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t
constexpr unsigned kAll = 0xffffffff;
