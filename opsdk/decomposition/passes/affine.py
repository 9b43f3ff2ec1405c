"""Recurrences whose next state is a sum of multiples of the last, and of a free term."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

from opsdk.compiler.c_types import BOOL
from opsdk.compiler.graph import (
    Node,
    both,
    cast,
    either,
    select,
    without,
)
from opsdk.compiler.tensors import fold
from opsdk.decomposition.passes.prefixes import Parts, rebuilt
from opsdk.decomposition.passes.steps import chosen, dependents
from opsdk.dtypes import DType


def _plus(a: Node, b: Node) -> Node:
    if a.is_const(0) or b.is_const(0):
        return b if a.is_const(0) else a
    return either(a, b) if a.dtype == BOOL else a + b


def _times(a: Node, b: Node) -> Node:
    return both(a, b) if a.dtype == BOOL else a * b


class _Factor(NamedTuple):
    """A state's coefficient. Outside `where` the state is dropped, even if it is NaN."""

    value: Node
    where: Node

    def of(self, other: Node) -> Node:
        return select(self.where, _times(self.value, other), 0)

    def __add__(self, other: "_Factor") -> "_Factor":  # type: ignore[override]
        if self.where.is_const(False) or other.where.is_const(False):
            return other if self.where.is_const(False) else self
        if self.where is other.where:
            return _Factor(_plus(self.value, other.value), self.where)
        values = (select(each.where, each.value, 0) for each in (self, other))
        return _Factor(_plus(*values), either(self.where, other.where))


@dataclass(frozen=True)
class Affine:
    """Steps that multiply the states by a matrix, and add to them. For bools, or and and serve.

    The parts are each state's offset, and then the matrix by rows, with two for each `_Factor`.
    """

    count: int

    def _factor(self, step: Parts, row: int, column: int) -> _Factor:
        start = self.count + 2 * (row * self.count + column)
        return _Factor(*step[start : start + 2])

    def then(self, earlier: Parts, later: Parts) -> Parts:
        offsets, matrix, states = [], list[Node](), range(self.count)
        for row in states:
            outer = [self._factor(later, row, k) for k in states]
            offsets.append(reduce(_plus, map(_Factor.of, outer, earlier), later[row]))
            for column in states:
                inner = (self._factor(earlier, k, column) for k in states)
                products = (
                    _Factor(_times(a.value, b.value), both(a.where, b.where))
                    for a, b in zip(outer, inner, strict=True)
                )
                matrix += reduce(operator.add, products)
        return *offsets, *matrix

    def constant(self, state: Sequence[Node]) -> Parts:
        graph = state[0].graph
        return *state, *(graph.const(1, state[0].dtype), graph.false) * self.count**2

    def state(self, step: Parts) -> Parts:
        return step[: self.count]

    def begun(self, step: Parts, first: Parts, at_start: Node) -> Parts:
        return *chosen(at_start, self.state(first), self.state(step)), *step[self.count :]


_Sum: TypeAlias = dict[Node | None, _Factor]
"""The factor of each carry, and under None the offset."""


def affine_step(carries: Sequence[Node], nexts: Sequence[Node], dtype: DType) -> Parts | None:
    """Return a loop's iteration as a step of `Affine` in this dtype, if it is one."""
    graph = carries[0].graph
    sums: dict[Node, _Sum] = {}

    def sum_of(node: Node) -> _Sum:
        return sums.get(node) or {None: _Factor(node, graph.true)}

    for node in dependents(nexts, carries):
        if node in carries:
            sums[node] = {node: _Factor(graph.const(1, node.dtype), graph.true)}
        elif found := _linear(node, list(map(sum_of, node.args)), carries):
            sums[node] = found
        else:
            return None
    rows, absent = list(map(sum_of, nexts)), _Factor(graph.const(1, dtype), graph.false)
    offsets = (row.get(None, absent) for row in rows)
    factors = (row.get(carry, absent) for row in rows for carry in carries)
    return (
        *(select(where, cast(value, dtype), 0) for value, where in offsets),
        *(part for value, where in factors for part in (cast(value, dtype), where)),
    )


def _linear(node: Node, sums: Sequence[_Sum], carries: Sequence[Node]) -> _Sum | None:
    """Return a node as a sum over the carries, given its operands as such."""
    moving = [at for at, each in enumerate(sums) if each.keys() != {None}]
    own = sums[moving[0]]

    def with_value(value: Node) -> Node:
        args = (value if at == moving[0] else each for at, each in enumerate(node.args))
        return rebuilt(node, list(args))

    def keeps_elements_apart(axes: Sequence[Node]) -> bool:
        return all(without(carry.axes, axes) == carry.axes for carry in carries)

    match node.op, moving:
        case "+" | "or", _:
            return _added(*sums)
        case "-", _:
            return _added(sums[0], _scaled(sums[1], operator.neg))
        case ("*" | "and" | "neg", [_]) | ("<<", [0]):
            return _scaled(own, with_value)
        case "/", [0] if node.is_real:
            return _scaled(own, with_value)
        case "fma", _ if moving[:2] != [0, 1]:
            (a, b, _), (first, second, addend) = node.args, sums
            product, factor = (first, b) if 0 in moving else (second, a)
            return _added(_scaled(product, factor.__mul__), addend)
        case "cast", _ if _is_exact_for(node.dtype, carries):
            return _scaled(own, with_value)
        case "stop", _ if not node.is_real:
            return own
        case "select", _ if 0 not in moving:
            return _chosen(node.args[0], *sums[1:])
        case "take", [0] if keeps_elements_apart(node.detail):
            return {key: _Factor(*map(with_value, factor)) for key, factor in own.items()}
        case "fold", [0] if keeps_elements_apart(node.detail.over):
            return _folded(node, own)
    return None


def _is_exact_for(dtype: DType, carries: Sequence[Node]) -> bool:
    """Whether states may pass through a type. Integers wrap alike in any that is no narrower."""
    if dtype.kind == "f":
        return all(carry.is_real for carry in carries)
    fits = (it.dtype.kind in "iu" and it.dtype.itemsize <= dtype.itemsize for it in carries)
    return dtype != BOOL and all(fits) and len({it.dtype.itemsize for it in carries}) == 1


def _added(a: _Sum, b: _Sum) -> _Sum:
    return a | b | {key: a[key] + b[key] for key in a if key in b}


def _scaled(terms: _Sum, scale: Callable[[Node], Node]) -> _Sum:
    return {key: _Factor(scale(value), where) for key, (value, where) in terms.items()}


def _chosen(condition: Node, yes: _Sum, no: _Sum) -> _Sum:
    def factor(key: Node | None) -> _Factor:
        a = yes.get(key) or no[key]._replace(where=condition.graph.false)
        b = no.get(key) or a._replace(where=condition.graph.false)
        return _Factor(select(condition, a.value, b.value), select(condition, a.where, b.where))

    return {key: factor(key) for key in yes | no}


def _folded(node: Node, terms: _Sum) -> _Sum | None:
    kind, over, onto = node.detail
    if kind != ("max" if node.dtype == BOOL else "sum"):
        return None
    at: Mapping[Node, Node] = dict(zip(onto, node.args[1:], strict=True))
    return {
        key: _Factor(fold(kind, select(where, value, 0), over, at), fold("max", where, over, at))
        for key, (value, where) in terms.items()
    }
