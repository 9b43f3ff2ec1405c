"""What a framework's own autodiff needs, if it is to find the gradient that `DeriveGrad` does.

A framework passes a gradient of 0 into a branch that is not taken, where it may meet an infinite
derivative and become NaN. So each operand there is swapped for a copy that has no gradient.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from opsdk.compiler.graph import (
    Node,
    apply,
    both,
    count_of,
    either,
    given,
    select,
    steady,
    walk,
    without,
)
from opsdk.compiler.program import Output, Program
from opsdk.compiler.rules import CONDITIONS, FLAT, ties
from opsdk.compiler.tensors import fold, take
from opsdk.decomposition.passes.prefixes import rebuilt

_LINEAR = ("+", "-", "neg", "cast", "select", "take", "cumsum", "prefix", "part")
_SINGULAR = ("hypot", "pow", "sigmoid", "tanh")
_CONDITIONS: dict[str, tuple[Callable[..., Node] | None, ...]] = {
    **CONDITIONS,
    "fabs": (lambda r, x: apply("!=", x, 0),),
    "copysign": (lambda r, x, y: apply("!=", x, 0), lambda r, x, y: r.graph.false),
}


def guarded(program: Program) -> Program:
    roots = [output.value for output in program.outputs.values()]
    order = walk(roots)
    active = _active(order)
    bearings = _bearings(roots, order, active)
    new: dict[Node, Node] = {}
    for node in order:
        if node in bearings:
            args = [new.get(each, each) for each in node.args]
            if not _is_linear(node):
                for position, where in bearings[node]:
                    args[position] = select(where, args[position], apply("stop", args[position]))
            new[node] = value = _sharing_ties(node, args) or rebuilt(node, args)
            if node.op in _SINGULAR:  # In forward mode the NaN would come out, and not go in.
                where = reduce(either, (where for _, where in bearings[node]))
                new[node] = select(where, value, apply("stop", value))
        elif node.op in FLAT and node.args[0] in active:
            new[node] = rebuilt(node, [apply("stop", node.args[0])]) if node.op != "stop" else node
        elif node.is_real and not new.keys().isdisjoint(node.args):
            new[node] = rebuilt(node, [new.get(each, each) for each in node.args])
    outputs = {
        name: Output(axes, new.get(value, value)) for name, (axes, value) in program.outputs.items()
    }
    return replace(program, outputs=outputs)


def _active(order: Sequence[Node]) -> set[Node]:
    active: set[Node] = set()
    for node in order:
        passes = node.op == "prefix" or (node.is_real and node.op not in FLAT)
        if passes and (node.op == "input" or not active.isdisjoint(node.args)):
            active.add(node)
    return active


def _is_linear(node: Node) -> bool:
    if node.op == "fold":
        return bool(node.detail.kind == "sum")
    factors = [each.detail for each in node.args if each.op == "const"]
    return node.op in _LINEAR or (node.op == "*" and any(map(math.isfinite, factors)))


def _bearings(
    roots: Sequence[Node], order: Sequence[Node], active: set[Node]
) -> dict[Node, list[tuple[int, Node]]]:
    """Return for each node the operands that get a gradient through it, and where they do."""
    live = {root: root.graph.true for root in roots if root in active}
    bearings = {}
    for node in (each for each in reversed(order) if each in live and each.args):
        bearings[node] = [it for it in _edges(node, live[node]) if node.args[it[0]] in active]
        for position, where in bearings[node]:
            if (operand := node.args[position]).args:
                own = _anywhere(node, operand, where)
                live[operand] = either(live.get(operand, node.graph.false), own)
    return bearings


def _edges(node: Node, live: Node) -> Iterator[tuple[int, Node]]:
    if node.op in ("cumsum", "prefix", "part"):
        yield from ((position, node.graph.true) for position in range(len(node.args)))
    elif node.op == "fold":
        value, *index = node.args
        where = take(live, dict(zip(node.detail.onto, index, strict=True)))
        yield 0, where if node.detail.kind == "sum" else both(where, apply("==", value, node))
    else:
        for position, rule in enumerate(_CONDITIONS.get(node.op, [None] * len(node.args))):
            yield position, both(live, rule(node, *node.args)) if rule else live


def _anywhere(node: Node, operand: Node, where: Node) -> Node:
    """Return which elements of an operand reach some element of the node at which `where` holds."""
    if node.op == "take":
        over = without(node.axes, without(operand.axes, node.detail))
        return fold("max", where, over, dict(zip(node.detail, node.args[1:], strict=True)))
    over = without(where.axes, operand.axes)
    kept = steady(where, over)
    runs = (count_of(axis) > 0 for axis in without(node.axes, operand.axes))
    return both(kept, fold("max", given(kept, where), over), *runs)


def _sharing_ties(node: Node, args: Sequence[Node]) -> Node | None:
    """A framework halves the gradient of a tie, although one side may stand for many elements."""
    if node.op not in ("fmax", "fmin", "max", "min"):
        return None
    counts = [apply("stop", ties(each)) for each in node.args]
    if all(count.args[0].is_const(1) for count in counts):
        return None
    x, y = args
    shared = x + (y - x) * (counts[1] / (counts[0] + counts[1]))
    is_tie = apply("==", node.args[0] - node.args[1], 0)
    return select(is_tie, shared, rebuilt(node, args))
