// One sound op, and one for each fault that the checker must find.
#include "paddle/extension.h"

using Tensors = std::vector<paddle::Tensor>;

enum Fault { kNone, kWritesInput, kOverruns, kSkipsLast };

template <Fault fault>
Tensors Double(const paddle::Tensor &x) {
  auto out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "double", [&] {
    for (int64_t i = 0; i < x.numel() - (fault == kSkipsLast); ++i)
      out.data<data_t>()[i] = 2 * x.data<data_t>()[i];
    if (fault == kWritesInput && x.numel()) const_cast<data_t *>(x.data<data_t>())[0] = 7;
    if (fault == kOverruns) out.data<data_t>()[x.numel()] = 7;
  });
  return {out};
}

std::vector<std::vector<int64_t>> WithExtraAxis(std::vector<int64_t> shape) {
  shape.push_back(1);
  return {shape};
}

#define UNARY(name, fault) \
  PD_BUILD_OP(name).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Double<fault>))

UNARY(sound, kNone);
UNARY(writes_input, kWritesInput);
UNARY(overruns, kOverruns);
UNARY(skips_last, kSkipsLast);
UNARY(misinfers, kNone).SetInferShapeFn(PD_INFER_SHAPE(WithExtraAxis));

PD_BUILD_GRAD_OP(sound)
    .Inputs({paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .SetKernelFn(PD_KERNEL(Double<kNone>));
