"""The format "opencl". Attrs: the buffers, a kernel's name, each (grid, group, offset), values."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from opsdk import Context, Program, Tensor, errors

_ALIGNMENT = 4096  # Any device can start a sub-buffer here. Other views go by way of a copy.


@cache
def read(*names: str) -> str:
    return "".join(Path(__file__).with_name("cl").joinpath(f"{n}.cl").read_text() for n in names)


@lru_cache(maxsize=512)
def program(source: str, dtype: np.dtype[Any]) -> Program:
    return Program("opencl", f"#define OPSDK_DATA opsdk_{dtype}\n{read('types')}#line 1\n{source}")


def launch(
    ctx: Context,
    source: str,
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    values: Sequence[np.generic | np.ndarray[Any, Any]] = (),
    *,
    grid: Sequence[int],
    group: Sequence[int] | None = None,
) -> None:
    """Queue the kernel `name` of some OpenCL C, with a pointer to each tensor, then the values.

    ```python
    launch(ctx, SOURCE, "scale", [x], ctx.outputs, [np.float32(alpha)], grid=[x.size])
    ```
    """
    if ctx.device.kind != "opencl":
        raise errors.InvalidArgumentError(f'{name} is for "opencl", but was called on {ctx.device}')
    if untyped := [each for each in values if not isinstance(each, np.generic | np.ndarray)]:
        raise errors.InvalidTypeError(f"{name}: values must have NumPy types, received {untyped}")
    tensors = *inputs, *outputs
    copies = {x: ctx.empty(x.shape, x.dtype) for x in tensors if x.span.offset % _ALIGNMENT}
    for view, copy in copies.items():
        ctx.stream.copy(copy, view)
    if all(grid):
        ins, outs = ([copies.get(x, x) for x in side] for side in (inputs, outputs))
        spans = [x.span for x in ins + outs]
        attrs = spans, name, [(tuple(grid), group and tuple(group), None)], *values
        ctx.stream.launch(program(source, tensors[0].dtype), ins, outs, attrs, name=name)
    for view in copies.keys() & set(outputs):
        ctx.stream.copy(view, copies[view])
