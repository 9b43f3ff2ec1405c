"""A kernel's program as arrays can compute it, with all that is the same for every call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from opsdk.compiler.graph import Node, both, negation, walk
from opsdk.compiler.indices import split
from opsdk.compiler.program import Check, Output, Program
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.tensors import fold
from opsdk.decomposition import maps
from opsdk.decomposition.passes.guards import guarded
from opsdk.decomposition.passes.loops import sources, without_loops
from opsdk.decomposition.passes.ranges import passes_if
from opsdk.decomposition.passes.words import in_words
from opsdk.decomposition.printer import LEAVES

_STRUCTURAL = (*LEAVES, "text", "take", "fold", "cumsum", "prefix", "part")


class Stride(NamedTuple):
    """An index that is `offset + step * axis`."""

    axis: Node | None
    offset: Node
    step: int


@dataclass(frozen=True)
class Formula:
    outputs: Mapping[str, Output]
    checks: Mapping[Node, Check]
    """Each under the node that says whether it fails anywhere in a row."""
    windows: Mapping[Node, Stride]
    """The indices that a slice may stand for."""
    order: Sequence[Node]
    """Every node, each after those that it needs."""

    @classmethod
    def of(cls, program: Program, *, has_int64: bool, is_guarded: bool) -> Self:
        """Raise `InexpressibleError` if arrays cannot compute the program."""
        program = without_loops(program)
        program = program if has_int64 else in_words(program)
        program = guarded(program) if is_guarded else program
        checks = {_anywhere(it): it for it in reversed(program.checks)}
        roots = [*program.roots(), *checks]
        roots += [axis for output in program.outputs.values() for axis in output.axes]
        roots += [axis for check in program.checks for axis in check.axes]
        windows = dict(_windows(walk(roots, sources)))
        order = walk([*roots, *(each.offset for each in windows.values())], sources)
        for node in order:
            if node.op not in _STRUCTURAL and not maps.is_known(node.op):
                raise InexpressibleError(
                    f"array libraries have no function {node.op}; write it out in the preamble",
                    node.line,
                )
        return cls(program.outputs, dict(reversed(checks.items())), windows, order)


def _anywhere(check: Check) -> Node:
    return both(negation(passes_if(check)), fold("max", check.failed, check.axes))


def _windows(nodes: Iterable[Node]) -> Iterator[tuple[Node, Stride]]:
    for index in (it for node in nodes if node.op in ("take", "fold") for it in node.args[1:]):
        bare = index
        while bare.op in ("checked", "confined"):
            bare = bare.args[0]
        if not bare.axes:
            yield index, Stride(None, bare, 0)
        elif len(bare.axes) == 1 and (found := split(bare, bare.axes[0])) and found[0]:
            yield index, Stride(bare.axes[0], found[1], found[0])
