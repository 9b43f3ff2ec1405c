"""One launch of a program, as a backend sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from opsdk.dtypes import DType
from opsdk.runtime.shapes import Shape

if TYPE_CHECKING:
    from opsdk.runtime.device import Device


class Spec(NamedTuple):
    """A tensor without its data. -1 marks a size that only the kernel can tell."""

    dtype: DType
    shape: Shape

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


@dataclass(slots=True, eq=False)
class Call:
    """The arguments of a launch, in the order of the op's declaration.

    A slot holds a tensor, a list of them, or None. An output of unknown size is a `Spec`, which the
    program replaces with the tensor that it allocates.
    """

    name: str
    device: Device
    dtype: DType
    inputs: Sequence[Any]
    outputs: list[Any]
    attrs: Sequence[Any]


def members(slot: Any) -> Sequence[Any]:
    """The tensors of one slot."""
    return slot if type(slot) is list else () if slot is None else (slot,)


def flatten(slots: Iterable[Any]) -> list[Any]:
    """The tensors of several slots."""
    tensors: list[Any] = []
    for slot in slots:
        if type(slot) is list:
            tensors += slot
        elif slot is not None:
            tensors.append(slot)
    return tensors


def map_slot(function: Callable[[Any], Any], slot: Any) -> Any:
    """A slot of the same form, with `function` applied to each tensor."""
    if type(slot) is list:
        return [function(member) for member in slot]
    return None if slot is None else function(slot)
