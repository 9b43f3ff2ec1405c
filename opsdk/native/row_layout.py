"""Where the rows of a call's contiguous tensors lie, for a backend that runs the format "rows"."""

from collections.abc import Collection, Sequence
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from opsdk.runtime.shapes import Shape, broadcast_shapes

_MOST_PARTS = 4096
_LONGEST_RUN = 256

_Axis: TypeAlias = tuple[int, list[int]]
"""A size, and each tensor's stride."""


class RowLayout(NamedTuple):
    shape: Shape
    """The leading axes, merged where they can be. There is at least one."""
    strides: tuple[Shape, ...]
    """For each tensor, its stride in elements on each of those axes, and 0 for a broadcast."""
    cores: tuple[Shape, ...]
    """For each tensor, the shape of one row."""
    length: int
    """The value of `opsdk_length`. For row r, `opsdk_index` is r times this."""
    summed: tuple[int, ...]
    """The outputs that get the sum over the rows that share them, which is 0 if there are none."""
    parts: int
    """Into how many runs to cut the rows, each with its own totals. The shapes alone fix it."""


def lay_out(
    shapes: Sequence[Shape], ranks: Sequence[int], gradients: Collection[int], is_elementwise: bool
) -> RowLayout:
    leading = [shape[: len(shape) - rank] for shape, rank in zip(shapes, ranks, strict=True)]
    cores = [shape[len(own) :] for shape, own in zip(shapes, leading, strict=True)]
    axes = _merged_axes(leading, list(map(prod, cores)))
    rows, length = prod(size for size, _ in axes), 1
    summed = tuple(k for k in gradients if prod(leading[k]) != rows)

    size, strides = axes[-1]
    if is_elementwise and set(strides) == {1}:
        length = gcd(size, _LONGEST_RUN)
        axes[-1] = size // length, [length] * len(shapes)
        cores = [(length,)] * len(shapes)

    parts = min(rows // length, _MOST_PARTS)
    if totals := sum(prod(shapes[k]) for k in summed):
        # The parts' totals take at most an eighth as many elements as the rows do.
        parts = min(parts, rows // length * sum(map(prod, cores)) // totals // 8)
    sizes, by_axis = zip(*axes, strict=True)
    by_tensor = tuple(zip(*by_axis, strict=True))
    return RowLayout(sizes, by_tensor, tuple(cores), length, summed, max(parts, 1))


def _merged_axes(leading: Sequence[Shape], widths: Sequence[int]) -> list[_Axis]:
    axes: list[_Axis] = []
    whole = broadcast_shapes(*leading)
    padded = [(1,) * (len(whole) - len(own)) + own for own in leading]
    for axis, size in enumerate(whole):
        strides = [
            (own[axis] != 1) * prod(own[axis + 1 :]) * width
            for own, width in zip(padded, widths, strict=True)
        ]
        if size == 1:
            continue
        merges = axes and axes[-1][1] == [size * stride for stride in strides]
        axes.append((size * axes.pop()[0] if merges else size, strides))
    return axes or [(1, [0] * len(leading))]
