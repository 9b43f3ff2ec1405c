"""A module made of ops, beside its twin in PyTorch's own."""

import runpy
from types import SimpleNamespace

import torch

from frameworks import zoo
from opsdk import ops
from support import ROOT

_FILES = (ROOT / "plugins/layers/opsdk_layers").glob("[a-z]*.py")
layers = SimpleNamespace(**{it.stem: runpy.run_path(str(it))[it.stem] for it in _FILES})


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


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
