"""Reverse-mode derivatives: from a program to the program of its vector-Jacobian product."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, TypeAlias

from opsdk.compiler.c_types import BOOL
from opsdk.compiler.graph import (
    Axes,
    Node,
    apply,
    both,
    cast,
    count_of,
    either,
    given,
    select,
    shared,
    steady,
    walk,
    without,
)
from opsdk.compiler.program import Output, Program
from opsdk.compiler.recurrences import State, solve
from opsdk.compiler.rules import CONDITIONS, FLAT, RULES, ties
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.tensors import Substitution, before, domain, fold, take
from opsdk.dtypes import DType

_LINEAR = ("+", "-", "neg", "cast", "select")
_MOST_FACTORS = 8


class Adjoint(NamedTuple):
    """A node's gradient, which is `value` where both conditions hold, and 0 elsewhere.

    The conditions travel with it and are applied last. So a branch that is not taken adds nothing,
    even if its derivative is NaN.
    """

    value: Node
    mask: Node
    reach: Node
    """Outside this, `value` is 0 already."""

    @property
    def where(self) -> Node:
        return both(self.mask, self.reach)

    def masked(self, known: Node | None = None) -> Node:
        known = _are_occupied(self.mask.graph.true if known is None else known, self.value.axes)
        return select(given(known, self.mask), self.value, 0)

    def map(self, function: Callable[[Node], Node]) -> "Adjoint":
        return Adjoint(*map(function, self))


Terms: TypeAlias = dict[Node, list[Adjoint]]


def _are_occupied(condition: Node, axes: Axes) -> Node:
    """Add that none of the axes is empty. A loop that never runs is a branch not taken."""
    return both(condition, *(count_of(axis) > 0 for axis in axes))


def derive(
    program: Program, seeds: Mapping[str, tuple[str, DType]], wanted: Mapping[str, str]
) -> Program:
    """`seeds` has a name and a type for the gradient of each output that has one, and `wanted` a
    name for the gradient of each input that is to get one."""
    graph, inputs = program.graph, dict(program.inputs)
    terms: Terms = defaultdict(list)
    for name, (seed, dtype) in seeds.items():
        axes, value = program.outputs[name]
        inputs[seed] = graph.node("input", dtype, (), seed, axes)
        adjoint = Adjoint(cast(inputs[seed], value.dtype), graph.true, graph.true)
        terms[value].append(_gathered(adjoint, without(axes, value.axes)))
    order = walk(terms)
    _Sweep(_depending_on([inputs[name] for name in wanted], order)).run(order, terms)
    outputs = {}
    for name, gradient in wanted.items():
        source = inputs[name]
        found = terms[source] if source.is_real else []
        known = _are_occupied(graph.true, source.axes)
        value = _total(found).masked(known) if found else graph.const(0, source.dtype)
        outputs[gradient] = Output(source.axes, value)
    return replace(program, inputs=inputs, outputs=outputs)


def _depending_on(sources: Iterable[Node], order: Sequence[Node]) -> set[Node]:
    active = {source for source in sources if source.is_real}
    for node in order:
        passes = node.op == "scan" or (node.is_real and node.op not in FLAT)
        if passes and (node.op == "carry" or not active.isdisjoint(node.args)):
            active.add(node)
    return active


def _total(terms: Sequence[Adjoint]) -> Adjoint:
    if len(terms) == 1:
        return terms[0]
    mask = shared(*(term.mask for term in terms))
    value = reduce(Node.__add__, (term.masked(mask) for term in terms))
    reaches = {given(mask, term.where) for term in terms}
    return Adjoint(value, mask, reduce(either, sorted(reaches, key=lambda it: it.id)))


def _gathered(adjoint: Adjoint, over: Axes, onto: Mapping[Node, Node] | None = None) -> Adjoint:
    """Sum a gradient over the axes along which its node was broadcast, or scatter it."""
    if not (over or onto):
        return adjoint
    mask = steady(adjoint.mask, over)
    value, factors = _factored(adjoint.value, over, _MOST_FACTORS * (not onto))
    total = fold("sum", adjoint._replace(value=value).masked(mask), over, onto)
    where = given(mask, _are_occupied(adjoint.where, over))
    kept = steady(where, over)
    rest = given(kept, where)
    reach = kept if rest.is_const(True) and not onto else both(kept, fold("max", rest, over, onto))
    if not factors:
        return Adjoint(total, mask, reach)
    return Adjoint(reduce(Node.__mul__, factors, total), both(mask, reach), mask.graph.true)


def _factored(value: Node, axes: Axes, depth: int) -> tuple[Node, list[Node]]:
    """Split a product into what varies with the axes and the factors that do not.

    A sum of the first need not wait for the others, and so can share a loop with earlier sums.
    """

    def moves(node: Node) -> bool:
        return without(node.axes, axes) != node.axes

    if not depth or not moves(value) or value.op not in ("*", "/", "neg"):
        return value, []
    first, factors = _factored(value.args[0], axes, depth - 1)
    if value.op == "neg":
        return first, [*factors, value.graph.const(-1, value.dtype)]
    if value.op == "/":
        return (value, []) if moves(value.args[1]) else (first, [*factors, 1 / value.args[1]])
    last, more = _factored(value.args[1], axes, depth // 2)
    if moves(first) and moves(last):
        return first * last, factors + more
    return (first, [*factors, last]) if moves(first) else (last, [*more, first])


class _Sweep:
    def __init__(self, active: Collection[Node]) -> None:
        self._active = active

    def run(self, order: Sequence[Node], terms: Terms) -> None:
        """Pass each node's gradient on to its operands, last node first."""
        ends: dict[Node, dict[tuple[str, int], Adjoint]] = defaultdict(dict)
        for node in reversed(order):
            if node not in self._active or node.op in ("input", "carry"):
                continue
            node.graph.line = node.line
            found: Iterable[tuple[Node, Adjoint]] = ()
            if node in ends:
                found = self._through_scan(node, ends[node])
            elif node.op in ("before", "after") and terms.get(node):
                ends[node.args[0]][node.op, node.detail] = _total(terms[node])
            elif terms.get(node):
                found = self._through(node, _total(terms[node]))
            for operand, adjoint in found:
                terms[operand].append(adjoint)

    def _through(self, node: Node, adjoint: Adjoint) -> Iterator[tuple[Node, Adjoint]]:
        value, *index = node.args
        if node.op == "take":
            over = without(node.axes, without(value.axes, node.detail))
            yield value, _gathered(adjoint, over, dict(zip(node.detail, index, strict=True)))
        elif node.op == "fold" and node.detail.kind == "sum":
            at = dict(zip(node.detail.onto, index, strict=True))
            spread = adjoint.map(lambda each: take(each, at))
            yield value, _gathered(spread, without(domain(node), value.axes))
        elif node.op == "fold":
            where = both(adjoint.where, apply("==", value, node))
            yield value, Adjoint(adjoint.value / ties(node), where, node.graph.true)
        else:
            yield from self._through_map(node, adjoint)

    def _through_map(self, node: Node, adjoint: Adjoint) -> Iterator[tuple[Node, Adjoint]]:
        if node.op not in RULES:
            raise InexpressibleError(
                f"{node.op} has no derivative in closed form; wrap it in stop_gradient()", node.line
            )
        mask, reach = adjoint.mask, adjoint.reach
        if node.op not in _LINEAR:
            mask, reach = adjoint.where, node.graph.true
        conditions = CONDITIONS.get(node.op, [None] * len(node.args))
        for operand, rule, condition in zip(node.args, RULES[node.op], conditions, strict=True):
            if rule is not None and operand in self._active:
                own = both(mask, condition(node, *node.args)) if condition else mask
                part = Adjoint(rule(adjoint.value, node, *node.args), own, reach)
                yield operand, _gathered(part, without(node.axes, operand.axes))

    def _through_scan(
        self, scanned: Node, ends: Mapping[tuple[str, int], Adjoint]
    ) -> Iterator[tuple[Node, Adjoint]]:
        """A recurrence's gradient is one that runs the other way, and reads its tapes."""
        graph, (axis, carries, is_reversed) = scanned.graph, scanned.detail
        firsts, nexts = scanned.args[: len(carries)], scanned.args[len(carries) :]
        nothing = {
            n: Adjoint(graph.const(0, carry.dtype), graph.true, graph.false)
            for n, carry in enumerate(carries)
            if carry.is_real
        }
        # The gradient of each state after an iteration is carried, and so is whether it has one.
        later = {
            n: (graph.carry(carries[n].dtype, carries[n].axes), graph.carry(BOOL, carries[n].axes))
            for n in nothing
        }
        terms: Terms = defaultdict(list)
        for n, (value, reach) in later.items():
            adjoint = Adjoint(value, graph.true, reach)
            terms[nexts[n]].append(_gathered(adjoint, without(value.axes, nexts[n].axes)))

        def is_inside(node: Node) -> bool:
            return not node.carries <= scanned.carries

        inside = list(filter(is_inside, walk(nexts, lambda it: it.args if is_inside(it) else ())))
        self.run(inside, terms)
        taped = Substitution(carries)
        taped.define((carry, before(scanned, n)) for n, carry in enumerate(carries))
        states = {}
        for n, (value, reach) in later.items():
            found = [*terms[carries[n]], *filter(None, [ends.get(("before", n))])]
            last, step = ends.get(("after", n), nothing[n]), _total(found or [nothing[n]])
            states[value] = State(last.masked(), taped(step.masked()))
            states[reach] = State(last.where, taped(step.where))
        resolve, results = solve(axis, states, is_reversed=not is_reversed)

        for node, found in terms.items():
            if found and not is_inside(node):
                yield node, _total(found).map(lambda each: resolve(taped(each)))
        for n, (value, reach) in later.items():
            adjoint = Adjoint(results[value], graph.true, results[reach])
            over = without(value.axes, (axis, *firsts[n].axes))
            yield firsts[n], _gathered(adjoint, over)
