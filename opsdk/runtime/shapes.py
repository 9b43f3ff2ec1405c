"""Shapes, and tensors described by their dtypes and shapes alone."""

import math
from functools import lru_cache
from operator import mul
from typing import NamedTuple, Protocol, TypeAlias

from opsdk.dtypes import DType, as_dtype
from opsdk.errors import InvalidArgumentError

Shape: TypeAlias = tuple[int, ...]

MAX_RANK = 64
MAX_BYTES = 2**63 - 1


class Spec(NamedTuple):
    """A tensor without its data. -1 marks a size that only the kernel can tell."""

    dtype: DType
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


class Shaped(Protocol):
    """An ndarray, a Tensor or a Spec."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> Shape: ...


def spec_of(array: Shaped) -> Spec:
    dtype = array.dtype
    return Spec(dtype if dtype.isnative else as_dtype(dtype), array.shape)


def matches(shape: Shape, inferred: Shape) -> bool:
    return len(shape) == len(inferred) and all(
        wanted in (size, -1) for size, wanted in zip(shape, inferred, strict=True)
    )


def checked_nbytes(shape: Shape, dtype: DType) -> int:
    """The size of a contiguous tensor, if one of this shape can exist."""
    if len(shape) > MAX_RANK:
        raise InvalidArgumentError(f"the rank must be at most {MAX_RANK}, received {len(shape)}")
    if any(size < 0 for size in shape):
        raise InvalidArgumentError(f"sizes must not be negative, received shape {shape}")
    # An empty tensor's strides must fit as well, so its zeros do not count.
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_BYTES:
        raise InvalidArgumentError(f"the size of {dtype} {shape} overflows 64 bits")
    return math.prod(shape) * dtype.itemsize


def pad_left(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)


def tiled_shape(shape: Shape, repeats: Shape) -> Shape:
    """The shape that `numpy.tile` gives."""
    rank = max(len(shape), len(repeats))
    return tuple(map(mul, pad_left(repeats, rank), pad_left(shape, rank)))


@lru_cache(maxsize=256)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """As `numpy.broadcast_shapes`, which stops at rank 32."""
    rank = max(map(len, shapes), default=0)
    result = []
    for sizes in zip(*(pad_left(shape, rank) for shape in shapes), strict=True):
        others = set(sizes) - {1}
        if len(others) > 1:
            listed = " and ".join(map(str, shapes))
            raise InvalidArgumentError(f"shapes {listed} cannot be broadcast together")
        result.append(others.pop() if others else 1)
    return tuple(result)


def broadcast_axes(shape: Shape, target: Shape) -> Shape | None:
    """The axes of `target` along which `shape` is repeated, or None if it does not broadcast."""
    if len(shape) > len(target):
        return None
    padded = pad_left(shape, len(target))
    axes = tuple(axis for axis, size in enumerate(padded) if size != target[axis])
    return axes if all(padded[axis] == 1 for axis in axes) else None


def expands(shape: Shape, target: Shape) -> bool:
    """Whether `shape` is not `target`, but broadcasts to it."""
    return shape != target and broadcast_axes(shape, target) is not None
