"""An op pack with each kind of C kernel, and each part of a declaration that a key covers."""

from pathlib import Path

import numpy as np

import opsdk
from opsdk import Grad, Optional, Vec


def declare(name, inputs, outputs, kernel, dtype="float32"):
    builder = opsdk.build_op(name).Inputs(inputs).Outputs(outputs)
    return builder.SetKernelFn(opsdk.dispatch_types(dtype)(kernel))


scale_grad = (
    declare("scale_grad", [Grad("Out")], [Grad("X")], opsdk.elementwise("x_grad = k * out_grad;"))
    .Attrs(["k: float"])
    .Build()
)
scale = (
    declare("scale", ["X", Optional("Bias")], ["Out"], opsdk.elementwise("out = k * x + bias;"))
    .Attrs(["k: float = 2"])
    .SetGradOp(scale_grad)
    .Build()
)

ACCUMULATE = """
    OPSDK_CHECK(weights_size == ys_size, "each of Ys needs a weight");
    OPSDK_PARALLEL_FOR(i, x_numel) EACH(n) out[i] += weights[n] * ys[n][i];
"""
EACH = "#define EACH(n) for (int64_t n = 0; n < ys_size; ++n)"
accumulate = (
    declare("accumulate", ["X", Vec("Ys")], ["Out"], opsdk.c_kernel(ACCUMULATE, preamble=EACH))
    .Attrs(["weights: std::vector<int>"])
    .SetInplaceMap({"X": "Out"})
    .Build()
)

TAKE = """
    OPSDK_ALLOC(out, index_numel);
    for (int64_t i = 0; i < index_numel; ++i) OPSDK_STORE(out, i, OPSDK_LOAD(x, index[i]));
"""
take = (
    declare("take", ["X", "Index"], ["Out"], opsdk.c_kernel(TAKE), "float16")
    .SetInferShapeFn(lambda x, index: (-1,))
    .SetInferDtypeFn(lambda x, index: x)
    .SetExamplesFn(lambda rng, dtype: [((np.ones(1, dtype), [0]), {})])
    .Build()
)

STEP = opsdk.c_source(Path(__file__).with_name("step.c"), "step", flags=["-DTIMES=2"])
step = declare("step", ["X"], ["Out"], STEP, "int64").Build()
