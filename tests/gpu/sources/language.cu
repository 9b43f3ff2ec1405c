// The ways in which authors write launches and shared memory. Each case doubles its input.
#include <algorithm>
#include <iostream>

#include "cases.h"

using namespace std;

namespace outer::inner {
template <class T, int kFactor = 2, bool kIsOn = true>
__global__ __launch_bounds__(256, 2) void scale(const T *__restrict__ x, T *out, const int n,
                                                const T *bias = nullptr) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] * kFactor + (bias ? *bias : 0);
}
}  // namespace outer::inner
using outer::inner::scale;
using Twice = void (*)(const int *, int *, int, const int *);

static __global__ void overloaded(const float *, float *) { __trap(); }
static void __global__ overloaded(const int *x, int *out) { out[threadIdx.x] = 2 * x[threadIdx.x]; }

#define LAUNCH(kernel, ...) kernel<<<1, n, 0, 0>>>(__VA_ARGS__)

// clang-format off
HOST(qualified, int) { ::outer::inner::scale<int, 1 << 1, (3 > 2)><<<(n + 7) / 8, 8>>>(x, out, n); }
HOST(null_argument, int) { scale<int> << <1, dim3{unsigned(n)} >> > (x, out, size_t(n), NULL); }
HOST(in_a_macro, int) { LAUNCH(overloaded, x, out); }
HOST(in_branches, int) {
  if (n < 0) scale<int, 3><<<1, n>>>(x, out, n);
  else return n >> 20 ? scale<int, 3><<<1, n>>>(x, out, n) : scale<<<n >> 2, min(n, 4)>>>(x, out, n);
}
HOST(through_pointers, int) {
  struct { Twice table[2]; } holder = {{scale<int, 3>, scale<int>}};
  if (n) (*holder.table[0])<<<1, n>>>(x, out, n, 0);
  (&holder)->table[1]<<<1, static_cast<int>(n)>>>(x, out, n, 0);
}
HOST(over_lines, int) {
  const char *text = "a<<<b>>>(c) __shared__", quote = '"';
  outer::inner::scale<int,
                      (INT_MAX > 1'000) + 1>  // It's a comment: <<<
      <<<dim3(1),
         n + 0 * (*text + quote)>>>(x, out,
                                    n);
}
// clang-format on

HOST(by_cuda_launch_kernel, int) {
  const int *bias = nullptr;
  void *arguments[] = {&x, &out, &n, &bias};
  auto kernel = scale<int>;
  cudaLaunchKernel((void *)kernel, 1, n, arguments, 0, 0);
}

template <class Function, class... Arguments>
__global__ void apply(Function function, Arguments... arguments) {
  function(threadIdx.x, arguments...);
}
HOST(with_a_lambda, int) {
  apply<<<1, n>>>([=] __device__(int i, int factor) { out[i] = x[i] * factor; }, 2);
}

__global__ void advancing(const int *x, int *out) {
  x += threadIdx.x, out += threadIdx.x;
  __syncthreads();
  *out = 2 * *x;
}
HOST(changes_its_arguments, int) {
  int evaluated = 0;
  dim3 blockDim(n), gridDim;
  advancing<<<gridDim, blockDim>>>(x + evaluated++, out);
}

__global__ void in_three_dimensions(const int *x, int *out) {
  int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x;
  out[i + threadIdx.x] += 2 * x[i + threadIdx.x];
}
HOST(three_dimensions, int) {
  cudaMemset(out, 0, n * sizeof *out);
  in_three_dimensions<<<dim3(1, 2, 4), dim3(2, 2, 2)>>>(x, out);
}

template <class A, class B>
struct Pair {
  A first;
  B second;
};
__shared__ int at_file_scope[64];

KERNEL(shared_declarations, int, 1, n) {
  __shared__ int a[64], b[2][32], *pointer;
  static __shared__ __align__(16) Pair<int, Pair<int, int>> pairs[64], pair;
  volatile __shared__ union {
    int whole[64];
    float unused;
  } either;
  alignas(16) __shared__ unsigned int last[sizeof a / sizeof *a] __attribute__((aligned(16)));
  int t = threadIdx.x;
  a[t] = b[t / 32][t % 32] = pairs[t].first = either.whole[t] = at_file_scope[t] = last[t] = x[t];
  if (t == 0) pointer = a, pair.second.first = 3;
  __syncthreads();
  auto negated = [](int k) { return -at_file_scope[k]; };
  auto scaled = [=](int k) { return pair.second.first * pointer[k]; };
  t = n - 1 - t;
  out[t] = scaled(t) + b[t / 32][t % 32] - pairs[t].first + either.whole[t] + negated(t) - last[t];
}

template <class T>
struct SharedMemory {
  __device__ operator T *() {
    extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
    return reinterpret_cast<T *>(bytes);
  }
};

KERNEL(dynamic_shared_has_many_names, int, 1, n, n * sizeof(int)) {
  extern __shared__ int words[];
  int *same = SharedMemory<int>();
  words[n - 1 - threadIdx.x] = x[n - 1 - threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = 2 * same[threadIdx.x];
}

__global__ void in_much_shared(const int *x, int *out) {
  extern __shared__ int much[];
  much[20000 + threadIdx.x] = x[threadIdx.x];
  out[threadIdx.x] = 2 * much[20000 + threadIdx.x];
}
HOST(asks_for_more_shared, int) {
  cudaFuncSetAttribute(in_much_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 96 << 10);
  in_much_shared<<<1, n, 96 << 10>>>(x, out);
}

__constant__ int factors[2];
__device__ __noinline__ int factor() { return factors[1]; }
static inline __device__ __forceinline__ int unused_ptx() {
  int lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

__global__ void by_constant(int *values) {
  constexpr int kOnce = 1;
#pragma unroll kOnce
  for (int k = 0; k < kOnce; ++k) values[threadIdx.x] *= factor();
  asm volatile("" ::: "memory");
}

HOST(own_memory_and_streams, int) {
  int *scratch, two = 2, host[64];
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaMalloc(&scratch, n * sizeof *x);
  cudaMemcpyToSymbol(factors, &two, sizeof two, sizeof two);
  cudaMemcpy(host, x, n * sizeof *x, cudaMemcpyDeviceToHost);
  cudaMemcpyAsync(scratch, host, n * sizeof *x, cudaMemcpyHostToDevice, stream);
  by_constant<<<1, n, 0, stream>>>(scratch);
  cudaStreamSynchronize(stream);
  cudaMemcpy(out, scratch, n * sizeof *x, cudaMemcpyDeviceToDevice);
  cudaFree(scratch);
  cudaStreamDestroy(stream);
}

KERNEL(in_vectors, int, 1, n / 4) {
  int4 *fours = reinterpret_cast<int4 *>(out) + threadIdx.x;
  *fours = __ldg(reinterpret_cast<const int4 *>(x) + threadIdx.x);
  __syncthreads();
  *fours = make_int4(2 * fours->x, 2 * fours->y, 2 * fours->z, 2 * fours->w);
}

KERNEL(leaves_before_a_barrier, int, 1, n + 40) {
  __shared__ int staged[64];
  if (threadIdx.x >= n) return;
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  out[n - 1 - threadIdx.x] = 2 * staged[n - 1 - threadIdx.x];
}

KERNEL(waits_for_a_later_thread, int, 1, n) {
  __shared__ int is_ready, factor;
  if (threadIdx.x == 0) is_ready = 0;
  __syncthreads();
  if (threadIdx.x == n - 1) {
    factor = 2;
    __threadfence_block();
    atomicExch(&is_ready, 1);
  }
  while (atomicAdd(&is_ready, 0) == 0) {
  }
  __threadfence_block();
  out[threadIdx.x] = factor * x[threadIdx.x];
}

__device__ unsigned finished_blocks;
__device__ int staged[64];

KERNEL(last_block_finishes, int, n / 8, 8) {
  THREAD_INDICES;
  __shared__ bool is_last;
  staged[i] = x[i];
  __threadfence();
  __syncthreads();
  if (t == 0) is_last = atomicInc(&finished_blocks, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  for (int k = t; is_last && k < n; k += blockDim.x) out[k] = 2 * staged[k];
}
