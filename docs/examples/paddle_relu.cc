// A Paddle custom op. It builds unchanged with Paddle's `load` and with `opsdk.load`.
#include "paddle/extension.h"

std::vector<paddle::Tensor> Forward(const paddle::Tensor &x) {
  auto out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "relu", [&] {
    const data_t *in = x.data<data_t>();
    std::transform(in, in + x.numel(), out.data<data_t>(),
                   [](data_t value) { return value > 0 ? value : 0; });
  });
  return {out};
}

std::vector<paddle::Tensor> Backward(const paddle::Tensor &out, const paddle::Tensor &out_grad) {
  auto x_grad = paddle::empty_like(out);
  PD_DISPATCH_FLOATING_TYPES(out.dtype(), "relu_grad", [&] {
    const data_t *in = out.data<data_t>();
    std::transform(in, in + out.numel(), out_grad.data<data_t>(), x_grad.data<data_t>(),
                   [](data_t value, data_t grad) { return value > 0 ? grad : 0; });
  });
  return {x_grad};
}

PD_BUILD_OP(custom_relu).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Forward));

PD_BUILD_GRAD_OP(custom_relu)
    .Inputs({"Out", paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(PD_KERNEL(Backward));
