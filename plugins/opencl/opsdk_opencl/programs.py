"""The format "opencl". Attrs are a kernel's name, each (grid, group, offset), and its values."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from opsdk import Context, Program, Tensor, errors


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
    if untyped := [each for each in values if not isinstance(each, np.generic | np.ndarray)]:
        raise errors.InvalidTypeError(f"{name}: values must have NumPy types, received {untyped}")
    # A kernel's pointer is to the start of a buffer, so a view from further in goes by a copy.
    copies = {x: ctx.empty(x.shape, x.dtype) for x in (*inputs, *outputs) if x.span.offset}
    for view, copy in copies.items():
        ctx.stream.copy(copy, view)
    sides = [[copies.get(x, x) for x in side] for side in (inputs, outputs)]
    if all(grid):
        code = program(source, (*inputs, *outputs)[0].dtype)
        attrs = name, [(tuple(grid), group and tuple(group), None)], *values
        ctx.stream.launch(code, sides[0], sides[1], attrs, name=name)
    for view in copies.keys() & set(outputs):
        ctx.stream.copy(view, copies[view])
