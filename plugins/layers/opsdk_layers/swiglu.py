"""SwiGLU, silu(gate) * up, fused into one pass over memory."""

import numpy as np

import opsdk

floating = opsdk.dispatch_floating_and_half_types

swiglu = (
    opsdk.build_op("swiglu")
    .Inputs(["Gate", "Up"])
    .Outputs(["Out"])
    .SetKernelFn(floating(opsdk.elementwise("out = gate * sigmoid(gate) * up;")))
    .DeriveGrad()
    .Build()
)
swiglu_grad = swiglu.grad_op

if __name__ == "__main__":
    projected = np.random.default_rng(0).standard_normal((2, 8), np.float32)
    print(swiglu(projected[:, :4], projected[:, 4:]))  # Both halves are read where they lie.
