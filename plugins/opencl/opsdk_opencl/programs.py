"""Programs. A launch's attrs: buffers, a kernel's name, each (grid, group, offset), and values."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from opsdk import Call, Context, Element, Program, Tensor, errors
from opsdk_opencl.walks import broadcasting

_ALIGNMENT = 4096  # Any device can start a sub-buffer here. Other views go by way of a copy.


@cache
def read(*names: str) -> str:
    return "".join(Path(__file__).with_name("cl").joinpath(f"{n}.cl").read_text() for n in names)


@lru_cache(maxsize=512)
def program(source: str, dtype: np.dtype[Any]) -> Program:
    start = f"#define OPSDK_DATA opsdk_{dtype}\n#define OPSDK_DATA_IS_{dtype}\n{read('types')}"
    return Program("opencl", f'{start}#line 1 "source"\n{source}')


def element_source(element: Element) -> str:
    if any(dtype.kind == "c" for dtype in element.tensors):
        raise errors.UnimplementedError("elementwise: OpenCL C has no complex arithmetic")
    pointers = {f"opsdk_{k}": f"__global opsdk_{each} *" for k, each in enumerate(element.tensors)}
    names = pointers | {"opsdk_walks": "opsdk_table"}
    for name, dtype, kind, _ in element.parameters:
        names[name] = f"__global const opsdk_{dtype} *" if kind == "array" else f"opsdk_{dtype}"
    return read("types", "walks", "c_dialect") + Template(read("elementwise")).substitute(
        parameters=", ".join(f"{c_type} {name}" for name, c_type in names.items()),
        arguments=", ".join(names),
        moves=" ".join(f"OPSDK_MOVE({k});" for k in range(len(pointers))),
        last=len(pointers) - 1,
        preamble=element.preamble,
        statements=element.statements,
    )


def element_attrs(element: Element, call: Call) -> tuple[Any, ...]:
    """What a launch in the format "opencl" would have, ending with room for a check's message."""
    slots = [slot for slot in (*call.inputs, *call.outputs) if slot is not None]
    tensors = [x for slot in slots for x in (slot if isinstance(slot, list) else [slot])]
    values = [parameter.value(call.attrs) for parameter in element.parameters]
    failure = np.zeros(256 * element.has_checks, np.uint8)
    return [x.span.handle for x in tensors], *broadcasting(tensors), *values, failure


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
    if isinstance(inputs, Tensor) or isinstance(outputs, Tensor) or np.ndim(grid) != 1:
        raise errors.InvalidTypeError(f"{name}: inputs, outputs and grid must each be a list")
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
