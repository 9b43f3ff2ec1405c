"""Writes the stored fixtures. In this folder, with opsdk 0.1.0, run `python - < record.py`.

Python reads the script from its input so that no fixture names the folder.
"""

import json
import operator
import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import opsdk
from opsdk import Grad, LoD, Optional, Tensor, TensorArray, Vec, build_op, ops, to_tensor
from opsdk.cli import main
from opsdk.dtypes import DTypeSet, as_dtype
from opsdk.errors import OutOfRangeError, enforce, enforce_eq
from opsdk.native import prebuilt
from opsdk.native.paddle import strict

assert opsdk.__version__ == "0.1.0"
assert sys.version_info[:2] == (3, 11)

PADDLE = """#include "paddle/extension.h"
using Tensors = std::vector<paddle::Tensor>;
using Shape = std::vector<int64_t>;
Tensors Twice(const paddle::Tensor &x) { return {paddle::add(x, x)}; }
std::vector<Shape> AlwaysOne(Shape) { return {{1}}; }
PD_BUILD_OP(twice).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Twice))
    .SetInferShapeFn(PD_INFER_SHAPE(AlwaysOne));
PD_BUILD_GRAD_OP(twice).Inputs({paddle::Grad("Out")}).Outputs({paddle::Grad("X")})
    .SetKernelFn(PD_KERNEL(Twice));
"""

scratch = Path(tempfile.mkdtemp())
pack = shutil.copytree("pack", scratch / "pack")
(scratch / "twice.cc").write_text(PADDLE)


def declare(name, kernel, inputs=("X",), outputs=("Out",)):
    return build_op(name).Inputs(inputs).Outputs(outputs).SetKernelFn(kernel)


def store(name, value):
    Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(value, protocol=0))


store("published", ops.tile)
store("python", declare("negate", operator.neg).SetShareLoD({"X": "Out"}).Build())

slope = opsdk.elementwise("x_grad = x > 0 ? out_grad : alpha * out_grad;")
leaky_grad = declare("leaky_grad", slope, ["X", Grad("Out")], [Grad("X")]).Attrs(["alpha: float"])
leaky = opsdk.dispatch_floating_types(opsdk.elementwise("out = x > 0 ? x : alpha * x;"))
leaky = declare("leaky", leaky).Attrs(["alpha: float = 0.5"]).SetGradOp(leaky_grad.Build())
store("elementwise", leaky.Build())

body = "for (int n = 0; n < ys_size; ++n) out[0] += WEIGHT * ys[n][0]; out[1] = x_lod[1];"
store(
    "c_kernel",
    build_op("accumulate")
    .Inputs([Vec("Ys"), "X", LoD("X"), Optional("Z")])
    .Outputs(["Out"])
    .SetKernelFn(opsdk.c_kernel(body, preamble="#define WEIGHT 10"), "npu", layout="strided")
    .SetDispatchInput("X")
    .SetInplaceMap({"X": "Out"})
    .Build(),
)

source_kernel = opsdk.c_source(pack / "step.c", "step", flags=["-DTIMES=2"])
store("c_source", declare("step", source_kernel).Build())

twice = opsdk.load("twice", [scratch / "twice.cc"], ["-O0"]).twice
store("loaded", {"op": twice, "grad_op": twice.grad_op, "strict": strict(twice)})

store("tensor", to_tensor([[1], [2], [3]], "npu:1", dtype="bfloat16", lod=[[0, 2], [0, 1, 3]]))
store("device", opsdk.device("xpu:1"))


# Each of these goes by value, together with the globals that it uses.
def uses_names(x):
    enforce(x.min() >= 0, "x is negative", error=OutOfRangeError)
    enforce_eq(x.dtype, as_dtype("float64"), "x is not a double")
    (tensor,) = TensorArray([to_tensor(x)])
    assert isinstance(tensor, Tensor)
    return opsdk.ops.sum([tensor, tensor]).numpy()


@opsdk.dispatch_floating_types
def decorated(x):
    return x + 1


declare("used", decorated).Build()(1.0)  # A kernel that has been used has more to store.
elementwise_kernel = opsdk.elementwise("out = x + 2;")
body_kernel = opsdk.c_kernel("*out = *x + THREE;", preamble="enum { THREE = 3 };")
x_grad, floating, small = Grad("X"), opsdk.dispatch_floating_types, DTypeSet(["int8", "float16"])

BY_VALUE = {
    "names": uses_names,
    "python_kernel": lambda x: decorated(x) + declare("inner", decorated).Build()(x),
    "elementwise": lambda x: declare("inner", elementwise_kernel).Build()(x),
    "c_kernel": lambda x: declare("inner", body_kernel).Build()(x),
    "slot": lambda x: declare("inner", np.negative, [x_grad]).Build()(x_grad=x),
    "dispatch": lambda x: declare("inner", floating(lambda x: -x)).Build()(x),
    "dtype_set": lambda x: x * len(small | ["bool"]) if x.dtype in small else x,
}
for name, kernel in BY_VALUE.items():
    store(f"by_value_{name}", declare(name, kernel).Build())

# Exporting runs no kernel, so this one only has to fit the op.
shift = declare("promised_shift", lambda x, y, bias, k: x, ["X", "Y", Optional("Bias")])
shift = shift.Attrs(["k: int"]).Build()


class Model(torch.nn.Module):
    def forward(self, x):
        tiled = ops.tile(x, [2])
        return shift(ops.sum([tiled, tiled]), 0.5, None, 1), shift(x, 3, x, 2)


program = torch.export.export(Model(), (torch.ones(2),))
for node in program.graph.nodes:
    node.meta.pop("stack_trace", None)  # It names the folder that PyTorch is installed in.
torch.export.save(program, "exported.pt2")

with mock.patch.object(prebuilt, "store", wraps=prebuilt.store) as stores:
    assert main(["prebuild", str(pack)]) == 0
builds = {}
for (_, identity, recipe), _ in stores.call_args_list:
    key, (source,) = prebuilt._key(identity), recipe.sources
    path = f"generated/{key}/{source.path}" if source.text else f"pack/{Path(source.path).name}"
    if source.text:
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(source.text)
    inputs = json.loads((pack / f"_prebuilt/{key}.json").read_text())["inputs"]
    builds[key] = {"source": path, "flags": recipe.flags, "inputs": inputs}
Path("generated/builds.json").write_text(json.dumps(builds, indent=2) + "\n")
shutil.rmtree(scratch)
