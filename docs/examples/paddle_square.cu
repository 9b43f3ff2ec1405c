#include "paddle/extension.h"

template <class T>
__global__ void Multiply(const T *a, const T *b, int factor, T *out, int64_t count) {
  int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i < count) out[i] = a[i] * b[i] * factor;
}

void MultiplyOnGpu(const paddle::Tensor &a, const paddle::Tensor &b, int factor,
                   paddle::Tensor &out) {
  int blocks = (out.numel() + 255) / 256;
  PD_DISPATCH_FLOATING_TYPES(a.dtype(), "Multiply", ([&] {
                               Multiply<<<blocks, 256, 0, a.stream()>>>(
                                   a.data<data_t>(), b.data<data_t>(), factor, out.data<data_t>(),
                                   out.numel());
                             }));
}
