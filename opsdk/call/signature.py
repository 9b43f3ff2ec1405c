"""Signatures, and the rules that settle the dtype of each input and of the call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.schema import Schema
from opsdk.dtypes import as_dtype, traits
from opsdk.errors import InvalidArgumentError
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import NUMBER_TYPES, Number, number_type, promote
from opsdk.runtime.shapes import Shaped, Spec


@dataclass(frozen=True, slots=True)
class Signature:
    """All of a call but its data. Calls with equal signatures share a plan."""

    device: Device
    slots: Slots
    inputs: tuple[Spec | type, ...]
    """A Python number has only its type here. The plan gives it a dtype."""
    attrs: Mapping[str, AttrValue] = field(compare=False)
    """Those that inference names."""
    attr_text: str
    """They are compared as text, as 0.0 equals -0.0, NaN equals nothing, and a list has no hash."""
    is_symbolic: bool = False
    """Whether a compiler's symbols stand for some of its sizes or attrs."""

    @classmethod
    def of(
        cls,
        declaration: Declaration,
        device: Device,
        operands: Flat[Shaped | Number],
        attrs: Sequence[AttrValue],
        *,
        is_symbolic: bool = False,
    ) -> Self:
        inputs = [
            number_type(each) if isinstance(each, NUMBER_TYPES) else Spec(each.dtype, each.shape)
            for each in operands.tensors
        ]
        pairs = zip(declaration.schema.attr_names, attrs, strict=True)
        named = {name: value for name, value in pairs if name in declaration.inference.attrs}
        return cls(device, operands.slots, tuple(inputs), named, repr(named), is_symbolic)


def dispatch_input(schema: Schema, inputs: Flat[Spec | type]) -> int | None:
    """Return the index of the input that gives the call its dtype.

    That is the one that the op names, or else the first with a tensor, or else with a number.
    """
    filled = [index for index in schema.dispatch_order if inputs.slot(index)]
    for index in filled:
        has_tensor = any(isinstance(each, Spec) for each in inputs.slot(index))
        if has_tensor or index == schema.dispatch_input:
            return index
    return filled[0] if filled else None


def typed(schema: Schema, inputs: Flat[Spec | type]) -> Flat[Spec]:
    """Return the inputs as a kernel gets them: numbers promoted, LoDs int64, bytes in order."""
    ordered = [each for index in schema.dispatch_order for each in inputs.slot(index)]
    against = next((each.dtype for each in ordered if isinstance(each, Spec)), None)
    specs = []
    for each, index in zip(inputs.tensors, inputs.owners(), strict=True):
        slot = schema.inputs[index]
        if slot.lod:
            if isinstance(each, type) or len(each.shape) != 1 or traits(each.dtype).kind != "int":
                raise InvalidArgumentError(
                    f"input '{slot.name}': expected 1-d integer offsets, received {each}"
                )
            specs.append(Spec(as_dtype("int64"), each.shape))
        elif isinstance(each, Spec):
            specs.append(Spec(as_dtype(each.dtype), each.shape))
        else:
            kinds = [kind for kind in ordered if isinstance(kind, type)]
            specs.append(
                Spec(promote(each, np.result_type(*kinds) if against is None else against), ())
            )
    return Flat(inputs.slots, specs)
