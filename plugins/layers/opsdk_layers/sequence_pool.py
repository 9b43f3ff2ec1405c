"""Pooling the rows of each sequence in a batch, where a LoD says how long each one is."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import opsdk
from opsdk import LoD
from opsdk.errors import enforce, enforce_eq

Shape = tuple[int, ...]

# The SDK has checked the offsets against x, so the kernel can trust them.
BODY = """
    bool is_max = !strcmp(mode, "max"), is_mean = !strcmp(mode, "mean");
    int64_t width = x_shape[1];
    OPSDK_PARALLEL_FOR(sequence, out_shape[0]) {
        int64_t start = x_lod[sequence], stop = x_lod[sequence + 1];
        data_t *pooled = out + sequence * width;
        for (int64_t j = 0; j < width; ++j) pooled[j] = start < stop ? x[start * width + j] : 0;
        for (const data_t *row = x + (start + 1) * width; row < x + stop * width; row += width)
            for (int64_t j = 0; j < width; ++j)
                pooled[j] = !is_max ? pooled[j] + row[j]
                            : row[j] > pooled[j] || isnan(row[j]) ? row[j] : pooled[j];
        if (is_mean && start < stop)
            for (int64_t j = 0; j < width; ++j) pooled[j] /= stop - start;
    }
"""

MODES: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "max": np.max}


def infer_shape(x: Shape, x_lod: Shape, mode: str) -> Shape:
    enforce_eq(len(x), 2, "x must be a matrix")
    enforce(mode in MODES, f"mode must be one of {list(MODES)}, received {mode!r}")
    return (x_lod[0] - 1, x[1])


def reference(x: NDArray[Any], x_lod: NDArray[Any], mode: str = "sum") -> NDArray[Any]:
    out = np.zeros((len(x_lod) - 1, x.shape[1]), x.dtype)
    for sequence, (start, stop) in enumerate(pairwise(x_lod)):
        if start < stop:
            out[sequence] = MODES[mode](x[start:stop], axis=0)
    return out


def examples(rng: "np.random.Generator", dtype: DTypeLike) -> Iterator[Any]:
    for mode in MODES:
        for lengths in [3], [2, 0, 5, 1], rng.integers(0, 9, 300):
            offsets = np.cumsum([0, *lengths])
            yield (rng.standard_normal((offsets[-1], 67)).astype(dtype), offsets), {"mode": mode}


sequence_pool = (
    opsdk.build_op("sequence_pool")
    .Inputs(["X", LoD("X")])
    .Outputs(["Out"])
    .Attrs(["mode: str = 'sum'"])
    .SetKernelFn(opsdk.dispatch_floating_types(opsdk.c_kernel(BODY)))
    .SetInferShapeFn(infer_shape)
    .SetReferenceFn(reference)
    .SetExamplesFn(examples)
    .Build()
)

if __name__ == "__main__":
    words = opsdk.to_tensor([[1.0], [3.0], [5.0], [7.0], [9.0]], "npu", lod=[[0, 2, 5]])
    print(sequence_pool(words, mode="mean").numpy())
