"""The cross entropy of each row of logits with its label. A label of -100 gives 0."""

import opsdk

BODY = """
    if (label == -100) return;
    acc_t top = -INFINITY, total = 0;
    for (int i = 0; i < n; ++i) top = fmax(top, x[i]);
    top = stop_gradient(top);
    for (int i = 0; i < n; ++i) total += exp(x[i] - top);
    out = log(total) - (x[label] - top);
"""

cross_entropy = (
    opsdk.build_op("cross_entropy")
    .Inputs(["X", "Label"])
    .Outputs(["Out"])
    .SetInputDtypes({"Label": "int64"})
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.rowwise("(n),()->()", BODY)))
    .DeriveGrad()
    .Build()
)
