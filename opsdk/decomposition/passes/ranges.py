"""Which sizes make sure that an index from the data is in range, so that its check cannot fail."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from opsdk.compiler.c_types import INDEX, INT
from opsdk.compiler.graph import Node, both, cast, conjuncts, either, negation
from opsdk.compiler.indices import simplified
from opsdk.compiler.program import Check

OUT_OF_RANGE = "OPSDK_OUT_OF_RANGE"

_MOST_DEPTH = 6


def passes_if(check: Check) -> Node:
    """Return a condition on the sizes alone under which a check passes, whatever the data is."""
    graph = check.failed.graph
    if check.status != OUT_OF_RANGE or not check.values or not check.failed.varies:
        return graph.false
    index, size = check.values
    ends = (-1, graph.const(0)), (1, size - 1)
    return both(*(_at_most(index, sign, limit, check.failed) for sign, limit in ends))


def _at_most(value: Node, sign: int, limit: Node, known: Node, depth: int = _MOST_DEPTH) -> Node:
    """Return when `sign * value` is surely at most `limit`, at places where `known` holds."""
    room, graph = limit - cast(value, INDEX) * sign, value.graph
    rests = (simplified(room - each) for each in (graph.const(0), *_naturals(known)))
    ways = [rest >= 0 for rest in rests if not (rest.varies or rest.axes)]

    def within(other: Node, facts: Node = known) -> Node:
        return _at_most(other, sign, limit, facts, depth - 1) if depth else graph.false

    if value.op == "cast" and np.can_cast(value.args[0].dtype, value.dtype):
        ways.append(within(value.args[0]))
    if value.op in ("+", "-") and value.args[1].op == "const" and depth:
        shift = sign * value.args[1].detail * (1 if value.op == "+" else -1)
        ways.append(_at_most(value.args[0], sign, limit - shift, known, depth - 1))
    if value.op == "select":
        condition, yes, no = value.args
        sides = within(yes, both(known, condition)), within(no, both(known, negation(condition)))
        ways.append(both(*sides))
    if not (limit.varies or limit.axes) and (span := _span(value)):
        ways.append(limit >= sign * span[sign > 0])
    return reduce(either, ways, graph.false)


def _naturals(known: Node) -> Iterator[Node]:
    """Yield the differences that a condition shows to be at least 0."""
    for fact in conjuncts(known):
        test = fact.args[0] if fact.op == "not" else fact
        if test.op in ("<", "<=") and test.args[0].dtype.kind == "i":
            low, high = (cast(each, INDEX) for each in test.args)
            gap = high - low - int(test.op == "<")
            yield gap if test is fact else -1 - gap


def _span(value: Node) -> tuple[int, int] | None:
    """Return the least and the greatest that a narrow integer can be, or some bits of any."""
    masks = [each.detail for each in value.args if each.op == "const" and each.detail >= 0]
    if value.op == "&" and masks:
        return 0, min(masks[0], np.iinfo(INDEX).max)
    if value.op == "cast" and np.can_cast(value.args[0].dtype, value.dtype):
        return _span(value.args[0])
    if value.op == ">>" and value.args[1].op == "const" and (span := _span(value.args[0])):
        return span[0] >> value.args[1].detail, span[1] >> value.args[1].detail
    if value.dtype.kind == "b":
        return 0, 1
    limits = np.iinfo(value.dtype)
    return (limits.min, limits.max) if value.dtype.itemsize < INT.itemsize else None
