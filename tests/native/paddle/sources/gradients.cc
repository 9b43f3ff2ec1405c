// Ops with gradients. Real Paddle builds this file too.
#include "paddle/extension.h"

using paddle::Grad;
using paddle::Tensor;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

// y = exp(rate * x), to the second order.
Tensors Growth(const Tensor &x, float rate) {
  auto y = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.type(), "growth", ([&] {
                               for (int64_t i = 0; i < x.size(); ++i)
                                 y.data<data_t>()[i] = std::exp(rate * x.data<data_t>()[i]);
                             }));
  return {y};
}
Tensors GrowthGrad(const Tensor &y, const Tensor &dy, float rate) { return {y * dy * rate}; }
Tensors GrowthGradGrad(const Tensor &y, const Tensor &ddx, const Tensor &dy, float rate) {
  return {ddx * dy * rate, ddx * y * rate};
}
std::vector<Shape> OnceFirst(const Shape &first, const Shape &) { return {first}; }
std::vector<Shape> TwiceFirst(const Shape &first, const Shape &, const Shape &) {
  return {first, first};
}

PD_BUILD_OP(growth)
    .Inputs({"X"})
    .Outputs({"Y"})
    .Attrs({"rate: float"})
    .SetKernelFn(PD_KERNEL(Growth));
PD_BUILD_GRAD_OP(growth)
    .Inputs({"Y", Grad("Y")})
    .Outputs({Grad("X")})
    .Attrs({"rate: float"})
    .SetKernelFn(PD_KERNEL(GrowthGrad))
    .SetInferShapeFn(PD_INFER_SHAPE(OnceFirst));
PD_BUILD_DOUBLE_GRAD_OP(growth)
    .Inputs({"Y", Grad(Grad("X")), Grad("Y")})
    .Outputs({paddle::New(Grad("Y")), Grad(Grad("Y"))})
    .Attrs({"rate: float"})
    .SetKernelFn(PD_KERNEL(GrowthGradGrad))
    .SetInferShapeFn(PD_INFER_SHAPE(TwiceFirst));

// x @ w, plus a bias if there is one.
Tensors Affine(const Tensor &x, const Tensor &w, const paddle::optional<Tensor> &bias) {
  return {bias ? paddle::add(paddle::matmul(x, w), *bias) : paddle::matmul(x, w)};
}
Tensors AffineGrad(const Tensor &x, const Tensor &w, const paddle::optional<Tensor> &bias,
                   const Tensor &grad) {
  return {paddle::matmul(grad, w, false, true), paddle::matmul(x, grad, true, false),
          bias ? paddle::experimental::sum(grad, {0}) : Tensor()};
}
std::vector<Shape> AffineShape(Shape x, const Shape &w, const paddle::optional<Shape> &) {
  PD_CHECK(x.size() == 2 && w.size() == 2, "affine takes matrices");
  return {{x[0], w[1]}};
}
std::vector<paddle::DataType> AffineDtype(paddle::DataType x, const paddle::DataType &,
                                          const paddle::optional<paddle::DataType> &) {
  return {x};
}

PD_BUILD_OP(affine)
    .Inputs({"X", "W", paddle::Optional("Bias")})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Affine))
    .SetInferShapeFn(PD_INFER_SHAPE(AffineShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(AffineDtype));
PD_BUILD_GRAD_OP(affine)
    .Inputs({"X", "W", paddle::Optional("Bias"), Grad("Out")})
    .Outputs({Grad("X"), Grad("W"), Grad(paddle::Optional("Bias"))})
    .SetKernelFn(PD_KERNEL(AffineGrad));

// The rows of several tensors, one after another.
Tensors Join(const Tensors &xs) { return {paddle::concat(xs, 0)}; }
Tensors JoinGrad(const Tensors &xs, const Tensor &grad) {
  Tensors grads;
  int64_t row = 0;
  for (const Tensor &x : xs) {
    grads.push_back(grad.slice(row, row + x.shape()[0]).copy_to(grad.place(), true));
    row += x.shape()[0];
  }
  return grads;
}
std::vector<Shape> JoinShape(const std::vector<Shape> &xs) {
  Shape shape = xs[0];
  for (size_t k = 1; k < xs.size(); ++k) shape[0] += xs[k][0];
  return {shape};
}
std::vector<paddle::DataType> JoinDtype(const std::vector<paddle::DataType> &xs) { return {xs[0]}; }

PD_BUILD_OP(join)
    .Inputs({paddle::Vec("X")})
    .Outputs({"Out"})
    .SetKernelFn(PD_KERNEL(Join))
    .SetInferShapeFn(PD_INFER_SHAPE(JoinShape))
    .SetInferDtypeFn(PD_INFER_DTYPE(JoinDtype));
PD_BUILD_GRAD_OP(join)
    .Inputs({paddle::Vec("X"), Grad("Out")})
    .Outputs({Grad(paddle::Vec("X"))})
    .SetKernelFn(PD_KERNEL(JoinGrad));

// x = 3 * x + y, in place in both directions.
void Blend(Tensor &x, const Tensor &y) {
  for (int64_t i = 0; i < x.numel(); ++i)
    x.data<double>()[i] = 3 * x.data<double>()[i] + y.data<double>()[i];
}
Tensors BlendGrad(const Tensor &, Tensor &grad) {
  Tensor y_grad = grad.copy_to(paddle::CPUPlace(), true);
  for (int64_t i = 0; i < grad.numel(); ++i) grad.data<double>()[i] *= 3;
  return {y_grad};
}

PD_BUILD_OP(blend)
    .Inputs({"X", "Y"})
    .Outputs({"Out"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(Blend));
PD_BUILD_GRAD_OP(blend)
    .Inputs({"Y", Grad("Out")})
    .Outputs({Grad("X"), Grad("Y")})
    .SetInplaceMap({{Grad("Out"), Grad("X")}})
    .SetKernelFn(PD_KERNEL(BlendGrad));
