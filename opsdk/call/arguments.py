"""Turning a caller's inputs into arrays on one device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsdk.declare.schema import Schema, find_slot
from opsdk.declare.slots import Slot
from opsdk.dtypes import DType, as_dtype, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.runtime import lookup
from opsdk.runtime.call import map_slot, members
from opsdk.runtime.conversion import as_array
from opsdk.runtime.device import Device
from opsdk.runtime.lod import checked_lod
from opsdk.runtime.shapes import MAX_RANK
from opsdk.runtime.tensor import Tensor, upload

_NUMBER_TYPES = (bool, int, float, complex)
_KINDS = ("bool", "int", "float", "complex")
_INT64 = np.dtype(np.int64)


def is_number(value: object) -> bool:
    """Whether it is one of Python's own numbers, which have a kind but no dtype."""
    return isinstance(value, _NUMBER_TYPES) and not isinstance(value, np.generic)


def number_type(number: Any) -> type:
    """Which of Python's four it is, even for an instance of a subclass."""
    return next(kind for kind in _NUMBER_TYPES if isinstance(number, kind))


def is_placeless(value: object) -> bool:
    """Whether it is Python's own data, which goes to whichever device the tensors are on."""
    return isinstance(value, list | tuple | range) or is_number(value)


def first_leaf(value: Any) -> Any:
    """What a nested list starts with, which tells whose tensors it holds."""
    for _ in range(MAX_RANK):  # A list may hold itself.
        if not (isinstance(value, list | tuple) and value):
            break
        value = value[0]
    return value


def promote(number: Any, against: DType | None) -> DType:
    """The dtype that NumPy 2 gives a Python number beside an array."""
    own: DType = np.dtype(number_type(number))
    if against is None:
        return own
    if _KINDS.index(traits(own).kind) <= _KINDS.index(traits(against).kind):
        return as_dtype(against)
    narrow = traits(against).kind == "float" and against.itemsize < 8
    return np.dtype(np.complex64) if narrow else own


def number_as_array(number: Any, dtype: DType) -> Any:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(float(number) if traits(dtype).kind == "float" else number, dtype)
    except OverflowError:
        raise InvalidArgumentError(f"the number {number} does not fit in {dtype}") from None


@dataclass(slots=True)
class Arguments:
    device: Device
    inputs: list[Any]
    """For each slot an array, a list of them, or None."""
    lead: int | None
    """The index of the dispatch input."""
    has_tensors: bool
    """Whether the caller used Tensors, and so gets Tensors."""


def listed(schema: Schema, inputs: Sequence[Any]) -> Iterator[tuple[Slot, Any]]:
    """Each value that stands for one tensor, with its slot."""
    for slot, value in zip(schema.inputs, inputs, strict=True):
        if slot.vec and isinstance(value, list | tuple):
            yield from ((slot, member) for member in value)
        elif value is not None:
            yield slot, value


def out_values(out: Any) -> Iterator[Any]:
    if isinstance(out, list | tuple):
        for each in out:
            yield from out_values(each)
    elif out is not None:
        yield out


def adapt(schema: Schema, given: Sequence[Any], out: Any) -> Arguments:
    named = [(slot.name, value) for slot, value in listed(schema, given) if not slot.lod]
    named += [("out", value) for value in out_values(out)]
    device = one_device(named)
    has_tensors = any(isinstance(value, Tensor) for _, value in named)

    inputs = [
        None if slot.lod else _slot(slot, value, device)
        for slot, value in zip(schema.inputs, given, strict=True)
    ]
    lead = _place_numbers(schema, inputs, device)
    for index, slot in enumerate(schema.inputs):
        if slot.lod:
            owner = find_slot(schema.inputs, slot.primal)
            assert owner is not None
            inputs[index] = _offsets(slot, given[index], given[owner], inputs[owner], device)
    return Arguments(device, inputs, lead, has_tensors)


def one_device(named: Sequence[tuple[str, Any]]) -> Device:
    host = lookup.host()
    first: tuple[str, Device] | None = None
    for name, value in named:
        if isinstance(value, Tensor):
            device = value.device
        elif is_placeless(value) or isinstance(value, np.generic):
            continue
        else:
            device = host
        first = first or (name, device)
        if device is not first[1]:
            raise InvalidArgumentError(
                f"'{first[0]}' is on {first[1]} and '{name}' is on {device}; "
                "move one with opsdk.to_tensor or .to()"
            )
    return first[1] if first else host


def _slot(slot: Slot, value: Any, device: Device) -> Any:
    if value is None and slot.optional:
        return None
    with named_errors(f"input '{slot.name}'"):
        if not slot.vec:
            return _array(value, device)
        if not isinstance(value, list | tuple):
            raise InvalidTypeError(f"expected a list of tensors, received a {type(value).__name__}")
        return [_array(member, device) for member in value]


def _array(value: Any, device: Device) -> Any:
    """Numbers are left for later, when the dispatch dtype is known."""
    if is_number(value) or (isinstance(value, Tensor) and not device.is_host):
        return value
    return placed(as_array(value), device)


def placed(array: Any, device: Device) -> Any:
    """An ndarray as a kernel on `device` would get it."""
    return array if device.is_host else upload(array, device, as_dtype(array.dtype))


def _place_numbers(schema: Schema, inputs: list[Any], device: Device) -> int | None:
    """Make arrays of the numbers, and return the index of the dispatch input."""
    order = [index for index in schema.dispatch_order if members(inputs[index])]
    values = [(index, member) for index in order for member in members(inputs[index])]
    numbers = [value for _, value in values if is_number(value)]
    if not numbers:
        return order[0] if order else None

    tensors = [(index, value.dtype) for index, value in values if not is_number(value)]
    lead, dtype = tensors[0] if tensors else (order[0], np.result_type(*numbers))

    def place(value: Any) -> Any:
        if not is_number(value):
            return value
        return placed(number_as_array(value, promote(value, dtype)), device)

    inputs[:] = [map_slot(place, value) for value in inputs]
    return order[0] if order[0] == schema.dispatch_input else lead


def _offsets(slot: Slot, given: Any, given_owner: Any, owner: Any, device: Device) -> Any:
    """A LoD input. Kernels index with it, so it is always checked, even if that takes a wait."""
    if owner is None:
        return None
    if given is None:
        if isinstance(given_owner, Tensor) and given_owner.lod:
            return placed(np.array(given_owner.lod[-1], _INT64), device)
        if slot.optional:
            return None
        raise InvalidArgumentError(
            f"'{slot.primal.name}' carries no LoD; pass {slot.name}, or use to_tensor(..., lod=...)"
        )
    with named_errors(f"input '{slot.name}'"):
        offsets = as_array(given)
        if offsets.ndim != 1 or (offsets.size and traits(offsets.dtype).kind != "int"):
            raise InvalidArgumentError(
                f"expected 1-d integer offsets, received {offsets.dtype} {offsets.shape}"
            )
        checked_lod([offsets.tolist()], owner.shape)
    return placed(offsets.astype(_INT64), device)
