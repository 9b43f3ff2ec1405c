"""One iteration of a loop as a function of its state, in the forms that compose associatively."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from opsdk.compiler.graph import (
    Node,
    select,
    walk,
)
from opsdk.decomposition.passes.prefixes import Parts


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


def chosen(condition: Node, yes: Parts, no: Parts) -> Parts:
    return tuple(select(condition, a, b) for a, b in zip(yes, no, strict=True))
