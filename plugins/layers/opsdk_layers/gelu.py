"""GELU in its tanh form, written with (1 + tanh(u)) / 2 = sigmoid(2u)."""

import opsdk

BODY = """
    const acc_t linear = 2 * M_2_SQRTPI * M_SQRT1_2, cubic = linear * 0.044715;
    out = x * sigmoid(x * (linear + cubic * x * x));
"""

gelu = (
    opsdk.build_op("gelu")
    .Inputs(["X"])
    .Outputs(["Out"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.elementwise(BODY)))
    .DeriveGrad()
    .Build()
)
