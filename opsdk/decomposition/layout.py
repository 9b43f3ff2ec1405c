"""Arrays whose last axes are the graph's: aligning, padding and reducing them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opsdk.compiler.c_types import BOOL, INT
from opsdk.compiler.graph import Axes, Node, without
from opsdk.compiler.tensors import Kind
from opsdk.decomposition.libraries.portable import Array, Library, Size, is_one


class Value(NamedTuple):
    """An array that ends in these axes. Those before them are a call's, and broadcast.

    It may lack an axis of its node, along which it is then the same.
    """

    array: Array
    axes: Axes

    @property
    def leading(self) -> tuple[Size, ...]:
        return tuple(self.array.shape[: self.array.ndim - len(self.axes)])


def broadcast_shape(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    """Return the shape of them all, which are known to broadcast."""
    rank = max(map(len, shapes), default=0)
    columns = zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes), strict=True)
    return tuple(next((it for it in sizes if not is_one(it)), 1) for sizes in columns)


@dataclass(frozen=True)
class Layout:
    library: Library
    length: Callable[[Node], Size]

    def aligned(self, value: Value, axes: Axes) -> Array:
        """Return an array that ends in these axes, with the size 1 for any that it lacks."""
        xp, array, first = self.library.xp, value.array, len(value.leading)
        if not array.ndim:
            return array
        order = [first + value.axes.index(axis) for axis in axes if axis in value.axes]
        if order != sorted(order):
            array = xp.permute_dims(array, (*range(first), *order))
        for position, axis in enumerate(axes, first):
            array = array if axis in value.axes else xp.expand_dims(array, axis=position)
        return array

    def ending_in(self, value: Value, axis: Node) -> Value:
        axes = (*without(value.axes, [axis]), axis)
        return Value(self.spread(value, axes), axes)

    def spread(self, value: Value, axes: Axes, leading: Sequence[Size] | None = None) -> Array:
        """Return an array that ends in these axes at their full lengths."""
        array = self.aligned(value, axes)
        if leading is None and len(value.axes) == len(axes):
            return array
        shape = (*(value.leading if leading is None else leading), *map(self.length, axes))
        return self.library.xp.broadcast_to(array, shape)

    def filled(self, like: Array, count: Size, fill: Array) -> Array:
        """Return so many copies of a number, for each row of another array."""
        return self.library.xp.broadcast_to(fill, (*like.shape[:-1], count))

    def padded(self, array: Array, before: Size, after: Size, fill: Array) -> Array:
        head, tail = (
            [] if self.library.is_empty(count) else [self.filled(array, count, fill)]
            for count in (before, after)
        )
        return self.library.xp.concat([*head, array, *tail], axis=-1) if head or tail else array

    def occupied(self, value: Value, axes: Axes, fill: Array) -> Value:
        """Add an element to each of these axes that may have none."""
        for axis in axes:
            if not self.library.is_natural(self.length(axis) - 1):
                array, order = self.ending_in(value, axis)
                value = Value(self.padded(array, 0, 1, fill), order)
        return value

    def flattened(self, array: Array, count: int) -> Array:
        """Make one axis of the last few."""
        kept = array.ndim - count
        shape = (*array.shape[:kept], math.prod(array.shape[kept:]))
        return array if count == 1 else self.library.xp.reshape(array, shape)

    def unflattened(self, array: Array, axes: Axes) -> Array:
        shape = (*array.shape[:-1], *map(self.length, axes))
        return array if len(axes) == 1 else self.library.xp.reshape(array, shape)

    def reduced(self, kind: Kind, value: Value, over: Axes, nothing: Array) -> Value:
        library, axes = self.library, (*without(over, value.axes), *value.axes)
        value = Value(self.spread(value, axes), axes)
        array, axes = value if kind == "sum" else self.occupied(value, over, nothing)
        positions = tuple(axes.index(axis) - len(axes) for axis in over)
        if library.dtype_of(array) == BOOL:
            array = library.reduce(kind, library.astype(array, INT), positions) != 0
        else:
            array = library.reduce(kind, array, positions)
        return Value(array, without(axes, over))
