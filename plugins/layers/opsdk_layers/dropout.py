"""Dropout. The seed and an element's position decide its fate, so the gradient has its mask."""

import opsdk

BODY = """
    OPSDK_CHECK(0 <= p && p <= 1, "p must be between 0 and 1");
    out = OPSDK_UNIFORM(seed, OPSDK_INDEX) < p ? 0 : x * (acc_t)(1 / (1 - p));
"""

dropout = (
    opsdk.build_op("dropout")
    .Inputs(["X", "Seed"])
    .Outputs(["Out"])
    .Attrs(["p: float = 0.5"])
    .SetInputDtypes({"Seed": "int64"})
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(opsdk.elementwise(BODY)))
    .DeriveGrad()
    .Build()
)
