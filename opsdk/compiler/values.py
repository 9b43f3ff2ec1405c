"""What a C expression can stand for while it is traced, and the state at one point of the code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

from opsdk.compiler.graph import Node, either, given, select, shared
from opsdk.compiler.memory import Array, Index
from opsdk.dtypes import DType


@dataclass(eq=False)
class Variable:
    dtype: DType


class Element(NamedTuple):
    array: Array
    at: Index


Place: TypeAlias = Variable | Element


class Pointer(NamedTuple):
    """It has chosen along an array's first dimensions, and is at `offset` along the next."""

    array: Array
    chosen: Index
    offset: Node


class Reference(NamedTuple):
    """A pointer to a scalar."""

    variable: Variable


Value: TypeAlias = Node | Pointer | Reference | str
"""A `str` is a string literal, with its quotes."""


@dataclass
class Path:
    """One way through the code: when it is taken, and what each variable holds on it."""

    guard: Node
    values: dict[Variable, Node]

    @property
    def is_dead(self) -> bool:
        return self.guard.is_const(False)


def join(paths: Sequence[Path]) -> Path:
    """Return the path on which several meet. At most one of them is taken."""
    *others, last = [path for path in paths if not path.is_dead] or paths[:1]
    common = shared(last.guard, *(path.guard for path in others))
    values = dict(last.values)
    for path in reversed(others):
        condition = given(common, path.guard)
        for variable, value in path.values.items():
            if values.setdefault(variable, value) is not value:
                values[variable] = select(condition, value, values[variable])
    return Path(reduce(either, (path.guard for path in others), last.guard), values)
