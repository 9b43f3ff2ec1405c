"""A call's tensors as one flat sequence, with a note of how they fill the op's slots."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

T = TypeVar("T", covariant=True)
U = TypeVar("U")

Nested: TypeAlias = U | list[U] | None
"""One slot as authors and backends see it: a tensor, a Vec's list, or None if it is absent."""

Slots: TypeAlias = tuple[int | range | None, ...]
"""For each slot its tensor's position, the range of a Vec's tensors, or None if it is absent."""

_ONE_EACH = frozenset(tuple(range(count)) for count in range(16))


@dataclass(slots=True, unsafe_hash=True)
class Flat(Generic[T]):
    """The tensors of several slots, or whatever stands for them. Nobody changes one.

    >>> Flat.of(["x", None, ["a", "b"]])
    Flat(slots=(0, None, range(1, 3)), tensors=['x', 'a', 'b'])
    """

    slots: Slots
    tensors: Sequence[T]

    @staticmethod
    def of(nested: Iterable[Nested[U]]) -> "Flat[U]":
        slots: list[int | range | None] = []
        tensors: list[U] = []
        for value in nested:
            if isinstance(value, list):
                slots.append(range(len(tensors), len(tensors) + len(value)))
                tensors += value
            elif value is None:
                slots.append(None)
            else:
                slots.append(len(tensors))
                tensors.append(value)
        return Flat(tuple(slots), tensors)

    @staticmethod
    def numbering(slots: Slots, first: int = 0) -> "Flat[int]":
        """Return these slots, filled with the numbers from `first` on."""
        return Flat(slots, range(first, first + len(Flat(slots, ()).owners())))

    def nested(self) -> list[Nested[T]]:
        """Return one entry for each slot."""
        return nest(self.slots, self.tensors)

    def result(self) -> Nested[T] | tuple[Nested[T], ...]:
        """Return outputs as the caller of an op gets them: one alone, or else a tuple."""
        if self.slots == (0,):
            return self.tensors[0]
        nested = self.nested()
        return nested[0] if len(nested) == 1 else tuple(nested)

    def positions(self, index: int) -> range:
        """Return where the tensors of one slot lie."""
        slot = self.slots[index]
        return range(slot, slot + 1) if isinstance(slot, int) else slot or range(0)

    def slot(self, index: int) -> Sequence[T]:
        positions = self.positions(index)
        return self.tensors[positions.start : positions.stop]

    def owners(self) -> list[int]:
        """Return, for each tensor, the index of its slot."""
        return [index for index in range(len(self.slots)) for _ in self.positions(index)]

    def map(self, function: Callable[[T], U]) -> "Flat[U]":
        return Flat(self.slots, list(map(function, self.tensors)))

    def over(self, other: "Flat[U]") -> "Flat[T | U]":
        """Return these slots, with those that are absent here taken from `other`."""
        pairs = zip(self.nested(), other.nested(), strict=True)
        return Flat.of([theirs if ours is None else ours for ours, theirs in pairs])  # type: ignore[misc]


def nest(slots: Slots, tensors: Sequence[U]) -> list[Nested[U]]:
    if slots in _ONE_EACH:
        return [*tensors]
    return [
        [*tensors[at.start : at.stop]]
        if isinstance(at, range)
        else at
        if at is None
        else tensors[at]
        for at in slots
    ]


def flatten(nested: Iterable[Nested[U]]) -> Sequence[U]:
    return Flat.of(nested).tensors
