"""Walks, which tell each work item where its element of a tensor is. cl/walks.cl reads them."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain, zip_longest
from typing import Any

import numpy as np

from opsdk import Tensor

_GROUP = 256  # One size for every launch, because PoCL compiles a kernel anew for each.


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


def over(count: int, walks: Sequence[list[int]]) -> tuple[Any, ...]:
    """The grid and the group for `count` work items, then the arguments `count` and `walks`."""
    starts = accumulate(map(len, walks[:-1]), initial=len(walks))
    table = np.array([*starts, *chain(*walks)], np.int64)
    return (math.ceil(count / _GROUP) * _GROUP,), (_GROUP,), np.int64(count), table


def broadcasting(tensors: Sequence[Tensor]) -> tuple[Any, ...]:
    """As `over`, for the last tensor's shape, after the name of the kernel that suits."""
    out = tensors[-1]
    if all(x.size == out.size for x in tensors):
        return "opsdk_dense", *over(out.size, [walk(x) for x in tensors])
    return "opsdk_strided", *over(out.size, [tiled(x, out.shape) for x in tensors])
