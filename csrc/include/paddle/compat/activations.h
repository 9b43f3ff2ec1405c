// The activations of neural networks, beyond those in arithmetic.h.
#pragma once

#include "reductions.h"

namespace paddle::experimental {

OPSDK_PD_LAZY Tensor relu6(const Tensor &x) { return clip(x, 0, 6); }
OPSDK_PD_LAZY Tensor swish(const Tensor &x) { return silu(x); }

OPSDK_PD_LAZY Tensor leaky_relu(const Tensor &x, double slope = 0.02) {
  return detail::map("leaky_relu", x, [=](double a) { return a < 0 ? slope * a : a; });
}

OPSDK_PD_LAZY Tensor elu(const Tensor &x, float alpha = 1) {
  return detail::map("elu", x, [=](double a) { return a < 0 ? alpha * std::expm1(a) : a; });
}

OPSDK_PD_LAZY Tensor gelu(const Tensor &x, bool approximate = false) {
  return detail::map("gelu", x, [=](double a) {
    if (!approximate) return a / 2 * std::erfc(-a * M_SQRT1_2);
    return a / 2 * (1 + std::tanh(M_2_SQRTPI * M_SQRT1_2 * (a + 0.044715 * a * a * a)));
  });
}

OPSDK_PD_LAZY Tensor softmax(const Tensor &x, int axis) {
  if (!x.numel()) return assign(x);
  Tensor powers = exp(subtract(x, max(x, {axis}, true)));
  return divide(powers, sum(powers, {axis}, {}, true));
}

OPSDK_PD_LAZY Tensor log_softmax(const Tensor &x, int axis = -1) {
  if (!x.numel()) return assign(x);
  Tensor shifted = subtract(x, max(x, {axis}, true));
  return subtract(shifted, log(sum(exp(shifted), {axis}, {}, true)));
}

}  // namespace paddle::experimental
