"""The op my_name: a leaky ReLU, until you make it your own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import opsdk
from opsdk import Grad

forward = opsdk.elementwise("out = x > 0 ? x : alpha * x;")
backward = opsdk.elementwise("x_grad = x > 0 ? out_grad : alpha * out_grad;")


def reference(x: NDArray[Any], alpha: float = 0.01) -> NDArray[Any]:
    """What the op means, in plain NumPy. `opsdk check` holds the kernels to it."""
    wide = x.astype(np.float64)
    return np.where(wide > 0, wide, alpha * wide).astype(x.dtype)


grad_op = (
    opsdk.build_op("my_name_grad")
    .Inputs(["X", Grad("Out")])
    .Outputs([Grad("X")])
    .Attrs(["alpha: float"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(backward))
    .Build()
)

op = (
    opsdk.build_op("my_name")
    .Inputs(["X"])
    .Outputs(["Out"])
    .Attrs(["alpha: float = 0.01"])
    .SetKernelFn(opsdk.dispatch_floating_and_half_types(forward))
    .SetGradOp(grad_op)
    .SetReferenceFn(reference)
    .Build()
)


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    registry.add_op(op)
