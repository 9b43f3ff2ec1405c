"""A row's whole computation, as a graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from opsdk.compiler.graph import Axes, Graph, Node, walk
from opsdk.compiler.source import Line


class Check(NamedTuple):
    """A call fails if `failed` holds anywhere on `axes`."""

    failed: Node
    axes: Axes
    status: str
    """The C ABI's name for the kind of error."""
    message: str
    """A C string for printf."""
    values: tuple[Node, ...]
    line: Line | None
    is_implied: bool
    """Whether opsdk added it, so that its message has to say where."""

    @property
    def varies(self) -> bool:
        return any(each.varies for each in (self.failed, *self.axes, *self.values))

    def map(self, function: Callable[[Node], Node]) -> Self:
        return self._replace(failed=function(self.failed), values=tuple(map(function, self.values)))


class Output(NamedTuple):
    axes: Axes
    """One for each of its dimensions."""
    value: Node


@dataclass(frozen=True)
class Program:
    """Tensors go by their names in the emitted C."""

    graph: Graph
    inputs: Mapping[str, Node]
    outputs: Mapping[str, Output]
    checks: Sequence[Check]
    wastes_work: bool = False
    """Whether it does far more than the C would: it never leaves a loop early, for example."""

    def roots(self) -> Iterator[Node]:
        yield from (output.value for output in self.outputs.values())
        yield from (node for check in self.checks for node in (check.failed, *check.values))

    def map(self, function: Callable[[Node], Node]) -> Self:
        outputs = {name: Output(it.axes, function(it.value)) for name, it in self.outputs.items()}
        return replace(self, outputs=outputs, checks=[it.map(function) for it in self.checks])

    def __str__(self) -> str:
        nodes = walk(self.roots(), lambda node: (*node.args, *node.axes))
        lines = [_listed(node) for node in nodes if node.op != "const"]
        lines += [f"fail if {check.failed}: {check.message}" for check in self.checks]
        lines += [f"{name}{list(it.axes)} = {it.value}" for name, it in self.outputs.items()]
        return "\n".join(lines)


def _listed(node: Node) -> str:
    details = [] if node.detail is None else [node.detail]
    operands = " ".join(map(str, [*node.args, *details]))
    return f"{node}: {node.dtype}{list(node.axes) or ''} = {node.op} {operands}"
