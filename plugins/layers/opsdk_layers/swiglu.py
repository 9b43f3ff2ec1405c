"""SwiGLU, silu(gate) * up, fused into one pass over memory, and its gradient."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import opsdk
from opsdk import Grad

floating = opsdk.dispatch_floating_and_half_types


def reference(gate: NDArray[Any], up: NDArray[Any]) -> NDArray[Any]:
    wide = gate.astype(np.float64)
    return np.asarray(wide / (1 + np.exp(-wide)) * up.astype(np.float64), gate.dtype)


backward = opsdk.elementwise("""
    acc_t sigmoid = 1 / (1 + exp(-gate));
    gate_grad = out_grad * up * sigmoid * (1 + gate * (1 - sigmoid));
    up_grad = out_grad * gate * sigmoid;
""")

swiglu_grad = (
    opsdk.build_op("swiglu_grad")
    .Inputs(["Gate", "Up", Grad("Out")])
    .Outputs([Grad("Gate"), Grad("Up")])
    .SetKernelFn(floating(backward))
    .Build()
)

swiglu = (
    opsdk.build_op("swiglu")
    .Inputs(["Gate", "Up"])
    .Outputs(["Out"])
    .SetKernelFn(floating(opsdk.elementwise("out = gate / (1 + exp(-gate)) * up;")))
    .SetGradOp(swiglu_grad)
    .SetReferenceFn(reference)
    .Build()
)

if __name__ == "__main__":
    projected = np.random.default_rng(0).standard_normal((2, 8), np.float32)
    print(swiglu(projected[:, :4], projected[:, 4:]))  # Both halves are read where they lie.
