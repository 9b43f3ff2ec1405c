"""Walks, which tell each work item where its element of a tensor is. cl/walks.cl reads them."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise, zip_longest
from typing import Any

import numpy as np

from opsdk import Tensor

_GROUPS = 256, 16, 1  # Few, because PoCL compiles a kernel anew for each size of group.


def walk(x: Tensor, axes: Sequence[tuple[int, int]] = ()) -> list[int]:
    """A walk over x, by a size and a stride for each axis, innermost first. Axes are merged."""
    merged = [1, 0]
    for size, stride in axes:
        if merged[-2] == 1 or stride == merged[-2] * merged[-1]:
            merged[-2:] = merged[-2] * size, stride if merged[-2] == 1 else merged[-1]
        elif size != 1:
            merged += size, stride
    return [x.span.offset // x.dtype.itemsize, *merged[:-2], 0, merged[-1]]


def tiled(x: Tensor, shape: Sequence[int]) -> list[int]:
    """The walk that repeats x to fill `shape`, which broadcasting is a case of."""
    axes, stride = [], 1
    for size, whole in zip_longest(x.shape[::-1], shape[::-1], fillvalue=1):
        axes += [(size, stride), (whole // size, 0)]
        stride *= size
    return walk(x, axes)


def over(width: int, walks: Sequence[list[int]], rows: int = 1) -> tuple[Any, ...]:
    """Ranges of exactly so many work items, since a bounds check stops vectorising; the table."""
    groups = _GROUPS if rows > 1 else _GROUPS[::2]
    edges = pairwise([0, *(width - width % group for group in groups)])
    ranges = [((b - a, rows), (n, 1), (a, 0)) for n, (a, b) in zip(groups, edges, strict=True)]
    table = [width, *accumulate(map(len, walks[:-1]), initial=len(walks) + 1), *chain(*walks)]
    return [each for each in ranges if all(each[0])], np.array(table, np.int64)


def broadcasting(tensors: Sequence[Tensor]) -> tuple[Any, ...]:
    """As `over`, for the last tensor's shape, after the name of the kernel that suits."""
    out = tensors[-1]
    if all(x.size == out.size for x in tensors):
        return "opsdk_dense", *over(out.size, [walk(x) for x in tensors])
    walks = [tiled(x, out.shape) for x in tensors]
    width = min(each[1] or out.size for each in walks)
    if width >= _GROUPS[0] and max(map(len, walks)) <= 9:  # A position, and four axes.
        return "opsdk_rows", *over(width, walks, out.size // width)
    return "opsdk_strided", *over(out.size, walks)
