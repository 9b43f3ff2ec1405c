"""An op's name, slots and attrs, and the rules that they keep."""

import keyword
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opsdk.declare.attrs import Attr
from opsdk.declare.slots import Slot, as_slot
from opsdk.errors import InvalidArgumentError

RESERVED = ("ctx", "data_t")


@dataclass(frozen=True)
class Schema:
    name: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attrs: tuple[Attr, ...] = ()
    inplace: tuple[int | None, ...] = ()
    """For each output, the index of the input whose buffer it is."""
    lod_sources: tuple[int | None, ...] = ()
    """For each output, the index of the input whose LoD it takes."""
    dispatch_input: int | None = None

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names of the inputs and then the attrs."""
        return (*(slot.name for slot in self.inputs), *(attr.name for attr in self.attrs))

    @cached_property
    def has_inplace(self) -> bool:
        return any(index is not None for index in self.inplace)

    @cached_property
    def takes_out(self) -> bool:
        return "out" not in self.parameters and None in self.inplace

    @cached_property
    def dispatch_order(self) -> list[int]:
        """The inputs' indices. A call dispatches on the first of them that has a tensor."""
        return sorted(range(len(self.inputs)), key=lambda index: index != self.dispatch_input)

    def coerced(self, attrs: Sequence[Any]) -> list[Any]:
        """A call's attrs, each as exactly its declared type."""
        return [attr.coerce(value) for attr, value in zip(self.attrs, attrs, strict=True)]


def find_slot(slots: Sequence[Slot], wanted: str | Slot) -> int | None:
    name = as_slot(wanted).name
    return next((index for index, slot in enumerate(slots) if slot.name == name), None)


def require_slot(slots: Sequence[Slot], wanted: str | Slot, method: str, side: str) -> int:
    index = find_slot(slots, wanted)
    if index is None:
        raise InvalidArgumentError(
            f"{method} names {as_slot(wanted)}, which is not an {side}; choose from {list(slots)}"
        )
    return index


def is_identifier(name: object) -> bool:
    """Whether `name` can name something in both Python and C."""
    return (
        isinstance(name, str)
        and name.isascii()
        and name.isidentifier()
        and not keyword.iskeyword(name)
    )


def check_names(inputs: Sequence[Slot], outputs: Sequence[Slot], attrs: Sequence[Attr]) -> None:
    named = [(slot.name, f"slot {slot}") for slot in (*inputs, *outputs)]
    named += [(attr.name, f"attr {attr.name!r}") for attr in attrs]
    for name, declared in named:
        if not is_identifier(name):
            raise InvalidArgumentError(
                f"{declared} would be {name!r} in a kernel, which is not a valid name; use ASCII "
                "letters, digits and underscores, and no Python keyword"
            )
        if name in RESERVED:
            raise InvalidArgumentError(f"the name {name!r} is reserved; rename {declared}")
    for name, count in Counter(name for name, _ in named).items():
        if count > 1:
            clashing = " and ".join(declared for other, declared in named if other == name)
            raise InvalidArgumentError(
                f"duplicate name: {clashing} would all be {name!r} in a kernel; rename one"
            )


def check_slots(inputs: Sequence[Slot], outputs: Sequence[Slot]) -> None:
    if not outputs:
        raise InvalidArgumentError('it has no outputs; add .Outputs(["Out"])')
    for slot in outputs:
        if slot.lod:
            raise InvalidArgumentError(f"{slot} cannot be an output; use SetShareLoD")
    for slot in inputs:
        if slot.lod and inputs[require_slot(inputs, slot.primal, repr(slot), "input")].vec:
            raise InvalidArgumentError(f"{slot} names a Vec, but only a plain tensor has a LoD")
