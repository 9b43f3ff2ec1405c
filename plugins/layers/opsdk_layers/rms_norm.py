"""RMSNorm over the last axis, with its gradient. Rows run in parallel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import opsdk
from opsdk import Grad
from opsdk.errors import enforce_eq

Shape = tuple[int, ...]

floating = opsdk.dispatch_floating_and_half_types

INVERSE_RMS = """
    static acc_t inverse_rms(const data_t *row, int64_t width, double epsilon) {
        double squares = 0;
        for (int64_t j = 0; j < width; ++j) {
            double value = OPSDK_LOAD(row, j);
            squares += value * value;
        }
        return 1 / sqrt(squares / width + epsilon);
    }
"""

FORWARD = """
    int64_t width = weight_numel;
    OPSDK_PARALLEL_FOR(row, x_numel / width) {
        int64_t start = row * width;
        acc_t scale = inverse_rms(x + start, width, epsilon);
        for (int64_t j = 0; j < width; ++j)
            OPSDK_STORE(out, start + j, OPSDK_LOAD(x, start + j) * scale * OPSDK_LOAD(weight, j));
    }
"""

BACKWARD = """
    int64_t width = weight_numel, rows = x_numel / width;
    acc_t *scales = OPSDK_SCRATCH(acc_t, rows);
    OPSDK_PARALLEL_FOR(row, rows) {
        const data_t *values = x + row * width, *grads = out_grad + row * width;
        acc_t scale = scales[row] = inverse_rms(values, width, epsilon), dot = 0;
        for (int64_t j = 0; j < width; ++j)
            dot += OPSDK_LOAD(grads, j) * OPSDK_LOAD(weight, j) * OPSDK_LOAD(values, j);
        acc_t pull = dot * scale * scale / width;
        for (int64_t j = 0; j < width; ++j) {
            acc_t direct = OPSDK_LOAD(grads, j) * OPSDK_LOAD(weight, j);
            OPSDK_STORE(x_grad, row * width + j, scale * (direct - OPSDK_LOAD(values, j) * pull));
        }
    }

    acc_t *totals = memset(OPSDK_SCRATCH(acc_t, width), 0, width * sizeof(acc_t));
    for (int64_t row = 0; row < rows; ++row)
        for (int64_t j = 0, at = row * width; j < width; ++j, ++at)
            totals[j] += OPSDK_LOAD(out_grad, at) * OPSDK_LOAD(x, at) * scales[row];
    for (int64_t j = 0; j < width; ++j) OPSDK_STORE(weight_grad, j, totals[j]);
"""


def infer_shape(x: Shape, weight: Shape) -> Shape:
    enforce_eq(len(weight), 1, "weight must be 1-d")
    enforce_eq(x[-1:], weight, "weight must be as long as the last axis of x")
    return x


def infer_grad_shapes(x: Shape, weight: Shape, out_grad: Shape) -> list[Shape]:
    enforce_eq(out_grad, infer_shape(x, weight), "out_grad must have the shape of x")
    return [x, weight]


def reference(x: NDArray[Any], weight: NDArray[Any], epsilon: float = 1e-6) -> NDArray[Any]:
    wide = x.astype(np.float64)
    rms = np.sqrt(np.sum(wide * wide, -1, keepdims=True) / max(len(weight), 1) + epsilon)
    return np.asarray(wide / rms * weight.astype(np.float64), x.dtype)


def examples(rng: "np.random.Generator", dtype: DTypeLike) -> Iterator[Any]:
    for shape in (7,), (3, 5), (2, 3, 33), (0, 4), (600, 129):
        x, weight = rng.standard_normal(shape), rng.standard_normal(shape[-1])
        yield (x.astype(dtype), weight.astype(dtype)), {}


def grad_examples(rng: "np.random.Generator", dtype: DTypeLike) -> Iterator[Any]:
    for (x, weight), _ in examples(rng, dtype):
        yield (x, weight, rng.standard_normal(x.shape).astype(dtype)), {"epsilon": 1e-6}


rms_norm_grad = (
    opsdk.build_op("rms_norm_grad")
    .Inputs(["X", "Weight", Grad("Out")])
    .Outputs([Grad("X"), Grad("Weight")])
    .Attrs(["epsilon: float"])
    .SetKernelFn(floating(opsdk.c_kernel(BACKWARD, preamble=INVERSE_RMS)))
    .SetInferShapeFn(infer_grad_shapes)
    .SetExamplesFn(grad_examples)
    .Build()
)

rms_norm = (
    opsdk.build_op("rms_norm")
    .Inputs(["X", "Weight"])
    .Outputs(["Out"])
    .Attrs(["epsilon: float = 1e-6"])
    .SetKernelFn(floating(opsdk.c_kernel(FORWARD, preamble=INVERSE_RMS)))
    .SetInferShapeFn(infer_shape)
    .SetGradOp(rms_norm_grad)
    .SetReferenceFn(reference)
    .SetExamplesFn(examples)
    .Build()
)

if __name__ == "__main__":
    print(rms_norm(np.array([[3, 4], [6, 8]], np.float32), np.ones(2, np.float32)))
