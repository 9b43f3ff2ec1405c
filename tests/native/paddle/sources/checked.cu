// Ops for the checker: with and without a CPU path, sound and not.
#include "paddle/extension.h"

using paddle::Tensor;
using Tensors = std::vector<Tensor>;

__global__ void Scale(const float *x, float factor, float *out, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) out[i] = factor * x[i];
}

// It lacks a barrier between its two lines.
__global__ void Reverse(const float *x, float *out, int count) {
  __shared__ float staged[64];
  staged[threadIdx.x] = x[threadIdx.x];
  out[threadIdx.x] = staged[count - 1 - threadIdx.x];
}

Tensors Scaled(const Tensor &x, float factor) {
  Tensor out = paddle::empty_like(x);
  Scale<<<1, 32, 0, x.stream()>>>(x.data<float>(), factor, out.data<float>(), x.numel());
  return {out};
}

Tensors Agrees(const Tensor &x) { return x.is_cpu() ? Tensors{x * 2} : Scaled(x, 2); }
Tensors Disagrees(const Tensor &x) { return x.is_cpu() ? Tensors{x * 2} : Scaled(x, 3); }
Tensors Launches(const Tensor &x) { return Scaled(x, 2); }

Tensors Checks(const Tensor &x) {
  PD_CHECK(x.is_gpu(), "x must be a GPU tensor");
  return Scaled(x, 2);
}

Tensors Throws(const Tensor &x) {
  if (x.is_cpu()) PD_THROW("there is no CPU kernel");
  return Scaled(x, 2);
}

Tensors Races(const Tensor &x) {
  if (x.is_cpu()) return {paddle::flip(x, {0})};
  Tensor out = paddle::empty_like(x);
  Reverse<<<1, x.numel()>>>(x.data<float>(), out.data<float>(), x.numel());
  return {out};
}

#define UNARY(name, kernel) \
  PD_BUILD_OP(name).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(kernel))
#define GRAD(name, kernel)           \
  PD_BUILD_GRAD_OP(name)             \
      .Inputs({paddle::Grad("Out")}) \
      .Outputs({paddle::Grad("X")})  \
      .SetKernelFn(PD_KERNEL(kernel))

UNARY(agrees, Agrees);
GRAD(agrees, Agrees);
UNARY(disagrees, Disagrees);
UNARY(launches, Launches);
UNARY(checks, Checks);
UNARY(throws, Throws);
UNARY(races, Races);

Tensors Triples(const Tensor &x) { return Scaled(x, 3); }
UNARY(wrong_gradient, Checks);
GRAD(wrong_gradient, Triples);
