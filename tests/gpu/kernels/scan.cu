#include "launcher.h"

// A block takes a row, a stretch at a time.
__global__ void scan_kernel(const float *x, float *out, int n) {
  extern __shared__ float sums[];
  int t = threadIdx.x;
  float carry = 0;
  for (int base = 0; base < n; base += blockDim.x) {
    int i = blockIdx.x * n + base + t;
    sums[t] = base + t < n ? x[i] : 0;
    __syncthreads();
    for (int offset = 1; offset < blockDim.x; offset *= 2) {
      float earlier = t >= offset ? sums[t - offset] : 0;
      __syncthreads();
      sums[t] += earlier;
      __syncthreads();
    }
    if (base + t < n) out[i] = carry + sums[t];
    carry += sums[blockDim.x - 1];
    __syncthreads();
  }
}

OPSDK_KERNEL(scan) {
  int rows = SIZE(0, 0), n = SIZE(0, 1), threads = 128;
  size_t bytes = threads * sizeof(float);
  if (rows) scan_kernel<<<rows, threads, bytes, STREAM>>>(INPUT(float, 0), OUTPUT(float), n);
  return OPSDK_OK;
}
