"""Indices that move in even steps: a `take` is then a slice, and a scatter is padding.

Each function gives None where the sizes leave doubt as to what lies past an array's ends.
"""

from collections.abc import Mapping
from typing import NamedTuple

from opsdk.compiler.graph import Node, without
from opsdk.decomposition.layout import Layout, Value
from opsdk.decomposition.libraries.portable import Array, Library, Size


class Window(NamedTuple):
    """The indices `start + step * axis`, or with no axis just `start`."""

    axis: Node | None
    start: Size
    step: int

    def span(self, layout: Layout) -> tuple[Size, Size]:
        """Return the least index, and how many elements it is from there to the greatest."""
        reach = 0 if self.axis is None else self.step * (layout.length(self.axis) - 1)
        return (self.start, reach + 1) if self.step >= 0 else (self.start + reach, 1 - reach)


def sliced(layout: Layout, value: Value, at: Mapping[Node, Window], fill: Array) -> Value | None:
    """What lies past an end is masked later, or else fails a check, and so may be anything."""
    library, renamed = layout.library, {old: it.axis for old, it in at.items() if it.axis}
    names = [*renamed.values(), *without(value.axes, at)]
    if len(set(names)) < len(names):  # It is a diagonal.
        return None
    for old, window in at.items():
        array, axes = layout.ending_in(value, old)
        start, count = window.span(layout)
        if (run := _run(layout, array, start, count, fill, abs(window.step) or 1)) is None:
            return None
        if window.axis is None:
            value = Value(library.xp.squeeze(run, axis=-1), axes[:-1])
        else:
            value = Value(_in_direction(library, run, window), axes)
    return Value(value.array, tuple(renamed.get(axis, axis) for axis in value.axes))


def placed(layout: Layout, value: Value, onto: Mapping[Node, Window], fill: Array) -> Value | None:
    library, renamed = layout.library, {it.axis: new for new, it in onto.items() if it.axis}
    if len(renamed) < len(onto):
        return None
    for old, new in renamed.items():
        window, (array, axes) = onto[new], layout.ending_in(value, old)
        array = _in_direction(library, array, window)
        if gaps := abs(window.step) - 1:
            spaced = layout.padded(library.xp.expand_dims(array, axis=-1), 0, gaps, fill)
            array = layout.flattened(spaced, 2)
        start, _ = window.span(layout)
        if (run := _run(layout, array, -start, layout.length(new), fill)) is None:
            return None
        value = Value(run, axes)
    return Value(value.array, tuple(renamed.get(axis, axis) for axis in value.axes))


def _in_direction(library: Library, array: Array, window: Window) -> Array:
    return library.xp.flip(array, axis=-1) if window.step < 0 else array


def _run(
    layout: Layout, array: Array, start: Size, count: Size, fill: Array, step: int = 1
) -> Array | None:
    """Return every `step`th of `count` consecutive elements, with `fill` for those past an end."""
    library = layout.library
    before, after = (_excess(library, it) for it in (-start, start + count - array.shape[-1]))
    if before is None or after is None:
        return None
    if not (library.is_natural(count - 1) and library.is_natural(count - before - after)):
        return None
    first = start + before
    return library.slice(layout.padded(array, before, after, fill), first, first + count, step)


def _excess(library: Library, size: Size) -> Size | None:
    if library.is_empty(size):
        return 0
    return size if library.is_natural(size) else None
