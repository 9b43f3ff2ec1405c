"""Arrays whose last axes are the graph's, and the ways in which elements move along those."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from opsdk.compiler.c_types import BOOL, INT
from opsdk.compiler.graph import Axes, Node, merged, without
from opsdk.compiler.tensors import Kind
from opsdk.decomposition.libraries.portable import Array, Library, Size


class Value(NamedTuple):
    """An array that ends in these axes. Those before them are a call's, and broadcast."""

    array: Array
    axes: Axes

    @property
    def leading(self) -> tuple[Size, ...]:
        return tuple(self.array.shape[: self.array.ndim - len(self.axes)])


class Window(NamedTuple):
    """The indices `start + step * axis`, or with no axis just `start`."""

    axis: Node | None
    start: Size
    step: int


def broadcast_shape(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    """Return the shape of them all, which are known to broadcast. No symbol stands for 1."""
    rank = max(map(len, shapes), default=0)
    columns = zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes), strict=True)
    return tuple(next((it for it in sizes if not is_one(it)), 1) for sizes in columns)


def is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1


class Mover:
    def __init__(self, library: Library, length: Callable[[Node], Size]) -> None:
        self._library, self._xp, self._length = library, library.xp, length

    def aligned(self, value: Value, axes: Axes) -> Array:
        """Return an array that ends in these axes, with the size 1 for any that it lacks."""
        array, first = value.array, len(value.leading)
        order = [first + value.axes.index(axis) for axis in axes if axis in value.axes]
        if order != sorted(order):
            array = self._xp.permute_dims(array, (*range(first), *order))
        if len(order) == len(axes) or not array.ndim:
            return array
        return array[(..., *(slice(None) if axis in value.axes else None for axis in axes))]

    def spread(self, value: Value, axes: Axes, leading: Sequence[Size] | None = None) -> Array:
        """Return an array that ends in these axes at their full lengths."""
        array = self.aligned(value, axes)
        if leading is None and len(value.axes) == len(axes):
            return array
        shape = (*(value.leading if leading is None else leading), *map(self._length, axes))
        return self._xp.broadcast_to(array, shape)

    def _filled(self, array: Array, count: Size, fill: Array) -> Array:
        return self._xp.broadcast_to(fill, (*array.shape[:-1], count))

    def _padded(self, array: Array, before: Size, after: Size, fill: Array) -> Array:
        ends = [
            None if self._is_none(it) else self._filled(array, it, fill) for it in (before, after)
        ]
        parts = [part for part in (ends[0], array, ends[1]) if part is not None]
        return self._xp.concat(parts, axis=-1) if len(parts) > 1 else array

    def _is_none(self, size: Size) -> bool:
        return self._library.is_natural(-size)

    def _occupied(self, value: Value, axes: Axes, fill: Array) -> Value:
        """Give an element to each of these axes that may have none."""
        for axis in axes:
            if not self._library.is_natural(self._length(axis) - 1):
                order = (*without(value.axes, [axis]), axis)
                value = Value(self._padded(self.aligned(value, order), 0, 1, fill), order)
        return value

    def _merged_last(self, array: Array, count: int) -> Array:
        """Make one axis of the last few."""
        kept = array.ndim - count
        shape = (*array.shape[:kept], math.prod(array.shape[kept:]))
        return array if count == 1 else self._xp.reshape(array, shape)

    def _split_last(self, array: Array, axes: Axes) -> Array:
        shape = (*array.shape[:-1], *map(self._length, axes))
        return array if len(axes) == 1 else self._xp.reshape(array, shape)

    def reduced(self, kind: Kind, value: Value, over: Axes, nothing: Array) -> Value:
        axes = (*without(over, value.axes), *value.axes)
        value = Value(self.spread(value, axes), axes)
        if kind != "sum":
            value = self._occupied(value, over, nothing)
        positions = tuple(value.axes.index(axis) - len(axes) for axis in over)
        is_flag = self._library.dtype_of(value.array) == BOOL
        numbers = self._library.astype(value.array, INT) if is_flag else value.array
        array = self._library.reduce(kind, numbers, positions)
        return Value(array != 0 if is_flag else array, without(value.axes, over))

    def _excess(self, size: Size) -> Size | None:
        if self._is_none(size):
            return 0
        return size if self._library.is_natural(size) else None

    def _run(self, array: Array, start: Size, count: Size, fill: Array) -> Array | None:
        """Return consecutive elements, unless there is doubt as to how many are past each end."""
        before, after = self._excess(-start), self._excess(start + count - array.shape[-1])
        if before is None or after is None or not self._library.is_natural(count - 1):
            return None
        if not self._library.is_natural(count - before - after):
            return None
        return self._padded(array, before, after, fill)[
            ..., start + before : start + before + count
        ]

    def _span(self, window: Window) -> tuple[Size, Size]:
        """Return the least index of a window, and how far it reaches from there."""
        reach = 0 if window.axis is None else window.step * (self._length(window.axis) - 1)
        return (window.start, reach + 1) if window.step >= 0 else (window.start + reach, 1 - reach)

    def sliced(self, value: Value, at: dict[Node, Window], fill: Array) -> Value | None:
        """Return a `take` as slices, if the sizes allow. An element past an end may be anything."""
        array, axes = value
        new = [window.axis for window in at.values() if window.axis is not None]
        if len({*new, *without(axes, at)}) < len(new) + len(without(axes, at)):
            return None
        for old, window in at.items():
            # Each goes last in turn, and then first, where its new name is not mistaken for an old.
            rest = without(axes, [old])
            run = self._run(
                self.aligned(Value(array, axes), (*rest, old)), *self._span(window), fill
            )
            if run is None:
                return None
            if window.axis is None:
                array, axes = run[..., 0], rest
            else:
                run = run[..., :: abs(window.step)] if abs(window.step) > 1 else run
                array = self._xp.flip(run, axis=-1) if window.step < 0 else run
                axes = (*rest, old)
        return Value(array, tuple(at[it].axis or it if it in at else it for it in axes))

    def placed(self, value: Value, onto: dict[Node, Window], fill: Array) -> Value | None:
        """Return a scatter as padding, if the sizes allow. No two elements go to one place."""
        sources = {window.axis: axis for axis, window in onto.items() if window.axis}
        if len(sources) < len(onto):
            return None
        axes = (*without(value.axes, sources), *sources)
        array = self.spread(value, axes)
        for old, new in sources.items():
            window, order = onto[new], (*without(axes, [old]), old)
            array, axes = self.aligned(Value(array, axes), order), order
            array = self._xp.flip(array, axis=-1) if window.step < 0 else array
            if abs(window.step) > 1:
                gaps = self._padded(array[..., None], 0, abs(window.step) - 1, fill)
                array = self._merged_last(gaps, 2)
            if (array := self._run(array, -self._span(window)[0], self._length(new), fill)) is None:
                return None
        return Value(array, tuple(sources.get(axis, axis) for axis in axes))

    def _flat_index(self, indices: Sequence[Value], sizes: Sequence[Size], axes: Axes) -> Value:
        first, *others = (self.aligned(index, axes) for index in indices)
        for index, size in zip(others, sizes[1:], strict=True):
            first = first * self._library.scalar(size, self._library.dtype_of(index)) + index
        shape = (*broadcast_shape(*(it.leading for it in indices)), *(1,) * len(axes))
        return Value(first if first.ndim else self._xp.reshape(first, shape), axes)

    def gathered(self, value: Value, at: dict[Node, Value], fill: Array) -> Value:
        kept = without(value.axes, at)
        own = without(merged(index.axes for index in at.values()), kept)
        table = self.aligned(self._occupied(value, tuple(at), fill), (*kept, *at))
        flat = self._flat_index(list(at.values()), table.shape[-len(at) :], (*kept, *own))
        pair = self._merged_last(table, len(at)), self._merged_last(flat.array, len(own))
        rank = max(each.ndim for each in pair)
        table, index = (each[(*[None] * (rank - each.ndim), ...)] for each in pair)
        return Value(self._split_last(self._library.gather(table, index), own), (*kept, *own))

    def scattered(
        self, kind: Kind, value: Value, over: Axes, onto: dict[Node, Value], nothing: Array
    ) -> Value:
        library = self._library
        kept = without(merged(each.axes for each in (value, *onto.values())), over)
        sizes, axes = list(map(self._length, onto)), (*kept, *over)
        flat = self._flat_index(list(onto.values()), sizes, axes)
        shape = (*broadcast_shape(value.leading, flat.leading), *map(self._length, axes))
        index, values = (
            self._merged_last(self._xp.broadcast_to(each, shape), len(over))
            for each in (flat.array, self.aligned(value, axes))
        )
        folded = self._filled(values, math.prod(sizes), nothing)
        if not any(map(self._is_none, (*sizes, *shape))):
            dtype = library.dtype_of(values)
            start, values = (
                library.astype(it, INT if dtype == BOOL else dtype) for it in (folded, values)
            )
            folded = library.astype(library.scatter(kind, start, index, values), dtype)
        return Value(self._split_last(folded, tuple(onto)), (*kept, *onto))
