"""What the states that a loop carries come to: sums, extremes, delays, or else scans."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from opsdk.compiler.c_types import BOOL, INDEX
from opsdk.compiler.graph import (
    Node,
    apply,
    both,
    cast,
    conjuncts,
    count_of,
    either,
    negation,
    select,
    walk,
)
from opsdk.compiler.tensors import (
    STRUCTURAL,
    Kind,
    Scan,
    Substitution,
    after,
    before,
    fold,
    identity,
    rebuilt,
    scan,
    take,
)


class State(NamedTuple):
    first: Node
    next: Node
    """In terms of the loop's carries."""


def solve(
    axis: Node, states: Mapping[Node, State], *, is_reversed: bool = False
) -> tuple[Substitution, dict[Node, Node]]:
    """Return what frees the loop's values of its carries, and each carry's value at the end."""
    resolve, last = Substitution(states), {}
    for carries in _cycles(states):
        firsts = [states[carry].first for carry in carries]
        nexts = [resolve(states[carry].next) for carry in carries]
        scanned = scan(Scan(axis, carries, is_reversed), [*firsts, *nexts])
        for position, carry in enumerate(carries):
            tape, end = before(scanned, position), after(scanned, position)
            if len(carries) == 1:
                state = State(firsts[0], nexts[0])
                tape = _tape(axis, carry, state, is_reversed) or tape
                end = _end(axis, carry, state, is_reversed) or end
            resolve.define([(carry, tape)])
            last[carry] = end
    return resolve, last


def _cycles(states: Mapping[Node, State]) -> Iterator[tuple[Node, ...]]:
    """Yield groups of carries that depend on each other, each after those that it needs."""
    reach = {
        carry: frozenset(walk([carry], lambda it: states[it].next.carries & states.keys()))
        for carry in states
    }
    groups: dict[frozenset[Node], list[Node]] = {}
    for carry in sorted(states, key=lambda carry: len(reach[carry])):
        groups.setdefault(reach[carry], []).append(carry)
    return map(tuple, groups.values())


def _tape(axis: Node, carry: Node, state: State, is_reversed: bool) -> Node | None:
    """Return the value that each iteration finds, if that takes no scan."""
    done = count_of(axis) - 1 - axis if is_reversed else axis
    if state.next is carry:
        return state.first
    if carry not in state.next.carries:
        previous = take(state.next, {axis: axis + (1 if is_reversed else -1)})
        return select(apply("==", done, 0), state.first, previous)
    step = None if carry.is_real else increment(state.next, carry)
    if step is None or axis in step.axes:
        return None
    return cast(cast(state.first, INDEX) + done * cast(step, INDEX), carry.dtype)


def _end(axis: Node, carry: Node, state: State, is_reversed: bool) -> Node | None:
    """Return the value after the loop, if that takes no scan."""
    count = count_of(axis)
    if state.next is carry:
        return state.first
    if carry not in state.next.carries:
        final = count.graph.const(0) if is_reversed else count - 1
        return select(count > 0, take(state.next, {axis: final}), state.first)
    if (step := increment(state.next, carry)) is not None:
        total = fold("sum", step, (axis,))
        if not state.first.is_const(0):
            total += cast(state.first, total.dtype)
        return cast(total, carry.dtype)
    return None if is_reversed else _extreme(axis, carry, state)


def increment(new: Node, old: Node) -> Node | None:
    """Return what was added to `old` to give `new`, if that is all that was done to it."""
    if old.dtype == BOOL:
        return None

    def has_old(node: Node) -> bool:
        return old.carries <= node.carries

    added = {old: old.graph.const(0, old.dtype)}
    for node in walk([new], lambda it: it.args if it is not old and has_old(it) else ()):
        steps = [added.get(each) for each in node.args]
        if node is old or all(each is None for each in steps):
            continue
        if node.op == "cast" and _keeps_sums(node, old):
            added[node] = added[node.args[0]]
        elif node.op == "select" and None not in steps[1:] and not has_old(node.args[0]):
            added[node] = select(node.args[0], *_alike(*(added[it] for it in node.args[1:])))
        elif node.op == "+" or (node.op == "-" and steps[0] is not None):
            own, other = node.args if steps[0] is not None else node.args[::-1]
            if not has_old(other):
                step, other = _alike(added[own], -other if node.op == "-" else other)
                added[node] = other if step.is_const(0) else step + other
    return added.get(new)


def _keeps_sums(conversion: Node, old: Node) -> bool:
    """A float that is added to in double is still a sum, and so is a short added to as an int."""
    is_alike = conversion.is_real == old.is_real and conversion.dtype != BOOL
    return is_alike and conversion.dtype.itemsize >= old.dtype.itemsize


def _alike(a: Node, b: Node) -> tuple[Node, Node]:
    dtype = max(a.dtype, b.dtype, key=lambda it: it.itemsize)
    return cast(a, dtype), cast(b, dtype)


def _extreme(axis: Node, carry: Node, state: State) -> Node | None:
    """Return a running max or min, with NaN treated as the loop treats it."""
    graph, new = axis.graph, state.next
    taken = graph.true
    while new.op == "select" and carry in new.args[1:] and carry not in new.args[0].carries:
        condition, _, no = new.args
        taken, new = (
            both(taken, condition if no is carry else negation(condition)),
            _other(new.args[1:], carry),
        )
    if new.op not in ("fmax", "fmin", "select") or carry not in new.args[-2:]:
        return None
    if carry in (value := _other(new.args[-2:], carry)).carries:
        return None
    kind: Kind = "max" if new.op == "fmax" else "min"
    if new.op == "select":
        *others, test = sorted(conjuncts(new.args[0]), key=lambda it: carry in it.carries)
        if test.op not in ("<", "<=") or {*test.args} != {carry, value}:
            return None
        kind = "max" if test.args[1] is new.args[1] else "min"
        taken = both(taken, *others)
        if carry in taken.carries or (others and new.args[1] is carry):
            return None
        if new.args[1] is carry and carry.is_real:
            return _since_nan(kind, axis, value, state.first) if taken is graph.true else None
    found = fold(kind, select(taken, value, identity(kind, value.dtype)), (axis,))
    first = state.first
    if first.is_const(identity(kind, value.dtype)):
        return found
    if taken is graph.true and _first_of(value, axis) is first:  # It must not tie with itself.
        if new.op == "select":
            return select(either(count_of(axis) <= 0, apply("!=", first, first)), first, found)
    elif new.op == "select":
        return apply(kind, first, found)
    else:
        found = apply(new.op, first, found)
        if first.op == "const" and not math.isnan(first.detail):
            return found
    seen = fold("max", both(taken, apply("==", value, value)), (axis,))
    return select(seen, found, first)  # fmax of nothing but NaN is NaN.


def _other(pair: Sequence[Node], one: Node) -> Node:
    return pair[pair[0] is one]


def _since_nan(kind: Kind, axis: Node, value: Node, first: Node) -> Node:
    """`m = m > x ? m : x` takes a NaN, and then drops it along with all that came before."""
    count, nothing = count_of(axis), identity(kind, value.dtype)
    nan = fold("max", select(apply("!=", value, value), axis, -1), (axis,))
    found = fold(kind, select(axis > nan, value, nothing), (axis,))
    if _first_of(value, axis) is not first:
        counts = both(nan < 0, apply("==", first, first))
        found = apply(kind, select(counts, first, nothing), found)
    return select(count <= 0, first, select(apply("==", nan, count - 1), float("nan"), found))


def _first_of(value: Node, axis: Node) -> Node:
    """Return a value in the first iteration, as the author would have written it."""
    start = {axis: axis.graph.const(0)}
    found: dict[Node, Node] = {}
    for node in walk([value], lambda it: () if it.op in STRUCTURAL else it.args):
        if axis in node.axes:
            is_leaf = node.op in STRUCTURAL or node is axis
            args = [found.get(each, each) for each in node.args]
            found[node] = take(node, start) if is_leaf else rebuilt(node, args)
    return found.get(value, value)
