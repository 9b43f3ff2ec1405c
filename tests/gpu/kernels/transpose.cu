#include "launcher.h"

constexpr int kTile = 32, kRows = 8;

template <class T>
__global__ void transpose_kernel(const T *__restrict__ x, T *__restrict__ out, int rows, int cols) {
  __shared__ T tile[kTile][kTile + 1];
  for (int k = threadIdx.y; k < kTile; k += kRows) {
    int row = blockIdx.y * kTile + k, col = blockIdx.x * kTile + threadIdx.x;
    if (row < rows && col < cols) tile[k][threadIdx.x] = x[row * cols + col];
  }
  __syncthreads();
  for (int k = threadIdx.y; k < kTile; k += kRows) {
    int row = blockIdx.y * kTile + threadIdx.x, col = blockIdx.x * kTile + k;
    if (row < rows && col < cols) out[col * rows + row] = tile[threadIdx.x][k];
  }
}

OPSDK_KERNEL(transpose) {
  int rows = SIZE(0, 0), cols = SIZE(0, 1);
  dim3 grid(blocks_for(cols, kTile), blocks_for(rows, kTile)), block(kTile, kRows);
  transpose_kernel<<<grid, block, 0, STREAM>>>(INPUT(float, 0), OUTPUT(float), rows, cols);
  return OPSDK_OK;
}
