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
  if (name == "bitwise") return ((x & t[1]) | ~x) ^ t[1];
  if (name == "logical") return ex::logical_xor(ex::logical_and(x, t[1]), ex::logical_not(x));
  if (name == "floor_divide") return ex::floor_divide_(own, t[1]);
  if (name == "remainder") return paddle::remainder(x, t[1]);
  if (name == "rounding") return paddle::round(x) + ex::trunc(x) * paddle::sign(x);
  if (name == "angles") return paddle::atan2(x, t[1]) + paddle::asinh(x) + ex::exp_(own);
  if (name == "fmax") return paddle::fmax(x, t[1]);
  if (name == "finite") return paddle::isfinite(x) ^ (paddle::isnan(x) | paddle::isinf(-x));
  if (name == "activations") return ex::leaky_relu(x, 0.5) + paddle::elu(x) + paddle::relu6(x);
  if (name == "gelu") return paddle::gelu(x) + paddle::gelu(x, true);
  if (name == "softmax") return ex::softmax(x, 1) + ex::log_softmax(x, 1);
  if (name == "argmax") return ex::argmax(x, 1, true);
  if (name == "argmin") return ex::argmin(x, 0, false, true, paddle::DataType::INT32);
  if (name == "topk") return std::get<1>(ex::topk(x, 2, 1));
  if (name == "cumsum") return ex::cumsum(x, 1);
  if (name == "offsets") return ex::cumsum(x, 0, true, true, true);
  if (name == "products") return ex::cumprod(x, 0) / ex::prod(x, {0}, true, false);
  if (name == "any") return ex::any(x, {0}) ^ ex::all(x, {0});
  if (name == "addmm") return paddle::addmm(x, x, t[1], 2, 3) + paddle::dot(t[2], t[2]);
  if (name == "masked_select") return paddle::masked_select(x, t[1]);
  if (name == "masked_fill") return ex::masked_fill(x, t[1], paddle::full({}, -1));
  if (name == "nonzero") return ex::nonzero(x);
  if (name == "gather_nd") return x.gather_nd(t[1]);
  if (name == "index_add") return ex::index_add_(own, t[1], t[2], 1);
  if (name == "scatter") return x.scatter(t[1], t[2], false);
  if (name == "scatter_nd_add") return x.scatter_nd_add(t[1], t[2]);
  if (name == "one_hot") return paddle::one_hot(x, 4);
  if (name == "triangles") return paddle::tril(x, 1) - 2 * ex::triu(x, -1);
  if (name == "flip") return paddle::flip(x, {0, -1});
  if (name == "roll") return x.roll({1, -5}, {1, 2}) - x.roll({5});
  if (name == "unbind") return paddle::unbind(x, 1)[2] + ex::split_with_num(x, 2, 0)[1].sum();
  if (name == "interleave") return ex::repeat_interleave(x, 2, 1);
  if (name == "fill") return ex::fill(x, 3) + x;
  if (name == "arange") return ex::arange(x, t[1], t[2], x.dtype());
  if (name == "sizes_from_tensors") return paddle::full(x, t[1]) + paddle::ones({x.data<int>(), 2});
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
