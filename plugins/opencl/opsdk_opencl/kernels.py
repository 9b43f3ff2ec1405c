"""The standard ops: which kernel of cl/ each launches, and how it walks its tensors."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from opsdk import Context, Tensor, dtypes
from opsdk_opencl.programs import program, read
from opsdk_opencl.walks import broadcasting, over, walk

_TERMS = 8  # The inputs of one launch of cl/sum.cl.
_LESS, _EQUAL, _GREATER, _UNORDERED = 1, 2, 4, 8  # As in cl/compare.cl.


def _run(ctx: Context, file: str, dtype: Any, tensors: Sequence[Tensor], *attrs: Any) -> None:
    code, buffers = program(read("walks", file), dtype), [x.span.handle for x in tensors]
    ctx.stream.launch(code, tensors[:-1], tensors[-1:], (buffers, *attrs), name=file)


def _wrapping(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """In OpenCL C, only unsigned integers are sure to wrap."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype


def size(x: Tensor, ctx: Context) -> None:
    (out,) = ctx.outputs
    _run(ctx, "size", out.dtype, [out], "size", *over(1, [walk(out)]), np.int64(x.size))


def add_n(xs: list[Tensor], ctx: Context) -> None:
    (out,) = ctx.outputs
    wide = "float32" if out.dtype in dtypes.HALF else out.dtype
    partial = ctx.empty(out.shape, wide) if len(xs) > _TERMS else out
    for start in range(0, len(xs), _TERMS):
        terms = (xs[start : start + _TERMS] * _TERMS)[:_TERMS]
        tensors = [*terms, partial, out]
        progress = np.int64(start), np.int64(len(xs) - start)
        _run(ctx, "sum", _wrapping(out.dtype), tensors, *broadcasting(tensors), *progress)


def add_n_grad(xs: list[Tensor], out_grad: Tensor, ctx: Context) -> None:
    for x_grad in ctx.outputs[0]:
        if x_grad.size:
            ctx.stream.copy(x_grad, out_grad)


def tile(x: Tensor, repeat_times: list[int], ctx: Context) -> None:
    (out,) = ctx.outputs
    bits = x.dtype if x.dtype.itemsize > 8 else np.dtype(f"u{x.dtype.itemsize}")  # Fewer builds.
    _run(ctx, "tile", bits, [x, out], *broadcasting([x, out]))


def tile_grad(x: Tensor, out_grad: Tensor, repeat_times: list[int], ctx: Context) -> None:
    (x_grad,) = ctx.outputs
    elements, copies, stride = [], [], 1
    for size, repeats in zip_longest(x.shape[::-1], repeat_times[::-1], fillvalue=1):
        elements.append((size, stride))
        copies.append((repeats, size * stride))
        stride *= size * repeats
    walks = [walk(out_grad, elements), walk(out_grad, copies), walk(x_grad)]
    attrs = *over(x.size, walks), np.int64(out_grad.size // x.size)
    _run(ctx, "tile_grad", _wrapping(x.dtype), [out_grad, x_grad], "tile_grad", *attrs)


def _comparison(outcomes: int) -> Callable[..., None]:
    def compare(x: Tensor, y: Tensor, ctx: Context) -> None:
        tensors = [x, y, *ctx.outputs]
        _run(ctx, "compare", x.dtype, tensors, *broadcasting(tensors), np.int32(outcomes))

    return compare


KERNELS: list[tuple[str, Callable[..., object], Literal["contiguous", "elementwise"]]] = [
    ("size", size, "contiguous"),
    ("sum", add_n, "elementwise"),
    ("sum_grad", add_n_grad, "contiguous"),
    ("tile", tile, "contiguous"),
    ("tile_grad", tile_grad, "contiguous"),
    ("equal", _comparison(_EQUAL), "elementwise"),
    ("not_equal", _comparison(_LESS | _GREATER | _UNORDERED), "elementwise"),
    ("less_than", _comparison(_LESS), "elementwise"),
    ("less_equal", _comparison(_LESS | _EQUAL), "elementwise"),
    ("greater_than", _comparison(_GREATER), "elementwise"),
    ("greater_equal", _comparison(_GREATER | _EQUAL), "elementwise"),
]
