#include "paddle/extension.h"

// out = factor * a * b. paddle_square.cu defines this.
void MultiplyOnGpu(const paddle::Tensor &a, const paddle::Tensor &b, int factor,
                   paddle::Tensor &out);

std::vector<paddle::Tensor> Product(const paddle::Tensor &a, const paddle::Tensor &b, int factor) {
  if (a.is_cpu()) return {a * b * factor};
  paddle::Tensor out = paddle::empty_like(a);
  if (out.numel()) MultiplyOnGpu(a, b, factor, out);
  return {out};
}

std::vector<paddle::Tensor> Square(const paddle::Tensor &x) { return Product(x, x, 1); }

std::vector<paddle::Tensor> SquareGrad(const paddle::Tensor &x, const paddle::Tensor &out_grad) {
  return Product(x, out_grad, 2);
}

PD_BUILD_OP(custom_square).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Square));

PD_BUILD_GRAD_OP(custom_square)
    .Inputs({"X", paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(PD_KERNEL(SquareGrad));
