// One op that evaluates a named expression. Real Paddle builds this file too.
#include "paddle/extension.h"

namespace ex = paddle::experimental;
using paddle::Tensor;

Tensor Expression(const std::string &name, const std::vector<Tensor> &t) {
  const Tensor &x = t[0];
  Tensor own = ex::assign(x);
  if (name == "operators") return (x + t[1]) * x - t[1] / x;
  if (name == "scalars") return (2 - x) * 3 + 12 / x - (-x) / 4;
  if (name == "methods") return x.multiply(t[1]).subtract(x).abs().maximum(t[1]).pow(2);
  if (name == "compare") return paddle::where(x > t[1], x, t[1] * 2);
  if (name == "unary")
    return paddle::exp(x) + paddle::log(x) * paddle::sigmoid(x) - paddle::sqrt(x);
  if (name == "more_methods") return x.log().floor().exp().minimum(x).matmul(x, true, false);
  if (name == "clip") return paddle::clip(x, 2, 4).scale(2, 1);
  if (name == "cast") return x.cast(paddle::DataType::INT32).cast(paddle::DataType::FLOAT16);
  if (name == "full")
    return paddle::full({2, x.shape()[0]}, 7, x.dtype()) + ex::full_like(x, 1).sum();
  if (name == "sum") return ex::sum(x, {0, -1}, paddle::DataType::UNDEFINED, true);
  if (name == "total") return x.sum();
  if (name == "mean") return ex::mean(x, {1});
  if (name == "extremes") return x.max({1}) - ex::min(x, {1});
  if (name == "matmul") return paddle::matmul(x, t[1]);
  if (name == "matmul_transposed") return paddle::matmul(x, t[1], true, true);
  if (name == "sorted") return std::get<0>(paddle::argsort(x, 0));
  if (name == "order") return std::get<1>(paddle::argsort(x, -1, true, true));
  if (name == "gather") return paddle::gather(x, t[1], 1);
  if (name == "take") return ex::take_along_axis(x, t[1], 1);
  if (name == "put") return ex::put_along_axis_(own, t[1], t[2], 1);
  if (name == "put_add") return ex::put_along_axis_(own, t[1], t[2], 1, "add");
  if (name == "slice") return ex::slice(x, {1, 2}, {1, -3}, {2, 100}, {1, 1}, {1}).contiguous();
  if (name == "transpose") return ex::transpose(x, {2, 0, 1}).contiguous();
  if (name == "reshape")
    return ex::squeeze(paddle::flatten(paddle::reshape(x, {0, 1, -1, 2}), 2, 3), {1});
  if (name == "in_place") return ex::unsqueeze_(ex::divide_(ex::fill_(own, 24), x), {0, -1});
  if (name == "stack") return paddle::stack(paddle::split(x, {1, -1}, 0), 2);
  if (name == "repeat") return x.tile({2, 1, 2}).expand({2, -1, -1, -1});
  PD_THROW("no expression is called ", name);
}

std::vector<Tensor> Evaluate(const std::vector<Tensor> &operands, const std::string &name) {
  return {Expression(name, operands)};
}

PD_BUILD_OP(evaluate)
    .Inputs({paddle::Vec("Operands")})
    .Outputs({"Out"})
    .Attrs({"name: std::string"})
    .SetKernelFn(PD_KERNEL(Evaluate));
