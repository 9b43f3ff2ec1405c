"""Taking several rows through each loop together.

In a short row, most of the time goes on waiting for one loop's total before the next can start.
Other rows fill that wait, and their scalars share a vector. Each row keeps its own bits.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from opsdk.compiler.graph import Node, walk
from opsdk.compiler.program import Check, Program
from opsdk.compiler.schedule import Nest, Step


def gains_abreast(program: Program) -> bool:
    """Whether it folds, and has only single loops that are as long in every row."""
    nodes = walk(program.roots())
    is_flat = all(len(it.axes) < 2 and not any(axis.varies for axis in it.axes) for it in nodes)
    return is_flat and any(node.op == "fold" for node in nodes)


def varies(step: Step) -> bool:
    """Whether each row has to take this step."""
    return not isinstance(step, Node | Check) or step.varies


def stages(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """Return the steps in groups, each of which one loop over the rows can run."""

    def is_scalar(step: Step) -> bool:
        return isinstance(step, Node) or (isinstance(step, Nest) and not step.axes)

    for are_scalars, group in groupby(steps, is_scalar):
        run = list(group)
        yield from ([step] for step in run if not (are_scalars and varies(step)))
        if are_scalars:
            yield list(filter(varies, run))
