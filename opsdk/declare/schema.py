"""An op's name, slots and attrs, and the rules that they keep."""

import keyword
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from opsdk.declare.attrs import Attr
from opsdk.declare.slots import Slot, as_slot
from opsdk.dtypes import DType, as_dtype
from opsdk.errors import InvalidArgumentError

T = TypeVar("T")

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
    input_dtypes: tuple[tuple[int, str], ...] = ()
    """The index of each input that takes only one dtype, and that dtype's name."""
    promotes: bool = False
    """Whether the free inputs are converted to their common dtype."""
    non_differentiable: tuple[int, ...] = ()
    """The indices of the outputs that are meant to have no gradient."""

    @cached_property
    def attr_names(self) -> tuple[str, ...]:
        return tuple(attr.name for attr in self.attrs)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names of the inputs and then the attrs."""
        return (*(slot.name for slot in self.inputs), *self.attr_names)

    @cached_property
    def fresh_outputs(self) -> list[Slot]:
        """The outputs that are not in place."""
        return [it for it, source in zip(self.outputs, self.inplace, strict=True) if source is None]

    @cached_property
    def lod_owners(self) -> dict[int, int]:
        """By the index of each LoD input, the index of the input whose LoD it is."""
        return {
            index: require_slot(self.inputs, slot.primal, repr(slot), "input")
            for index, slot in enumerate(self.inputs)
            if slot.lod
        }

    @cached_property
    def has_inplace(self) -> bool:
        return any(index is not None for index in self.inplace)

    @cached_property
    def takes_out(self) -> bool:
        return "out" not in self.parameters and None in self.inplace

    @cached_property
    def fixed_dtypes(self) -> dict[int, DType]:
        """By the index of each input that takes only one dtype, that dtype."""
        return {index: as_dtype(name) for index, name in self.input_dtypes}

    @cached_property
    def free_inputs(self) -> list[int]:
        """The indices of the inputs whose dtypes the caller chooses."""
        fixed = dict(self.input_dtypes)
        return [at for at, slot in enumerate(self.inputs) if not (slot.lod or at in fixed)]

    @cached_property
    def dispatch_order(self) -> list[int]:
        """The indices of the inputs that may give a call its dtype, in order of preference."""
        candidates = (
            index
            for index, slot in enumerate(self.inputs)
            if not slot.lod and (index in self.free_inputs or index == self.dispatch_input)
        )
        return sorted(candidates, key=lambda index: index != self.dispatch_input)

    @cached_property
    def fixed_dispatch_dtype(self) -> DType | None:
        """The dispatch dtype of a call with every input, if the caller has no say in it."""
        first = next(iter([*self.dispatch_order, *self.fixed_dtypes]), None)
        return None if first is None else self.fixed_dtypes.get(first)

    def spread(self, entries: Sequence[T], inputs: Sequence[T]) -> list[T] | None:
        """Return an entry for each output, or None if there are too few or too many.

        An author's function may leave out the in-place outputs, which then get their inputs'.
        """
        if len(entries) == len(self.outputs):
            return list(entries)
        if len(entries) != len(self.fresh_outputs):
            return None
        fresh = iter(entries)
        return [next(fresh) if source is None else inputs[source] for source in self.inplace]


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
