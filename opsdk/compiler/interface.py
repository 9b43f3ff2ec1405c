"""The names that a body finds declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from opsdk.dtypes import DType

LENGTH = "opsdk_length"
"""The size of an elementwise program's one axis: a run of elements serves as its row."""


class Access(Enum):
    """How emitted code reaches a row of a tensor."""

    PLAIN = auto()
    """It holds the type that is computed in."""
    NARROW = auto()
    """It holds a half type, which each read widens and each write rounds to."""
    ADDED = auto()
    """It holds the sum of earlier rows, to which a write adds."""


@dataclass(frozen=True)
class Operand:
    """A slot. Its dtype is the one that it is computed in."""

    name: str
    dtype: DType
    sizes: tuple[str, ...] = ()
    """The name of each core size, or else its digits."""
    count: int = 1
    """How many tensors it holds."""
    is_vec: bool = False
    source: str | None = None
    """For an output that is in place, the name of its input."""

    @property
    def members(self) -> list[str]:
        """What the emitted C calls its tensors."""
        if self.is_vec:
            return [f"opsdk_{self.name}_{position}" for position in range(self.count)]
        return [self.name] * self.count


@dataclass(frozen=True)
class Interface:
    dtype: DType
    """What `data_t` and `acc_t` are."""
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    scalars: Mapping[str, DType] = field(default_factory=dict)
    lists: Mapping[str, DType] = field(default_factory=dict)
    """The attrs that are lists, by the type of their elements. Text is a list of `char`."""
    constants: Mapping[str, int] = field(default_factory=dict)
    is_elementwise: bool = False

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (*self.inputs, *self.outputs)
