"""Softmax over the last axis. The largest logit cancels out, so it needs no gradient."""

import opsdk

BODY = """
    acc_t top = -INFINITY, total = 0;
    for (int i = 0; i < n; ++i) top = fmax(top, x[i]);
    for (int i = 0; i < n; ++i) total += out[i] = exp(x[i] - stop_gradient(top));
    for (int i = 0; i < n; ++i) out[i] *= 1 / total;
"""

softmax = (
    opsdk.build_op("softmax")
    .Inputs(["X"])
    .Outputs(["Out"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.rowwise("(n)->(n)", BODY)))
    .DeriveGrad()
    .Build()
)
