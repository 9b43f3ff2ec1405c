"""The symbols that stand for Python's numbers while PyTorch traces."""

from typing import Any

import torch

from opsdk.call import losses
from opsdk.call.op import Op
from opsdk.call.torch_symbols import SYMBOLS
from opsdk.frameworks.torch.tensors import dtype_of, torch_dtype
from opsdk.runtime.numbers import number_as_array


def specialised(value: Any) -> Any:
    """With each symbol as a plain number, which ties the compiled code to its value."""
    if isinstance(value, list | tuple):
        return list(map(specialised, value))
    return SYMBOLS[type(value)](value) if type(value) in SYMBOLS else value


def as_tensors(op: Op, inputs: list[Any]) -> list[object]:
    """With a 0-d tensor for each symbol whose dtype is the same whatever its value is."""
    schema, inference = op.schema, op.declaration.inference
    dtypes = {index: torch_dtype(dtype) for index, dtype in schema.fixed_dtypes.items()}
    order = [index for index in schema.dispatch_order if index not in dtypes]
    leads = [n for n in order if isinstance(inputs[n], torch.Tensor | list | tuple)]
    leads = leads if schema.promotes else leads[:1]
    if all(isinstance(inputs[n], torch.Tensor) for n in leads) and (
        len({inputs[n].dtype for n in leads}) == 1
    ):
        # An earlier input would become the dispatch input, and so lend its shape.
        first = 0 if inference.broadcasts or inference.shape_fn else leads[0]
        dtypes = dict.fromkeys(range(first, len(inputs)), inputs[leads[0]].dtype) | dtypes
    return [
        _as_tensor(op, index, value, dtypes[index]) if index in dtypes else value
        for index, value in enumerate(inputs)
    ]


def _as_tensor(op: Op, index: int, value: Any, dtype: torch.dtype) -> object:
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if type(value) is torch.SymInt and (is_inexact or dtype is torch.int64):
        tensor = torch.scalar_tensor(value, dtype=torch.int64).to(dtype)
    elif type(value) is torch.SymFloat and is_inexact:  # Only arithmetic keeps it a symbol.
        tensor = (torch.ones((), dtype=torch.float64) * value).to(dtype)
    else:
        return value
    # Only the value that is being traced can be checked, or the code would be tied to it.
    if (number := value.node.hint) is not None:
        array = number_as_array(number, dtype_of(tensor))
        if losses.is_changed(number, array):
            losses.warn_of_number(op.declaration, index, number, array)
    return tensor
