"""One iteration of a loop as a function of its state, in the forms that compose associatively."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol, TypeAlias

from opsdk.compiler.c_types import BOOL
from opsdk.compiler.graph import (
    Node,
    apply,
    both,
    cast,
    either,
    negation,
    select,
    walk,
    without,
)
from opsdk.compiler.tensors import fold
from opsdk.decomposition.passes.prefixes import Parts, rebuilt
from opsdk.dtypes import DType


class Steps(Protocol):
    """A family of functions from a state to the next, each of which some nodes describe."""

    def then(self, earlier: Parts, later: Parts) -> Parts:
        """Return the one step that does the work of two."""

    def constant(self, state: Sequence[Node]) -> Parts:
        """Return the step that gives this state, whatever it is handed."""

    def state(self, step: Parts) -> Parts:
        """Return what a constant step gives."""

    def begun(self, step: Parts, first: Parts, at_start: Node) -> Parts:
        """Return the steps of a loop whose first is another. No step comes before that one."""


def dependents(roots: Sequence[Node], carries: Sequence[Node]) -> Iterator[Node]:
    """Yield what the roots make of the carries, each node after its operands."""

    def depends(node: Node) -> bool:
        return not node.carries.isdisjoint(carries)

    return filter(depends, walk(roots, lambda node: node.args if depends(node) else ()))


def _either(condition: Node, yes: Parts, no: Parts) -> Parts:
    return tuple(select(condition, a, b) for a, b in zip(yes, no, strict=True))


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
        return *_either(at_start, self.state(first), self.state(step)), *step[self.count :]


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
    def chosen(key: Node | None) -> _Factor:
        a = yes.get(key) or no[key]._replace(where=condition.graph.false)
        b = no.get(key) or a._replace(where=condition.graph.false)
        return _Factor(select(condition, a.value, b.value), select(condition, a.where, b.where))

    return {key: chosen(key) for key in yes | no}


def _folded(node: Node, terms: _Sum) -> _Sum | None:
    kind, over, onto = node.detail
    if kind != ("max" if node.dtype == BOOL else "sum"):
        return None
    at: Mapping[Node, Node] = dict(zip(onto, node.args[1:], strict=True))
    return {
        key: _Factor(fold(kind, select(where, value, 0), over, at), fold("max", where, over, at))
        for key, (value, where) in terms.items()
    }


class Extreme(NamedTuple):
    """Steps that keep the greatest or the least value so far, as one expression of C does.

    The parts are a value, whether it is offered at all, and whether it wins whatever the state is.
    """

    op: str
    """The function that chooses, or else the comparison."""
    is_state_first: bool = True
    """Whether the state is on the comparison's left."""
    keeps_state: bool = False
    """Whether the state stays if the comparison holds. A NaN then takes its place."""

    def _better(self, state: Node, value: Node) -> Node:
        if self.op not in ("<", "<="):
            return apply(self.op, state, value)
        holds = apply(self.op, *((state, value) if self.is_state_first else (value, state)))
        return select(holds, *((state, value) if self.keeps_state else (value, state)))

    def offer(self, value: Node) -> Parts:
        graph = value.graph
        is_nan = apply("!=", value, value) if value.is_real else graph.false
        if self.keeps_state:
            return value, graph.true, is_nan
        return value, negation(is_nan), graph.false

    def then(self, earlier: Parts, later: Parts) -> Parts:
        (old, had, had_won), (new, has, wins) = earlier, later
        value = select(either(wins, negation(had)), new, self._better(old, new))
        return select(has, value, old), either(had, has), either(had_won, wins)

    def constant(self, state: Sequence[Node]) -> Parts:
        return state[0], state[0].graph.true, state[0].graph.true

    def state(self, step: Parts) -> Parts:
        return step[:1]

    def begun(self, step: Parts, first: Parts, at_start: Node) -> Parts:
        return *_either(at_start, first[:2], step[:2]), step[2]


def extreme_step(carry: Node, new: Node) -> tuple[Extreme, Parts] | None:
    """Return a loop's iteration as a step of an `Extreme`, if it is one."""
    try:
        reader = _ExtremeReader(carry)
        step = reader.step(new)
    except _NoExtremeError:
        return None
    return None if reader.family is None else (reader.family, step)


class _NoExtremeError(Exception):
    pass


class _ExtremeReader:
    def __init__(self, carry: Node) -> None:
        self._carry = carry
        self._steps = {carry: (carry.graph.const(0, carry.dtype), *(carry.graph.false,) * 2)}
        self.family: Extreme | None = None

    def _is_free(self, node: Node) -> bool:
        return self._carry not in node.carries

    def step(self, node: Node) -> Parts:
        if node not in self._steps:
            self._steps[node] = self._read(node)
        return self._steps[node]

    def _read(self, node: Node) -> Parts:
        if self._is_free(node):
            return cast(node, self._carry.dtype), node.graph.true, node.graph.true
        if node.op == "select":
            return self._choice(*node.args)
        if node.op in ("fmax", "fmin"):
            return self._offered(Extreme(node.op), *sorted(node.args, key=self._is_free))
        if node.op in ("max", "min"):
            return self._offered(Extreme(node.op), *node.args)
        if node.op == "cast" and node.is_real and self._carry.is_real:  # Rounding keeps the order.
            return self.step(node.args[0])
        if node.op == "stop":
            value, *flags = self.step(node.args[0])
            return apply("stop", value), *flags
        raise _NoExtremeError

    def _choice(self, condition: Node, yes: Node, no: Node) -> Parts:
        if self._is_free(condition):
            return _either(condition, self.step(yes), self.step(no))
        if condition.op in ("and", "or"):
            outer, inner = sorted(condition.args, key=self._is_free, reverse=True)
            rest = select(inner, yes, no)
            return self._choice(outer, *((rest, no) if condition.op == "and" else (yes, rest)))
        if condition.op not in ("<", "<=") or {*condition.args} != {yes, no}:
            raise _NoExtremeError
        state, value = sorted(condition.args, key=self._is_free)
        return self._offered(
            Extreme(condition.op, condition.args[0] is state, yes is state), state, value
        )

    def _offered(self, family: Extreme, state: Node, value: Node) -> Parts:
        if self.family not in (None, family) or not self._is_free(value):
            raise _NoExtremeError
        self.family = family
        return family.then(self.step(state), family.offer(cast(value, self._carry.dtype)))
