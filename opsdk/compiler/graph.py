"""The graph: pure values, each of which is a tensor over the loops that it varies with.

A loop's counter is an *axis*. A node's `axes` are those that it depends on, so `x[i] * scale` has
one axis and `scale` has none. Operands broadcast by axis. tensors.py has the ops that close axes.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from opsdk.compiler.c_types import BOOL, INDEX, converted
from opsdk.compiler.source import InexpressibleError, Line
from opsdk.dtypes import DType

MOST_NODES = 500_000
_MOST_PARTS = 12

Axes: TypeAlias = tuple["Node", ...]
Operand: TypeAlias = "Node | float"

_COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}
_EXACT: dict[str, Callable[..., float]] = {
    **_COMPARISONS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "neg": operator.neg,
}


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """Equal values of one graph are the same node. Its operators build new ones."""

    graph: Graph
    id: int
    op: str
    dtype: DType
    args: tuple[Node, ...]
    detail: Any
    """What the op needs besides nodes: a constant's value, an input's name, a `Fold`."""
    axes: Axes
    """Outermost first, in the order that suits the memory which it reads."""
    carries: frozenset[Node]
    """The states of loops that it depends on, and that no scan within it binds."""
    varies: bool
    """Whether it may differ from one row to the next."""
    line: Line | None

    def __repr__(self) -> str:
        return repr(self.detail) if self.op == "const" else f"%{self.id}"

    def __add__(self, other: Operand) -> Node:
        return apply("+", self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply("-", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("*", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply("/", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("/", other, self)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __lt__(self, other: Operand) -> Node:
        return apply("<", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("<=", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("<", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("<=", other, self)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    def is_const(self, value: float) -> bool:
        return self.op == "const" and self.detail == value


class Graph:
    def __init__(self) -> None:
        self.line: Line | None = None
        """The line to which new nodes are put down."""
        self._nodes: dict[object, Node] = {}
        self.true, self.false = self.const(True, BOOL), self.const(False, BOOL)

    def node(
        self,
        op: str,
        dtype: DType,
        args: tuple[Node, ...] = (),
        detail: object = None,
        axes: Axes | None = None,
    ) -> Node:
        key = op, dtype, args, repr(detail)  # As text, 0.0 is not -0.0, and NaN is NaN.
        if (found := self._nodes.get(key)) is not None:
            return found
        if len(self._nodes) > MOST_NODES:
            raise InexpressibleError(f"it takes more than {MOST_NODES} operations", self.line)
        axes = merged(each.axes for each in args) if axes is None else axes
        carries = reduce(_union, (each.carries for each in args), frozenset[Node]())
        varies = op in ("input", "position", "carry") or any(it.varies for it in (*args, *axes))
        made = Node(
            self, len(self._nodes), op, dtype, args, detail, axes, carries, varies, self.line
        )
        self._nodes[key] = made
        return made

    def const(self, value: float, dtype: DType = INDEX) -> Node:
        return self.node("const", dtype, detail=converted(value, dtype))

    def axis(self, count: Node, taken: Collection[Node] = ()) -> Node:
        """Return a counter from 0 up to `count`. Loops of one length share it unless they nest."""
        for ordinal in itertools.count():
            axis = self.node("axis", INDEX, (count,), ordinal)
            axis.axes = (axis,)
            if axis not in taken:
                break
        return axis

    def axes(self, counts: Iterable[Node], taken: Collection[Node] = ()) -> Axes:
        axes: Axes = ()
        for count in counts:
            axes += (self.axis(count, (*taken, *axes)),)
        return axes

    def carry(self, dtype: DType, axes: Axes) -> Node:
        """Return a new stand-in for a state that a loop carries, as an iteration finds it."""
        carry = self.node("carry", dtype, detail=len(self._nodes), axes=axes)
        carry.carries = frozenset([carry])
        return carry


def _union(a: frozenset[Node], b: frozenset[Node]) -> frozenset[Node]:
    return a if b <= a else a | b


def merged(groups: Iterable[Axes]) -> Axes:
    """Return the axes of them all. Those of the longest go innermost, in its order."""
    groups = list(groups)
    longest = max(groups, key=len, default=())
    return (*dict.fromkeys(it for group in groups for it in group if it not in longest), *longest)


def without(axes: Axes, others: Collection[Node]) -> Axes:
    return tuple(axis for axis in axes if axis not in others)


def count_of(axis: Node) -> Node:
    """Return the length of an axis. A negative one counts as 0."""
    return axis.args[0]


def walk(
    roots: Iterable[Node], below: Callable[[Node], Iterable[Node]] = lambda node: node.args
) -> list[Node]:
    """Return the roots and all that is below them, each after its operands."""
    seen: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += below(node)
    return sorted(seen, key=operator.attrgetter("id"))


def apply(op: str, *operands: Operand, dtype: DType | None = None) -> Node:
    """Return an operator's or a function's value. Numbers take the type of the first node."""
    like = next(each for each in operands if isinstance(each, Node))
    graph = like.graph
    args = tuple(it if isinstance(it, Node) else graph.const(it, like.dtype) for it in operands)
    dtype = BOOL if op in _COMPARISONS else like.dtype if dtype is None else dtype
    if all(each.op == "const" for each in args) and (exact := _EXACT.get(op)):
        return graph.const(exact(*(each.detail for each in args)), dtype)
    first, last = args[0], args[-1]
    if op in ("*", "/") and last.is_const(1):
        return first
    if op == "*" and first.is_const(1):
        return last
    if op == "neg" and first.op == "neg":
        return first.args[0]
    if op in ("+", "-") and not like.is_real and last.is_const(0):
        return first
    if op == "+" and not like.is_real and first.is_const(0):
        return last
    return graph.node(op, dtype, args)


def cast(value: Node, dtype: DType) -> Node:
    if value.dtype == dtype:
        return value
    if dtype == BOOL:
        is_widened = value.op == "cast" and value.args[0].dtype == BOOL
        return value.args[0] if is_widened else apply("!=", value, 0)
    if value.op == "const" and (dtype.kind == "f" or math.isfinite(value.detail)):
        return value.graph.const(value.detail, dtype)
    return value.graph.node("cast", dtype, (value,))


def select(condition: Node, yes: Operand, no: Operand) -> Node:
    graph = condition.graph
    dtype = next(each.dtype for each in (yes, no) if isinstance(each, Node))
    yes, no = (it if isinstance(it, Node) else graph.const(it, dtype) for it in (yes, no))
    if condition.op == "not":
        condition, yes, no = condition.args[0], no, yes
    if condition.op == "const" or yes is no:
        return yes if condition.detail else no
    if dtype == BOOL:
        return either(both(condition, yes), both(negation(condition), no))
    return graph.node("select", dtype, (condition, yes, no))


def conjuncts(condition: Node) -> list[Node]:
    """Return the conditions that must all hold for this one to."""
    found = []
    while condition.op == "and":
        condition, last = condition.args
        found.append(last)
    return [] if condition.is_const(True) else [condition, *reversed(found)]


def both(first: Node, *others: Node) -> Node:
    graph, known = first.graph, set(conjuncts(first))
    for each in (each for other in others for each in conjuncts(other)):
        if graph.false in (first, each) or negation(each) in known:
            return graph.false
        if each not in known:
            first = graph.node("and", BOOL, (first, each)) if known else each
            known.add(each)
    return _sealed(first, known)


def _sealed(condition: Node, parts: Collection[Node]) -> Node:
    """A condition of many parts becomes one, so that reasoning about any takes a bounded time."""
    return apply("stop", condition) if len(parts) > _MOST_PARTS else condition


def _disjuncts(condition: Node) -> list[Node]:
    below = walk([condition], lambda node: node.args if node.op == "or" else ())
    return [node for node in below if node.op != "or"]


def given(known: Node, condition: Node) -> Node:
    """Return what is left to test of a condition, where another is known to hold."""
    graph, facts = known.graph, set(conjuncts(known))
    open_ = [each for each in conjuncts(condition) if each not in facts]
    return graph.false if any(negation(it) in facts for it in open_) else both(graph.true, *open_)


def shared(first: Node, *others: Node) -> Node:
    """Return the part of a condition that the others have too."""
    facts = set(conjuncts(first)).intersection(*map(conjuncts, others))
    return both(first.graph.true, *(each for each in conjuncts(first) if each in facts))


def steady(condition: Node, axes: Collection[Node]) -> Node:
    """Return the part of a condition that does not vary with these axes."""
    parts = (it for it in conjuncts(condition) if without(it.axes, axes) == it.axes)
    return both(condition.graph.true, *parts)


def either(a: Node, b: Node) -> Node:
    graph = a.graph
    if graph.false in (a, b):
        return b if a is graph.false else a
    common = shared(a, b)
    a, b = given(common, a), given(common, b)
    b = b if a is graph.true else given(negation(a), b)
    a = a if b is graph.true else given(negation(b), a)
    if graph.true in (a, b):
        return common
    union = graph.node("or", BOOL, (a, b))
    return both(common, _sealed(union, _disjuncts(union)))


def negation(condition: Node) -> Node:
    graph = condition.graph
    if condition.op == "const":
        return graph.false if condition.detail else graph.true
    if condition.op == "or":
        return both(*map(negation, _disjuncts(condition)))
    return condition.args[0] if condition.op == "not" else graph.node("not", BOOL, (condition,))
