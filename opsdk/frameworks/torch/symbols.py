"""The symbols that stand for Python's numbers while PyTorch traces."""

from typing import Any

import torch

from opsdk.call.op import Op

SYMBOLS = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}


def specialised(value: Any) -> Any:
    """With each symbol as a plain number, which ties the compiled code to its value."""
    if isinstance(value, list | tuple):
        return list(map(specialised, value))
    return SYMBOLS[type(value)](value) if type(value) in SYMBOLS else value


def as_tensors(op: Op, inputs: list[Any]) -> list[object]:
    """With a 0-d tensor for each symbol that takes the dispatch dtype whatever its value is."""
    order = op.schema.dispatch_order
    lead = next((n for n in order if isinstance(inputs[n], torch.Tensor | list | tuple)), None)
    if lead is None or not isinstance(inputs[lead], torch.Tensor):
        return inputs
    like, inference = inputs[lead], op.declaration.inference
    is_inexact = like.is_floating_point() or like.is_complex()
    # An earlier input would become the dispatch input, and so lend its shape.
    first = 0 if inference.broadcasts or inference.shape_fn else lead

    def as_tensor(value: object) -> object:
        if type(value) is torch.SymInt and (is_inexact or like.dtype is torch.int64):
            return torch.scalar_tensor(value, dtype=torch.int64).to(like.dtype)
        if type(value) is torch.SymFloat and is_inexact:  # Only arithmetic keeps it a symbol.
            return (torch.ones((), dtype=torch.float64) * value).to(like.dtype)
        return value

    return [*inputs[:first], *map(as_tensor, inputs[first:])]
