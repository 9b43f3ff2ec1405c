"""From a kernel's program to one whose every axis has a length that the data does not change."""

from collections.abc import Iterable, Iterator

from opsdk.compiler.c_types import INT
from opsdk.compiler.graph import (
    Axes,
    Graph,
    Node,
    both,
    conjuncts,
    count_of,
    negation,
    select,
    walk,
)
from opsdk.compiler.indices import in_range
from opsdk.compiler.interface import LENGTH
from opsdk.compiler.program import Check, Output, Program
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.tensors import Scan, fold, identity, take
from opsdk.decomposition.passes.philox import DRAWS
from opsdk.decomposition.passes.prefixes import rebuilt
from opsdk.decomposition.passes.ranges import OUT_OF_RANGE
from opsdk.decomposition.passes.scans import Solution, solved


def without_loops(program: Program) -> Program:
    """Return the program in a graph of its own. An elementwise one then has one element a row."""
    return _Copy(program).program()


def sources(node: Node) -> Iterable[Node]:
    """Return all that a node needs: its operands, and the axes that it has or that it closes."""
    closed = (*node.detail.over, *node.detail.onto) if node.op == "fold" else ()
    return *node.args, *node.axes, *closed


class _Copy:
    def __init__(self, program: Program) -> None:
        self._old, self._graph = program, Graph()
        self._new: dict[Node, Node] = {}
        self._solutions: dict[Node, Solution] = {}
        self._axes_made: list[Node] = []
        self._running: dict[Node, Node] = {}
        """For an axis that is longer than its loop, where on it the loop runs."""
        self._overruns: list[Check] = []

    def program(self) -> Program:
        outputs = {
            name: Output(self._axes(axes), self._copy(value))
            for name, (axes, value) in self._old.outputs.items()
        }
        checks = list(map(self._check, self._old.checks))
        return Program(self._graph, {}, outputs, [*checks, *self._overruns])

    def _check(self, check: Check) -> Check:
        axes, copied = self._axes(check.axes), check.map(self._copy)
        return copied._replace(failed=both(copied.failed, self._runs(axes)), axes=axes)

    def _axes(self, axes: Axes) -> Axes:
        return tuple(axis for axis in map(self._copy, axes) if axis.op == "axis")

    def _runs(self, axes: Axes) -> Node:
        return both(self._graph.true, *filter(None, map(self._running.get, axes)))

    def _copy(self, root: Node) -> Node:
        def below(node: Node) -> Iterable[Node]:
            carries = node.detail.carries if node.op == "scan" else ()
            return () if node in self._new else (*sources(node), *carries)

        for node in walk([root], below):
            if node not in self._new:
                self._graph.line = node.line
                self._new[node] = self._made(node, [self._new[each] for each in node.args])
        return self._new[root]

    def _made(self, node: Node, args: list[Node]) -> Node:
        graph = self._graph
        match node.op:
            case "size" if node.detail == LENGTH:
                return graph.const(1)
            case "const" | "size" | "parameter" | "text" | "position":
                return graph.node(node.op, node.dtype, (), node.detail)
            case "input":
                op = "input" if node.detail in self._old.inputs else "list"
                return graph.node(op, node.dtype, (), node.detail, self._axes(node.axes))
            case "axis":
                return self._axis(node, args[0])
            case "carry":
                return graph.carry(node.dtype, self._axes(node.axes))
            case "take":
                return take(args[0], dict(zip(map(self._copy, node.detail), args[1:], strict=True)))
            case "fold":
                kind, over, onto = node.detail.kind, *map(self._axes, node.detail[1:])
                value = select(self._runs(over), args[0], identity(kind, node.dtype))
                return fold(kind, value, over, dict(zip(onto, args[1:], strict=True)))
            case "scan":
                self._solutions[node] = self._solved(node.detail, args)
                return graph.true
            case "before" | "after":
                before, after = self._solutions[node.args[0]]
                return (before if node.op == "before" else after)[int(node.detail)]
            case "uniform" | "normal":
                return DRAWS[node.op](*args)
        return rebuilt(node, args)

    def _solved(self, scan: Scan, args: list[Node]) -> Solution:
        axis, carries = self._copy(scan.axis), tuple(map(self._copy, scan.carries))
        firsts, nexts = args[: len(carries)], args[len(carries) :]
        runs = self._runs((axis,))
        steps = (select(runs, new, old) for new, old in zip(nexts, carries, strict=True))
        return solved(Scan(axis, carries, scan.is_reversed), tuple(firsts), tuple(steps))

    def _axis(self, old: Node, count: Node) -> Node:
        if count_of(old).detail == LENGTH:
            return self._graph.const(0)
        length = self._bound(old) if count.varies else count
        axis = self._graph.axis(length, self._axes_made)
        self._axes_made.append(axis)
        if count.varies:
            self._running[axis] = axis < count
            message = '"a loop runs past the end of an array"'
            self._overruns.append(
                Check(count > length, (), OUT_OF_RANGE, message, (), old.line, is_implied=True)
            )
        return axis

    def _bound(self, axis: Node) -> Node:
        for size in map(self._copy, _sizes_walked(axis, self._old.checks)):
            if not size.varies:
                return size
        raise InexpressibleError(
            "the length of this loop depends on the data, and no array limits it; loop up to a "
            "size or a literal, and skip the rest with `if`",
            axis.line,
        )


def _sizes_walked(axis: Node, checks: Iterable[Check]) -> Iterator[Node]:
    """Yield the size of each array in which every iteration of a loop reaches another element.

    A loop that is longer than such a size fails in the kernel too.
    """
    deciding = set(walk([count_of(axis)]))

    def is_implied(condition: Node) -> bool:
        """Whether the loop's own length accounts for a condition under which it runs."""
        if condition.op == "<" and condition.args[0] is axis:
            return bool(condition.args[1].axes) and condition.args[1] in deciding
        return condition in deciding or negation(condition) in deciding

    for check in checks:
        if check.status == OUT_OF_RANGE and axis in check.axes:
            index, size = check.values
            guards = set(conjuncts(check.failed)) - set(conjuncts(negation(in_range(index, size))))
            if _never_repeats(index, axis) and all(map(is_implied, guards)):
                yield size


def _never_repeats(index: Node, axis: Node) -> bool:
    """Whether an index is another in each iteration, as it is even if an int on the way wraps."""
    while index is not axis:
        moving = [each for each in index.args if axis in each.axes]
        is_scaled = index.op == "*" and any(it.op == "const" and it.detail for it in index.args)
        is_shifted = index.op in ("+", "-", "neg", "cast")
        if len(moving) != 1 or index.is_real or index.dtype.itemsize < INT.itemsize:
            return False
        if not (is_scaled or is_shifted):
            return False
        (index,) = moving
    return True
