#include "launcher.h"

template <int kTile>
__global__ void matmul_kernel(const float *a, const float *b, float *out, int m, int k, int n) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * kTile + ty, col = blockIdx.x * kTile + tx;
  float sum = 0;
  for (int base = 0; base < k; base += kTile) {
    left[ty][tx] = row < m && base + tx < k ? a[row * k + base + tx] : 0;
    right[ty][tx] = base + ty < k && col < n ? b[(base + ty) * n + col] : 0;
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kTile; ++j) sum += left[ty][j] * right[j][tx];
    __syncthreads();
  }
  if (row < m && col < n) out[row * n + col] = sum;
}

OPSDK_KERNEL(matmul) {
  int m = SIZE(0, 0), k = SIZE(0, 1), n = SIZE(1, 1);
  dim3 grid(blocks_for(n, 16), blocks_for(m, 16)), block(16, 16);
  matmul_kernel<16>
      <<<grid, block, 0, STREAM>>>(INPUT(float, 0), INPUT(float, 1), OUTPUT(float), m, k, n);
  return OPSDK_OK;
}
