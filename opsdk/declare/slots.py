"""Slots: the named inputs and outputs of an op."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from opsdk.errors import InvalidArgumentError, InvalidTypeError


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


@dataclass(frozen=True, repr=False)
class Slot:
    base: str
    vec: bool = False
    optional: bool = False
    grad_order: int = 0
    lod: bool = False
    is_new: bool = False
    """Whether it is an output that shares its gradient's name with an input."""

    @cached_property
    def name(self) -> str:
        """What Python and C call it."""
        suffix = "_grad" * self.grad_order + "_lod" * self.lod + "_new" * self.is_new
        return snake_case(self.base) + suffix

    @property
    def primal(self) -> "Slot":
        """The slot that this one is the LoD or else the gradient of."""
        if self.lod:
            return replace(self, lod=False)
        return replace(self, grad_order=self.grad_order - 1, is_new=False)

    def __repr__(self) -> str:
        text = f'"{self.base}"'
        wrappers = ["Grad"] * self.grad_order + ["LoD"] * self.lod
        for wrapper in wrappers + ["Vec"] * self.vec + ["Optional"] * self.optional:
            text = f"{wrapper}({text})"
        return text


def as_slot(slot: str | Slot) -> Slot:
    if isinstance(slot, str):
        return Slot(slot)
    if not isinstance(slot, Slot):
        raise InvalidTypeError(f'expected a slot such as "X" or Vec("X"), received {slot!r}')
    return slot


def Vec(slot: str | Slot) -> Slot:
    """A slot that holds a list of tensors."""
    inner = as_slot(slot)
    if inner.vec or inner.lod:
        raise InvalidArgumentError(f"Vec({inner}) is not a slot: a Vec holds plain tensors")
    return replace(inner, vec=True)


def Optional(slot: str | Slot) -> Slot:
    """A slot that may be `None`."""
    return replace(as_slot(slot), optional=True)


def Grad(slot: str | Slot) -> Slot:
    """The gradient of a slot. `Grad("Out")` is `out_grad` in a kernel."""
    inner = as_slot(slot)
    if inner.lod:
        raise InvalidArgumentError(f"{inner} holds integers, and so has no gradient")
    return replace(inner, grad_order=inner.grad_order + 1)


def LoD(slot: str | Slot) -> Slot:
    """Where the sequences in another input start, as int64: its level of detail's last level.

    `LoD("X")` is `x_lod` in a kernel.
    """
    inner = as_slot(slot)
    if inner.vec or inner.lod:
        raise InvalidArgumentError(f"LoD({inner}) is not a slot: only a plain tensor has a LoD")
    return replace(inner, lod=True)
