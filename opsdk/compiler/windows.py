"""Indices that slide along a row, as those of a shift or a convolution do.

Such an index may leave its row near an end, so it is confined, and that keeps C from reading
whole vectors. But most blocks of a loop lie clear of the ends, and need no confining.
"""

from typing import NamedTuple

from opsdk.compiler.graph import Node, count_of, walk
from opsdk.compiler.indices import affine, as_constant, polynomial, split

_LONGEST_STEP = 4


class Window(NamedTuple):
    """The index `offset + step * axis`, which has to stay below `size`."""

    step: int
    offset: Node
    size: Node


def window(index: Node, axis: Node) -> Window | None:
    """Return what a confined index stands for, if it moves evenly with an axis."""
    found = split(index.args[0], axis) if index.op == "confined" else None
    return Window(*found, index.args[1]) if found and found[0] else None


def sliding_axis(node: Node) -> tuple[frozenset[Node], Node] | None:
    """For `x[i - j]`, read or added to, return both axes, and the one that runs along x."""
    places = node.detail if node.op == "take" else node.detail.onto if node.op == "fold" else ()
    if not places:
        return None
    index = node.args[-1].args[0] if node.args[-1].op == "confined" else node.args[-1]
    form = affine(polynomial(index), index.axes)
    slopes = form.slopes.items() if form else ()
    axes = [axis for axis, it in slopes if 0 < abs(as_constant(it) or 0) <= _LONGEST_STEP]
    if len(axes) < 2:
        return None
    # If no length comes from that of x, an output's does, and outputs are declared last.
    along = max(axes, key=lambda axis: (count_of(places[-1]) in walk([axis]), axis.id))
    return frozenset(axes), along
