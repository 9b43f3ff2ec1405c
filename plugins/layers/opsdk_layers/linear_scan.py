"""The recurrence h = a * h + x along the last axis, from h = 0, as in a state space model."""

import opsdk

BODY = """
    acc_t h = 0;
    for (int i = 0; i < n; ++i) out[i] = h = a[i] * h + x[i];
"""

linear_scan = (
    opsdk.build_op("linear_scan")
    .Inputs(["A", "X"])
    .Outputs(["Out"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.rowwise("(n),(n)->(n)", BODY)))
    .DeriveGrad()
    .Build()
)
