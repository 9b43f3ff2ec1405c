"""RMSNorm over the last axis. The squares are summed in double, where a float cannot overflow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import opsdk
from opsdk.errors import enforce_eq

Shape = tuple[int, ...]

floating = opsdk.dispatch_floating_and_half_types

FORWARD = """
    double squares = 0;
    for (int i = 0; i < n; ++i) squares += (double)x[i] * x[i];
    acc_t scale = 1 / sqrt(squares / n + epsilon);
    for (int i = 0; i < n; ++i) out[i] = x[i] * scale * weight[i];
"""


def infer_shape(x: Shape, weight: Shape) -> Shape:
    enforce_eq(len(weight), 1, "weight must be 1-d")
    return x


def reference(x: NDArray[Any], weight: NDArray[Any], epsilon: float = 1e-6) -> NDArray[Any]:
    wide = x.astype(np.float64)
    rms = np.sqrt(np.sum(wide * wide, -1, keepdims=True) / max(len(weight), 1) + epsilon)
    return np.asarray(wide / rms * weight.astype(np.float64), x.dtype)


def examples(rng: "np.random.Generator", dtype: DTypeLike) -> Iterator[Any]:
    for shape in (7,), (3, 5), (2, 3, 33), (0, 4), (600, 129):
        x, weight = rng.standard_normal(shape), rng.standard_normal(shape[-1])
        yield (x.astype(dtype), weight.astype(dtype)), {}


rms_norm = (
    opsdk.build_op("rms_norm")
    .Inputs(["X", "Weight"])
    .Outputs(["Out"])
    .Attrs(["epsilon: float = 1e-6"])
    .SetKernelFn(floating(opsdk.rowwise("(n),(n)->(n)", FORWARD)))
    .SetInferShapeFn(infer_shape)
    .DeriveGrad()
    .SetReferenceFn(reference)
    .SetExamplesFn(examples)
    .Build()
)
rms_norm_grad = rms_norm.grad_op

if __name__ == "__main__":
    print(rms_norm(np.array([[3, 4], [6, 8]], np.float32), np.ones(2, np.float32)))
