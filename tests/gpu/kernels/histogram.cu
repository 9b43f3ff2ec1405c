#include "launcher.h"

constexpr int kBins = 64;

__global__ void histogram_kernel(const int *x, int *counts, int n) {
  __shared__ int local[kBins];
  if (threadIdx.x < kBins) local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    atomicAdd(&local[x[i] & (kBins - 1)], 1);
  }
  __syncthreads();
  if (threadIdx.x < kBins) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

OPSDK_KERNEL(histogram) {
  int n = SIZE(0, 0);
  cudaMemsetAsync(OUTPUT(int), 0, kBins * sizeof(int), STREAM);
  histogram_kernel<<<blocks_for(n, 512), 128, 0, STREAM>>>(INPUT(int, 0), OUTPUT(int), n);
  return OPSDK_OK;
}
