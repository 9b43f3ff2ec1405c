"""Ops, inputs and a module for the tests of PyTorch."""

import runpy
from functools import reduce
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves

import opsdk
from frameworks import zoo
from opsdk import Grad, Optional, ops
from support import ROOT, declare, make_op

_FILES = (ROOT / "plugins/layers/opsdk_layers").glob("[a-z]*.py")
layers = SimpleNamespace(**{it.stem: runpy.run_path(str(it))[it.stem] for it in _FILES})

moments = (
    declare(
        opsdk.rowwise(
            "(n),(n)->(),(n),()",
            """
            for (int i = 0; i < n; ++i) {
                out[i] = k * sin(x[i]) * (has_weight ? weight[i] : 1);
                total += x[i] * x[i];
            }
            count = n;""",
        ),
        ["X", Optional("Weight")],
        ["Total", "Out", "Count"],
        ["k: float = 2"],
        "moments",
    )
    .SetInferDtypeFn(lambda x, weight: [x, x, "int64"])
    .DeriveGrad()
    .Build()
)

# Its grad op lets the gradient through, which no differentiation of its kernel would.
rounded = (
    declare(opsdk.elementwise("out = rint(x);"), name="rounded")
    .SetGradOp(make_op(opsdk.elementwise("x_grad = out_grad;"), [Grad("Out")], [Grad("X")]))
    .Build()
)


def layer_inputs(rows):
    """Inputs for each of the eight layers. Those with a first size of `rows` are batches."""
    x, y, weight = torch.randn(rows, 3, 8), torch.rand(rows, 3, 8), torch.randn(8)
    labels = torch.randint(8, (rows, 3)).index_fill(1, torch.tensor(1), -100)
    return {
        "rms_norm": (x, weight),
        "layer_norm": (x, weight, torch.randn(8)),
        "softmax": (x,),
        "cross_entropy": (x, labels),
        "rope": (x, torch.randn(3, 4), torch.randn(3, 4)),
        "swiglu": (x, y),
        "gelu": (x,),
        "linear_scan": (y, x),
    }


def with_gradients(function, *inputs):
    """The outputs, followed by the gradients that the inputs have."""
    inputs = [it.detach().requires_grad_(it.is_floating_point()) for it in inputs]
    outputs = tree_leaves(function(*inputs))
    loss = reduce(torch.add, (it.sin().sum() for it in outputs if it.requires_grad))
    grads = torch.autograd.grad(loss, [it for it in inputs if it.requires_grad], allow_unused=True)
    return *outputs, *(grad for grad in grads if grad is not None)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *inputs):
        return self.function(*inputs)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.norm = torch.nn.Parameter(torch.randn(4)), zoo.rms_norm

    def forward(self, x):
        y = self.norm(x, self.weight, epsilon=1e-3)
        return ops.tile(zoo.multiply(zoo.swiglu(y, self.weight), 2.0), [2, 1])

    def native(self, x):
        y = torch.nn.functional.rms_norm(x, [4], self.weight, 1e-3)
        return (torch.nn.functional.silu(y) * self.weight * 2).tile(2, 1)
