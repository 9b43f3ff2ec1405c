#include "launcher.h"

constexpr int kThreads = 256;

__global__ void sum_kernel(const float *x, float *total, int n) {
  __shared__ float partial[kThreads];
  int t = threadIdx.x, i = blockIdx.x * kThreads + t;
  partial[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (int stride = kThreads / 2; stride > 16; stride /= 2) {
    if (t < stride) partial[t] += partial[t + stride];
    __syncthreads();
  }
  if (t >= 32) return;
  for (int stride = 16; stride > 0; stride /= 2) {
    if (t < stride) partial[t] += partial[t + stride];
    __syncwarp();
  }
  if (t == 0) atomicAdd(total, partial[0]);
}

OPSDK_KERNEL(reduction) {
  int n = SIZE(0, 0);
  cudaMemsetAsync(OUTPUT(float), 0, sizeof(float), STREAM);
  sum_kernel<<<blocks_for(n, kThreads), kThreads, 0, STREAM>>>(INPUT(float, 0), OUTPUT(float), n);
  return OPSDK_OK;
}
