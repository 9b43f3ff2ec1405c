"""The ops that move between axes: take, fold and scan. Each is the others' derivative."""

import math
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from opsdk.compiler.c_types import BOOL
from opsdk.compiler.graph import (
    Axes,
    Node,
    apply,
    both,
    cast,
    conjuncts,
    count_of,
    either,
    merged,
    negation,
    select,
    walk,
    without,
)
from opsdk.compiler.indices import at_least, confined, inverted
from opsdk.dtypes import DType

Kind: TypeAlias = Literal["sum", "max", "min"]

STRUCTURAL = frozenset({"input", "carry", "peek", "take", "fold", "scan", "before", "after"})
"""Any other op maps its operands, element by element."""


class Fold(NamedTuple):
    """Combines a value over some axes. With `onto`, each goes to the place that its index names.

    The node's args are the value, and an index for each axis of `onto`. A max or a min passes over
    NaN.
    """

    kind: Kind
    over: Axes
    onto: Axes


class Scan(NamedTuple):
    """A recurrence. The node's args are each carry's first value, and then each one's next."""

    axis: Node
    carries: tuple[Node, ...]
    is_reversed: bool


def identity(kind: Kind, dtype: DType) -> float:
    if kind == "sum" or dtype == BOOL:
        return kind == "min"
    least, most = (-math.inf, math.inf) if dtype.kind == "f" else _limits(dtype)
    return least if kind == "max" else most


def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def take(value: Node, at: Mapping[Node, Node]) -> Node:
    """Return a value with other indices in place of some of its axes."""
    at = {it: at[it] for it in value.axes if it in at and at[it] is not it}
    if not at:
        return value
    if value.op == "and":  # Whatever does not move can then still be seen to hold.
        return both(*(take(each, at) for each in conjuncts(value)))
    indices = {axis: confined(index, count_of(axis)) for axis, index in at.items()}
    if value.op == "axis":
        return indices[value]
    axes = dict.fromkeys(it for axis in value.axes for it in indices.get(axis, axis).axes)
    args = value, *indices.values()
    return value.graph.node("take", value.dtype, args, tuple(indices), tuple(axes))


def fold(kind: Kind, value: Node, over: Axes, onto: Mapping[Node, Node] | None = None) -> Node:
    """Reduce a value, or with `onto`, which has an index for each new axis, scatter it."""
    graph, nothing = value.graph, identity(kind, value.dtype)
    if value.is_const(nothing) or not (over or onto):
        return value
    if onto:
        moving = merged(index.axes for index in onto.values())
        value = fold(kind, value, without(over, moving))
        over = tuple(axis for axis in over if axis in moving)
        if found := inverted(list(onto.values()), over, list(onto)):
            return select(found[1], take(value, found[0]), nothing)
    elif absent := without(over, value.axes):
        value = fold(kind, value, without(over, absent))
        for count in map(count_of, absent):
            if kind == "sum":
                value *= cast(at_least(count, 0), value.dtype)
            elif value.is_real:
                value = select(apply("==", value, value), value, nothing)
            value = select(count > 0, value, nothing)
        return value
    indices = {axis: confined(index, count_of(axis)) for axis, index in (onto or {}).items()}
    args = value, *indices.values()
    axes = *without(merged(each.axes for each in args), over), *indices
    node = graph.node("fold", value.dtype, args, Fold(kind, over, tuple(indices)), axes)
    node.varies |= any(axis.varies for axis in over)
    return node


def domain(node: Node) -> Axes:
    """Return the axes over which a fold's loops run."""
    return merged([*(each.axes for each in node.args), node.detail.over])


def scan(recurrence: Scan, args: Sequence[Node]) -> Node:
    graph, axes = recurrence.axis.graph, merged(each.axes for each in recurrence.carries)
    node = graph.node("scan", BOOL, tuple(args), recurrence, axes)
    node.carries -= set(recurrence.carries)
    return node


def before(scanned: Node, position: int) -> Node:
    """Return a carry's tape: its value as each iteration finds it."""
    carry = scanned.detail.carries[position]
    return scanned.graph.node("before", carry.dtype, (scanned,), position, carry.axes)


def after(scanned: Node, position: int) -> Node:
    carry = scanned.detail.carries[position]
    axes = without(carry.axes, [scanned.detail.axis])
    return scanned.graph.node("after", carry.dtype, (scanned,), position, axes)


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """Return the same op on other operands."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    first, *rest = args
    node.graph.line = node.line
    match node.op:
        case "take":
            return take(first, dict(zip(node.detail, rest, strict=True)))
        case "fold":
            kind, over, onto = node.detail
            return fold(kind, first, over, dict(zip(onto, rest, strict=True)))
        case "scan":
            return scan(node.detail, args)
        case "before" | "after":
            return (before if node.op == "before" else after)(first, node.detail)
        case "cast":
            return cast(first, node.dtype)
        case "and" | "or" | "not" | "select":
            return {"and": both, "or": either, "not": negation, "select": select}[node.op](*args)  # type: ignore[operator,no-any-return]
    return apply(node.op, *args, dtype=node.dtype)


class Substitution:
    """Replaces what depends on some carries, as each becomes known. No node is rebuilt twice."""

    def __init__(self, carries: Collection[Node]) -> None:
        self._carries = frozenset(carries)
        self._known: dict[Node, Node] = {}

    def define(self, pairs: Iterable[tuple[Node, Node]]) -> None:
        self._known.update(pairs)

    def __call__(self, root: Node) -> Node:
        def is_open(node: Node) -> bool:
            return node not in self._known and not self._carries.isdisjoint(node.carries)

        partial: dict[Node, Node] = {}
        found = ChainMap(self._known, partial)
        for node in filter(is_open, walk([root], lambda it: it.args if is_open(it) else ())):
            new = rebuilt(node, [found.get(each, each) for each in node.args])
            (self._known if self._carries.isdisjoint(new.carries) else partial)[node] = new
        return found.get(root, root)
