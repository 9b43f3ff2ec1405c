"""The ops that stand in for a scan: `cumsum`, and `prefix` for any other associative operation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from opsdk.compiler import tensors
from opsdk.compiler.c_types import BOOL
from opsdk.compiler.graph import Node, merged

Parts: TypeAlias = tuple[Node, ...]


class Prefix(NamedTuple):
    """Combines each element with all that come before it. The node's args are an element's parts.

    `combined` is a small graph of its own, from the stand-ins `earlier` and `later`.
    """

    axis: Node
    earlier: Parts
    later: Parts
    combined: Parts


def cumsum(value: Node, axis: Node) -> Node:
    return value.graph.node("cumsum", value.dtype, (value,), axis, merged([value.axes, (axis,)]))


def prefix(parts: Parts, axis: Node, combine: Callable[[Parts, Parts], Parts]) -> Parts:
    """A part that is a constant, and that combining leaves as it is, is not carried along."""
    graph = axis.graph
    moving = {at for at, part in enumerate(parts) if part.op != "const"}
    while True:
        earlier, later = (
            tuple(graph.carry(it.dtype, ()) if at in moving else it for at, it in enumerate(parts))
            for _ in range(2)
        )
        combined = combine(earlier, later)
        changed = {at for at, part in enumerate(parts) if combined[at] is not part}
        if changed <= moving:
            break
        moving |= changed
    kept = sorted(moving)
    args, *sides = (tuple(side[at] for at in kept) for side in (parts, earlier, later, combined))
    whole = _prefix(args, Prefix(axis, *sides))
    return tuple(
        _part(whole, kept.index(at)) if at in moving else it for at, it in enumerate(parts)
    )


def _prefix(args: Sequence[Node], detail: Prefix) -> Node:
    axes = merged([*(each.axes for each in args), (detail.axis,)])
    return detail.axis.graph.node("prefix", BOOL, tuple(args), detail, axes)


def _part(whole: Node, position: int) -> Node:
    return whole.graph.node("part", whole.args[position].dtype, (whole,), position)


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """Return the same op on other operands, be it one of these or one of the compiler's."""
    match node.op:
        case "cumsum":
            return cumsum(args[0], node.detail)
        case "prefix":
            return _prefix(args, node.detail)
        case "part":
            return _part(args[0], node.detail)
    return tensors.rebuilt(node, args)
