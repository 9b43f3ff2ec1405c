"""Six classic CUDA kernels as ops, for the tests and the benchmark."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import opsdk

FOLDER = Path(__file__).with_name("kernels")


class Classic(NamedTuple):
    name: str
    reference: Callable
    infer_shape: Callable
    shapes: list
    """Of inputs that take several blocks, the last of which is not full."""
    dtype: str = "float32"

    @property
    def source(self):
        return FOLDER / f"{self.name}.cu"

    def op(self, source=None):
        kernel = opsdk.c_source(source or self.source, self.name, include_dirs=FOLDER)
        return (
            opsdk.build_op(self.name)
            .Inputs(["X", "Y"][: len(self.shapes)])
            .Outputs(["Out"])
            .SetInferShapeFn(self.infer_shape)
            .SetKernelFn(opsdk.dispatch_types(self.dtype)(kernel))
            .SetReferenceFn(self.reference)
            .SetExamplesFn(lambda rng, dtype: [(self.inputs(), {})])
            .Build()
        )

    def inputs(self, shapes=None):
        rng = np.random.default_rng(0)
        scale = 1000 if self.dtype == "int32" else 1
        return tuple((rng.random(it) * scale).astype(self.dtype) for it in shapes or self.shapes)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def histogram(x):
    return np.bincount(x % 64, minlength=64).astype(np.int32)


CLASSICS = [
    Classic("reduction", lambda x: x.sum(), lambda x: [()], [(1000,)]),
    Classic("transpose", lambda x: x.T.copy(), lambda x: [x[::-1]], [(45, 70)]),
    Classic("matmul", lambda x, y: x @ y, lambda x, y: [(x[0], y[1])], [(20, 40), (40, 18)]),
    Classic("scan", lambda x: x.cumsum(-1), lambda x: [x], [(3, 300)]),
    Classic("histogram", histogram, lambda x: [(64,)], [(1500,)], "int32"),
    Classic("softmax", softmax, lambda x: [x], [(7, 100)]),
]
