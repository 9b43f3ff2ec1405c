"""Signatures, and the rules that settle the dtype of each input and of the call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import DType, as_dtype, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import NUMBER_TYPES, Number, common_dtype, number_type, promote
from opsdk.runtime.shapes import Shaped, Spec

_BOOL = as_dtype("bool")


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

    That is the one that the op names, or else the first free one with a tensor, or else with a
    number, or else the first whose dtype is fixed.
    """
    filled = [index for index in schema.dispatch_order if inputs.slot(index)]
    for index in filled:
        has_tensor = any(isinstance(each, Spec) for each in inputs.slot(index))
        if has_tensor or index == schema.dispatch_input:
            return index
    return next(filter(inputs.slot, [*filled, *schema.fixed_dtypes]), None)


def typed(schema: Schema, inputs: Flat[Spec | type]) -> Flat[Spec]:
    """Return the inputs as a kernel gets them: promoted or as declared, and with bytes in order."""
    has_numbers = not all(isinstance(each, Spec) for each in inputs.tensors)
    shared = _shared_dtype(schema, inputs) if has_numbers or schema.promotes else _BOOL
    specs = []
    for each, index in zip(inputs.tensors, inputs.owners(), strict=True):
        slot = schema.inputs[index]
        if slot.lod:
            dtype = _offsets_dtype(slot, each)
        elif index in schema.fixed_dtypes:
            dtype = _fixed_dtype(slot, each, schema.fixed_dtypes[index])
        elif isinstance(each, type):
            dtype = promote(each, shared)
        elif not schema.promotes:
            dtype = as_dtype(each.dtype)
        else:
            dtype = shared
            if index in schema.inplace and dtype != as_dtype(each.dtype):
                raise InvalidTypeError(
                    f"the inputs promote to {dtype}, which the in-place input '{slot.name}' "
                    f"cannot become; convert the others to {each.dtype}"
                )
        specs.append(Spec(dtype, () if isinstance(each, type) else each.shape))
    return Flat(inputs.slots, specs)


def _shared_dtype(schema: Schema, inputs: Flat[Spec | type]) -> DType:
    """Return the dtype that numbers are promoted against, and free tensors to if the op asks."""
    order = (index for index in schema.dispatch_order if index in schema.free_inputs)
    free = [each for index in order for each in inputs.slot(index)]
    dtypes = [each.dtype for each in free if isinstance(each, Spec)]
    if dtypes and not schema.promotes:
        return dtypes[0]
    shared = common_dtype([_BOOL, *dtypes])
    for kind in (each for each in free if isinstance(each, type)):
        shared = promote(kind, shared)
    return shared


def _offsets_dtype(slot: Slot, given: Spec | type) -> DType:
    if isinstance(given, type) or len(given.shape) != 1 or traits(given.dtype).kind != "int":
        raise InvalidArgumentError(
            f"input '{slot.name}': expected 1-d integer offsets, received {given}"
        )
    return as_dtype("int64")


def _fixed_dtype(slot: Slot, given: Spec | type, dtype: DType) -> DType:
    own = promote(given, dtype) if isinstance(given, type) else as_dtype(given.dtype)
    if own != dtype:
        received = f"a Python {given.__name__}" if isinstance(given, type) else own
        raise InvalidTypeError(f"input '{slot.name}' must be {dtype}, received {received}")
    return dtype
