"""Rotary position embedding, which turns the two halves of each row by the given angles.

Only x has a gradient. The tables are constants in a model, and theirs would slow every step.
"""

import opsdk

BODY = """
    OPSDK_CHECK(n == 2 * h, "cos and sin must be half as long as the last axis of x");
    for (int i = 0; i < h; ++i) {
        out[i] = x[i] * cos[i] - x[i + h] * sin[i];
        out[i + h] = x[i + h] * cos[i] + x[i] * sin[i];
    }
"""

rope = (
    opsdk.build_op("rope")
    .Inputs(["X", "Cos", "Sin"])
    .Outputs(["Out"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.rowwise("(n),(h),(h)->(n)", BODY)))
    .DeriveGrad(["X"])
    .Build()
)
