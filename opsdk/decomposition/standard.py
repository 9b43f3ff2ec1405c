"""The standard ops, whose kernels are written by hand, in an array library's operations."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from opsdk.call.op import Op
from opsdk.compiler.c_types import INDEX
from opsdk.decomposition import maps
from opsdk.decomposition.libraries.portable import Array, Library
from opsdk.dtypes import traits
from opsdk.runtime.shapes import pad_left
from opsdk.standard import compare, size, sum, tile

_RELATIONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}


def _widened(library: Library, x: Array) -> Array:
    dtype = library.dtype_of(x)
    return x if dtype.kind == "c" else library.astype(x, library.held(dtype))


def _compared(
    relation: Callable[[Array, Array], Array], library: Library, x: Array, y: Array
) -> Array:
    dtype = library.dtype_of(x)
    if traits(dtype).kind == "bool":
        return relation(*(library.astype(it, library.held(INDEX)) for it in (x, y)))
    return relation(*(maps.ordered(library, _widened(library, it), dtype) for it in (x, y)))


def _sum(library: Library, xs: Sequence[Array]) -> Array:
    return reduce(operator.add, (_widened(library, x) for x in xs))


def _sum_grad(library: Library, xs: Sequence[Array], out_grad: Array) -> list[Array]:
    def is_empty(x: Array) -> bool:
        return any(map(library.is_empty, x.shape))

    return [x if is_empty(x) else out_grad for x in xs]


def _blocks(x: Array, repeats: Sequence[int]) -> list[tuple[int, int]]:
    """Return for each axis of a tiling how many times x is repeated, and its own size."""
    rank = max(x.ndim, len(repeats))
    return list(zip(pad_left(tuple(repeats), rank), pad_left(x.shape, rank), strict=True))


def _tile(library: Library, x: Array, repeats: Sequence[int]) -> Array:
    xp, blocks = library.xp, _blocks(x, repeats)
    one = xp.reshape(x, tuple(each for _, size in blocks for each in (1, size)))
    repeated = xp.broadcast_to(one, tuple(each for block in blocks for each in block))
    return xp.reshape(repeated, tuple(map(math.prod, blocks)))


def _tile_grad(library: Library, x: Array, out_grad: Array, repeats: Sequence[int]) -> Array:
    shape = tuple(each for block in _blocks(x, repeats) for each in block)
    copies = library.xp.reshape(_widened(library, out_grad), shape)
    return library.xp.reshape(
        library.reduce("sum", copies, tuple(range(0, len(shape), 2))), x.shape
    )


RULES: dict[Op, Callable[..., Array]] = {
    **{op: partial(_compared, _RELATIONS[op.name]) for op in compare.OPS},
    size.size: lambda library, x: library.scalar(math.prod(x.shape), library.held(INDEX)),
    sum.sum: _sum,
    sum.sum_grad: _sum_grad,
    sum.sum_grad_grad: _sum,
    tile.tile: _tile,
    tile.tile_grad: _tile_grad,
    tile.tile_grad_grad: _tile,
}
"""Each takes the library, the op's inputs and its attrs, and returns the op's one output."""

ELEMENTWISE = frozenset([*compare.OPS, *sum.OPS])
