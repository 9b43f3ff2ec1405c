"""Recurrences that keep the greatest or the least value so far, however C spells that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opsdk.compiler.c_types import converted
from opsdk.compiler.graph import (
    Node,
    apply,
    cast,
    either,
    negation,
    select,
)
from opsdk.decomposition.passes.prefixes import Parts
from opsdk.decomposition.passes.steps import chosen
from opsdk.dtypes import DType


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
        return *chosen(at_start, first[:2], step[:2]), step[2]


def extreme_step(carry: Node, new: Node) -> tuple[Extreme, Parts] | None:
    """Return a loop's iteration as a step of an `Extreme`, if it is one."""
    try:
        reader = _ExtremeReader(carry)
        step = reader.step(new)
    except _NoExtremeError:
        return None
    return None if reader.family is None else (reader.family, step)


def _keeps_order(dtype: DType, value: Node) -> bool:
    """Whether a type holds a value, or else only rounds it."""
    if value.is_real or dtype.kind == "f":
        return value.is_real and dtype.kind == "f"
    if value.op == "const":
        return bool(converted(value.detail, dtype) == value.detail)
    is_widened = value.op == "cast" and _keeps_order(value.dtype, value.args[0])
    return np.can_cast(value.dtype, dtype) or (is_widened and _keeps_order(dtype, value.args[0]))


def _is_same(a: Node, b: Node) -> bool:
    """Whether one is the other, but for a conversion that keeps the order."""
    pairs = (pair for pair in ((a, b), (b, a)) if pair[0].op == "cast")
    return a is b or any(it.args[0] is own and _keeps_order(it.dtype, own) for it, own in pairs)


class _NoExtremeError(Exception):
    pass


class _ExtremeReader:
    def __init__(self, carry: Node) -> None:
        self._carry = carry
        self._steps: dict[Node, Parts] = {}
        self.family: Extreme | None = None

    def _is_free(self, node: Node) -> bool:
        return self._carry not in node.carries

    def _as_state(self, value: Node) -> Node:
        if not (self._carry.is_real or _keeps_order(self._carry.dtype, value)):
            raise _NoExtremeError
        return cast(value, self._carry.dtype)

    def step(self, node: Node) -> Parts:
        if node not in self._steps:
            self._steps[node] = self._read(node)
        return self._steps[node]

    def _read(self, node: Node) -> Parts:
        if node is self._carry:
            return node.graph.const(0, node.dtype), node.graph.false, node.graph.false
        if self._is_free(node):
            return self._as_state(node), node.graph.true, node.graph.true
        if node.op == "select":
            return self._choice(*node.args)
        if node.op in ("fmax", "fmin"):
            return self._offered(Extreme(node.op), *sorted(node.args, key=self._is_free))
        if node.op in ("max", "min"):
            return self._offered(Extreme(node.op), *node.args)
        if node.op == "cast" and _keeps_order(node.dtype, self._carry):
            return self.step(node.args[0])
        if node.op == "stop":
            value, *flags = self.step(node.args[0])
            return apply("stop", value), *flags
        raise _NoExtremeError

    def _choice(self, condition: Node, yes: Node, no: Node) -> Parts:
        if self._is_free(condition):
            return chosen(condition, self.step(yes), self.step(no))
        if condition.op in ("and", "or"):
            outer, inner = sorted(condition.args, key=self._is_free, reverse=True)
            rest = select(inner, yes, no)
            return self._choice(outer, *((rest, no) if condition.op == "and" else (yes, rest)))
        state, value = sorted((yes, no), key=self._is_free)
        compared = sorted(condition.args, key=self._is_free)
        if condition.op not in ("<", "<=") or not all(map(_is_same, compared, (state, value))):
            raise _NoExtremeError
        family = Extreme(condition.op, condition.args[0] is compared[0], yes is state)
        return self._offered(family, state, value)

    def _offered(self, family: Extreme, state: Node, value: Node) -> Parts:
        if self.family not in (None, family) or not self._is_free(value):
            raise _NoExtremeError
        self.family = family
        return family.then(self.step(state), family.offer(self._as_state(value)))
