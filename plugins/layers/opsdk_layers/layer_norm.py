"""LayerNorm over the last axis."""

import opsdk

BODY = """
    acc_t total = 0, squares = 0;
    for (int i = 0; i < n; ++i) total += x[i];
    acc_t mean = total / n;
    for (int i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
    acc_t scale = 1 / sqrt(squares / n + epsilon);
    for (int i = 0; i < n; ++i) out[i] = (x[i] - mean) * scale * weight[i] + bias[i];
"""

layer_norm = (
    opsdk.build_op("layer_norm")
    .Inputs(["X", "Weight", "Bias"])
    .Outputs(["Out"])
    .Attrs(["epsilon: float = 1e-5"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.rowwise("(n),(n),(n)->(n)", BODY)))
    .DeriveGrad()
    .Build()
)
