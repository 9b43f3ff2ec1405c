"""SwiGLU, silu(gate) * up, fused into one pass over memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import opsdk

floating = opsdk.dispatch_floating_and_half_types


def reference(gate: NDArray[Any], up: NDArray[Any]) -> NDArray[Any]:
    wide = gate.astype(np.float64)
    return np.asarray(wide / (1 + np.exp(-wide)) * up.astype(np.float64), gate.dtype)


swiglu = (
    opsdk.build_op("swiglu")
    .Inputs(["Gate", "Up"])
    .Outputs(["Out"])
    .SetKernelFn(floating(opsdk.elementwise("out = gate * sigmoid(gate) * up;")))
    .DeriveGrad()
    .SetReferenceFn(reference)
    .Build()
)
swiglu_grad = swiglu.grad_op

if __name__ == "__main__":
    projected = np.random.default_rng(0).standard_normal((2, 8), np.float32)
    print(swiglu(projected[:, :4], projected[:, 4:]))  # Both halves are read where they lie.
