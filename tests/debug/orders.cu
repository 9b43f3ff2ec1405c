// Ways in which a device's threads order their accesses, each beside one that falls just short.
#include "../gpu/sources/cases.h"

__device__ unsigned finished;
__device__ int lock;

template <bool kFenced>
__device__ void sum_in_last_block(const float *x, float *out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    out[1 + blockIdx.x] = x[blockIdx.x];
    if (kFenced) __threadfence();
    is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x == 5) out[0] = out[1] + out[2] + out[3];
}

template <bool kLocksAll>
__device__ void add_under_lock(const float *x, float *out) {
  if (threadIdx.x) return;
  if (!kLocksAll) out[0] += 1;
  while (atomicCAS(&lock, 0, 1));
  __threadfence();
  out[0] += x[blockIdx.x];
  __threadfence();
  atomicExch(&lock, 0);
}

template <unsigned kPartner>
__device__ void swap_in_half_warps(const float *x, float *out) {
  __shared__ float lanes[32];
  lanes[threadIdx.x] = x[threadIdx.x];
  __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
  out[threadIdx.x] = lanes[threadIdx.x ^ kPartner];
}

template <bool kWaitsForBlock>
__device__ void overwrite_what_all_read(const float *x, float *out) {
  __shared__ float value;
  if (threadIdx.x == 0) value = 1;
  __syncthreads();
  out[threadIdx.x] = value;
  kWaitsForBlock ? __syncthreads() : __syncwarp();
  if (threadIdx.x == 63) value = 1;
}

template <bool kWaits>
__device__ void read_a_count(const float *x, float *out) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  if (kWaits) __syncthreads();
  if (threadIdx.x == 63) out[0] = count;
}

template <bool kSwaps>
__device__ void raise_to_most(const float *x, float *out) {
  int *most = (int *)out, own = __float_as_int(x[threadIdx.x]), seen = *most;
  if (!kSwaps) atomicMax(most, max(own, seen));
  for (int old; kSwaps && (old = atomicCAS(most, seen, max(own, seen))) != seen;) seen = old;
}

template <int kBytes>
__device__ void write_own_bytes(const float *x, float *out) {
  memset((char *)out + threadIdx.x, threadIdx.x, kBytes);
}

#define CASE(name, function, ...)                                                 \
  __global__ void name##_kernel(const float *x, float *out) { function(x, out); } \
  HOST(name, float) {                                                             \
    cudaMemset(out, 0, n * sizeof *out);                                          \
    name##_kernel<<<__VA_ARGS__>>>(x, out);                                       \
  }
#define PAIR(function, right, wrong, ...)              \
  CASE(right_##function, function<right>, __VA_ARGS__) \
  CASE(wrong_##function, function<wrong>, __VA_ARGS__)

PAIR(sum_in_last_block, true, false, 3, 8)
PAIR(add_under_lock, true, false, 3, 8)
PAIR(swap_in_half_warps, 1, 16, 1, 32)
PAIR(overwrite_what_all_read, true, false, 1, 64)
PAIR(read_a_count, true, false, 1, 64)
PAIR(raise_to_most, true, false, 2, 32)
PAIR(write_own_bytes, 1, 2, 1, 64)
