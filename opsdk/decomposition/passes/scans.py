"""Recurrences without a loop: a running sum, a log-step scan, or a short loop written out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opsdk.compiler.c_types import BOOL, INT
from opsdk.compiler.graph import Node, apply, cast, count_of, select
from opsdk.compiler.recurrences import increment
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.tensors import STRUCTURAL, Scan, take
from opsdk.decomposition.passes.affine import Affine, affine_step
from opsdk.decomposition.passes.extremes import extreme_step
from opsdk.decomposition.passes.prefixes import Parts, cumsum, prefix, rebuilt
from opsdk.decomposition.passes.steps import Steps, dependents

MOST_UNROLLED = 64


class Solution(NamedTuple):
    before: Parts
    """Each carry's value as each iteration finds it."""
    after: Parts
    """And after the last."""


def solved(scan: Scan, firsts: Parts, nexts: Parts) -> Solution:
    axis, carries, is_reversed = scan
    count = count_of(axis)

    def in_order(node: Node) -> Node:
        return take(node, {axis: count - 1 - axis}) if is_reversed else node

    if len(carries) == 1 and (added := _added(nexts[0], carries[0])) is not None:
        total = cast(firsts[0], added.dtype) + cumsum(in_order(added), axis)
        states: Parts = (total,)
    elif found := _step(carries, nexts):
        family, step = found
        states = _scanned(family, tuple(map(in_order, step)), firsts, axis)
    elif count.op == "const" and count.detail <= MOST_UNROLLED:
        return _unrolled(scan, firsts, nexts)
    else:
        raise InexpressibleError(
            "this recurrence is not affine, so each step has to wait for the last; write it as "
            f"h = a * h + b with an a and a b that do not read h, or in at most {MOST_UNROLLED} "
            "steps whose number is a literal",
            nexts[0].line,
        )
    pairs = [(first, cast(state, first.dtype)) for first, state in zip(firsts, states, strict=True)]
    at_start = apply("==", axis, 0)
    return Solution(
        tuple(in_order(select(at_start, old, take(new, {axis: axis - 1}))) for old, new in pairs),
        tuple(select(count > 0, take(new, {axis: count - 1}), old) for old, new in pairs),
    )


def _added(new: Node, old: Node) -> Node | None:
    """Return what a running sum grows by. A flag that is only ever set counts the times."""
    if old.dtype != BOOL:
        return increment(new, old)
    step = affine_step([old], [new], BOOL)
    return cast(step[0], INT) if step and all(it.is_const(True) for it in step[1:]) else None


def _step(carries: Parts, nexts: Parts) -> tuple[Steps, Parts] | None:
    widest = max((carry.dtype for carry in carries), key=lambda dtype: dtype.itemsize)
    if step := affine_step(carries, nexts, widest):
        return Affine(len(carries)), step
    if len(carries) > 1:
        return None
    (carry,), (new,) = carries, nexts
    if carry.dtype != BOOL:
        return extreme_step(carry, new)
    if any(node.op in STRUCTURAL - {"carry"} for node in dependents(nexts, carries)):
        return None
    # Any function of one flag is affine, if the flag is a number.
    graph = carry.graph
    off, on = (cast(_with(nexts, {carry: it})[0], INT) for it in (graph.false, graph.true))
    return Affine(1), (off, on - off, graph.true)


def _scanned(family: Steps, step: Parts, firsts: Parts, axis: Node) -> Parts:
    """Return the states after each iteration."""
    start = family.constant([cast(first, step[0].dtype) for first in firsts])
    if any(first.carries for first in firsts):  # An outer loop has to see how they depend on it.
        return family.state(family.then(start, prefix(step, axis, family.then)))
    # The first step takes in the first state, which then meets no long product of factors.
    begun = family.begun(step, family.then(start, step), apply("==", axis, 0))
    return family.state(prefix(begun, axis, family.then))


def _unrolled(scan: Scan, firsts: Parts, nexts: Parts) -> Solution:
    axis, carries, is_reversed = scan
    graph, iterations = axis.graph, range(count_of(axis).detail)
    states = tapes = firsts
    for k in reversed(iterations) if is_reversed else iterations:
        is_now = apply("==", axis, k)
        tapes = tuple(select(is_now, new, old) for new, old in zip(states, tapes, strict=True))
        states = _with(nexts, dict(zip(carries, states, strict=True)), {axis: graph.const(k)})
    return Solution(tapes, states)


def _with(
    roots: Sequence[Node], states: Mapping[Node, Node], at: Mapping[Node, Node] | None = None
) -> Parts:
    """Return values for given states of a loop, and for one place on its axis."""
    found = dict(states)

    def value(node: Node) -> Node:
        return found.get(node) or take(node, at or {})

    for node in dependents(roots, list(states)):
        found[node] = found.get(node) or rebuilt(node, list(map(value, node.args)))
    return tuple(map(value, roots))
