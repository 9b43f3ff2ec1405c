"""The standard ops in NumPy. They work block by block, so that temporaries stay small."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import opsdk

Array = NDArray[Any]

_BLOCK = 1 << 15  # elements


def _blocks(shape: tuple[int, ...]) -> Iterator[Any]:
    """Indices that cut an array into views of its own rank, in row-major order."""
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= _BLOCK:
        axis, inner = axis - 1, inner * shape[axis - 1]
    if not axis:
        yield (...,)
        return
    step = _BLOCK // inner
    for outer in np.ndindex(shape[: axis - 1]):
        for start in range(0, shape[axis - 1], step):
            yield (*(slice(n, n + 1) for n in outer), slice(start, start + step), ...)


def _accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype in opsdk.dtypes.HALF else dtype


def size(x: Array) -> int:
    return x.size


def add_n(xs: list[Array], ctx: opsdk.Context, data_t: np.dtype[Any]) -> None:
    (out,) = ctx.outputs
    with np.errstate(all="ignore"):
        for block in _blocks(out.shape):
            total = xs[0][block].astype(_accumulator(data_t))
            for x in xs[1:]:
                np.add(total, x[block], out=total)
            out[block] = total


def add_n_grad(xs: list[Array], out_grad: Array, ctx: opsdk.Context) -> None:
    for x_grad in ctx.outputs[0]:
        if x_grad.size:
            x_grad[...] = out_grad


def _by_repeat(tiled: Array, x: Array, repeat_times: list[int]) -> tuple[Array, int]:
    """View a tiled array with its repeats as leading axes, and count those.

    Axes of size 1 are left out, which keeps the rank within NumPy's limit.
    """
    rank = max(x.ndim, len(repeat_times))
    repeats = [1] * (rank - len(repeat_times)) + repeat_times
    sizes = [1] * (rank - x.ndim) + list(x.shape)
    pairs = [each for pair in zip(repeats, sizes, strict=True) for each in enumerate(pair)]
    axes = [(is_size, length) for is_size, length in pairs if length != 1]
    order = sorted(range(len(axes)), key=lambda axis: axes[axis][0])
    split = tiled.reshape([length for _, length in axes])
    return split.transpose(order), sum(not is_size for is_size, _ in axes)


def tile(x: Array, repeat_times: list[int], ctx: opsdk.Context) -> None:
    copies, _ = _by_repeat(ctx.outputs[0], x, repeat_times)
    copies[...] = x.squeeze()


def tile_grad(x: Array, out_grad: Array, repeat_times: list[int], ctx: opsdk.Context) -> None:
    """Adds one repeat after another: `np.sum` would add pairwise, and round otherwise."""
    (x_grad,) = ctx.outputs
    if not out_grad.size:
        x_grad[...] = 0
        return
    copies, leading = _by_repeat(out_grad, x, repeat_times)
    target, wide = x_grad.squeeze(), _accumulator(x_grad.dtype)
    with np.errstate(all="ignore"):
        for block in _blocks(target.shape):
            terms = copies[(slice(None),) * leading + block]
            width, total = math.prod(terms.shape[leading:]), None
            for piece in _blocks(terms.shape):
                rows = terms[piece].astype(wide, order="C").reshape(-1, width)
                if total is not None:
                    rows[0] += total
                total = np.add.accumulate(rows, dtype=wide)[-1] if len(rows) > 1 else rows[0]
            target[block] = np.reshape(total, terms.shape[leading:])  # type: ignore[arg-type]


def _comparison(relation: np.ufunc) -> Callable[..., None]:
    def compare(x: Array, y: Array, ctx: opsdk.Context) -> None:
        with np.errstate(invalid="ignore"):
            relation(x, y, out=ctx.outputs[0])

    return compare


KERNELS: list[tuple[str, Callable[..., object], Literal["strided", "elementwise"]]] = [
    ("size", size, "strided"),
    ("sum", add_n, "elementwise"),
    ("sum_grad", add_n_grad, "strided"),
    ("tile", tile, "strided"),
    ("tile_grad", tile_grad, "strided"),
    ("equal", _comparison(np.equal), "elementwise"),
    ("not_equal", _comparison(np.not_equal), "elementwise"),
    ("less_than", _comparison(np.less), "elementwise"),
    ("less_equal", _comparison(np.less_equal), "elementwise"),
    ("greater_than", _comparison(np.greater), "elementwise"),
    ("greater_equal", _comparison(np.greater_equal), "elementwise"),
]
