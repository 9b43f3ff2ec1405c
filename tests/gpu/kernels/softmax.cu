#include "launcher.h"

constexpr int kWarps = 4;

// A warp takes a row. Its lanes find the maximum by shuffles, and the sum in shared memory.
__global__ void softmax_kernel(const float *x, float *out, int rows, int n) {
  __shared__ float sums[kWarps][32];
  int lane = threadIdx.x, row = blockIdx.x * kWarps + threadIdx.y;
  if (row >= rows) return;
  x += row * n;
  out += row * n;
  float most = -INFINITY, own = 0, sum = 0;
  for (int i = lane; i < n; i += 32) most = fmaxf(most, x[i]);
  for (int bit = 16; bit; bit /= 2) most = fmaxf(most, __shfl_xor_sync(0xffffffff, most, bit));
  for (int i = lane; i < n; i += 32) own += __expf(x[i] - most);
  sums[threadIdx.y][lane] = own;
  __syncwarp();
  for (int k = 0; k < 32; ++k) sum += sums[threadIdx.y][k];
  for (int i = lane; i < n; i += 32) out[i] = __expf(x[i] - most) / sum;
}

OPSDK_KERNEL(softmax) {
  int rows = SIZE(0, 0), n = SIZE(0, 1);
  dim3 grid(blocks_for(rows, kWarps)), block(32, kWarps);
  softmax_kernel<<<grid, block, 0, STREAM>>>(INPUT(float, 0), OUTPUT(float), rows, n);
  return OPSDK_OK;
}
