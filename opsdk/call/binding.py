"""Binding: from what a caller passed to a signature, and flat operands on one device."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from opsdk.call.plugins import first_leaf
from opsdk.call.signature import Signature
from opsdk.call.targets import given_targets
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError, OpError, about, named_errors
from opsdk.runtime import lookup
from opsdk.runtime.arrays import Array, placed
from opsdk.runtime.conversion import as_array, is_placeless
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.lod import checked_lod
from opsdk.runtime.numbers import NUMBER_TYPES, Number, is_number, kind_rank
from opsdk.runtime.tensor import Tensor

T = TypeVar("T")

REQUIRED = inspect.Parameter.empty


class Parameters:
    """An op's Python parameters: its inputs, its attrs, and `out`."""

    def __init__(self, declaration: Declaration) -> None:
        self._schema = schema = declaration.schema
        self.names = schema.parameters + ("out",) * schema.takes_out
        self.positional = len(self.names if declaration.positional_out else schema.parameters)
        self.defaults = (
            *(None if slot.optional or slot.lod else REQUIRED for slot in schema.inputs),
            *(REQUIRED if attr.default is None else attr.default for attr in schema.attrs),
            *(None,) * schema.takes_out,
        )

    def as_signature(self) -> inspect.Signature:
        annotations = {attr.name: attr.annotation for attr in self._schema.attrs}
        parameters = [
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD
                if position < self.positional
                else inspect.Parameter.KEYWORD_ONLY,
                default=list(default) if isinstance(default, tuple) else default,
                annotation=annotations.get(name, inspect.Parameter.empty),
            )
            for position, (name, default) in enumerate(zip(self.names, self.defaults, strict=True))
        ]
        # Unlike in a def, a required attr may follow an optional input.
        return inspect.Signature(parameters, __validate_parameters__=False)

    def match(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[list[object], list[object], object]:
        """Return the inputs, the attrs and `out`, as the caller gave them."""
        if len(args) > self.positional:
            raise self._refusal(f"expected at most {self.positional} arguments, got {len(args)}")
        values = [*args, *self.defaults[len(args) :]]
        for name, value in kwargs.items():
            if name not in self.names:
                raise self._refusal(f"there is no parameter '{name}'")
            if (position := self.names.index(name)) < len(args):
                raise self._refusal(f"'{name}' was given twice")
            values[position] = value
        for name, value in zip(self.names, values, strict=True):
            if value is REQUIRED:
                raise self._refusal(f"the argument '{name}' is missing")
        out = values.pop() if self._schema.takes_out else None
        split = len(self._schema.inputs)
        return values[:split], values[split:], out

    def _refusal(self, reason: str) -> InvalidTypeError:
        name = self._schema.name
        return about(name, InvalidTypeError(f"{reason}; call it as {name}{self.as_signature()}"))


@dataclass(slots=True)
class Arguments:
    """A call that has been bound."""

    signature: Signature
    operands: Flat[Array | Number]
    attrs: list[AttrValue]
    targets: Flat[Array] | None
    """The arrays that outputs must go to, for `out=` and in-place inputs."""
    given: Flat[object]
    """The caller's own objects behind the operands."""
    given_targets: Flat[object] | None
    has_tensors: bool
    """Whether the caller used Tensors, and so gets Tensors."""


def bind(
    declaration: Declaration, inputs: Sequence[object], attrs: Sequence[object], out: object
) -> Arguments:
    schema = declaration.schema
    coerced = [attr.coerce(value) for attr, value in zip(schema.attrs, attrs, strict=True)]
    wanted = given_targets(schema, inputs, out) if out is not None or schema.has_inplace else None
    given = flatten_inputs(schema, _with_offsets(schema, inputs) if schema.lod_owners else inputs)
    everything = [*given.tensors, *(wanted.tensors if wanted else ())]
    has_tensors = any(isinstance(value, Tensor) for value in everything)
    device = _common_device(schema, given, everything) if has_tensors else lookup.host()

    arrays: dict[int, Array] = {}  # An in-place input is its own target.
    written = set(map(id, wanted.tensors)) if wanted else ()

    def as_operand(value: object) -> Array | Number:
        return value if type(value) is not np.ndarray and is_number(value) else as_tensor(value)

    def as_tensor(value: object) -> Array:
        if id(value) not in arrays:
            arrays[id(value)] = _on_device(value, device, id(value) in written)
        return arrays[id(value)]

    operands = convert_inputs(schema, given, as_operand)
    if (
        len(given.tensors) == 1
        and isinstance(number := operands.tensors[0], NUMBER_TYPES)
        and given.owners()[0] in schema.free_inputs
    ):
        # NumPy types a number that stands alone by its value: 2**63 is a uint64.
        operands = Flat(given.slots, [placed(as_array(number), device)])
    signature = Signature.of(declaration, device, operands, coerced)
    targets = wanted and wanted.map(as_tensor)
    return Arguments(signature, operands, coerced, targets, given, wanted, has_tensors)


def flatten_inputs(schema: Schema, inputs: Sequence[object]) -> Flat[object]:
    """Lay a caller's inputs out flat. Only in a Vec does a list stand for several tensors."""
    slots: list[int | range | None] = []
    tensors: list[object] = []
    for index, (slot, value) in enumerate(zip(schema.inputs, inputs, strict=True)):
        if (value is None and slot.optional) or (
            slot.lod and inputs[schema.lod_owners[index]] is None
        ):
            slots.append(None)
        elif value is None and slot.lod:
            raise InvalidArgumentError(
                f"'{slot.primal.name}' carries no LoD; pass {slot.name}, "
                "or use to_tensor(..., lod=...)"
            )
        elif not slot.vec:
            slots.append(len(tensors))
            tensors.append(value)
        elif isinstance(value, list | tuple):
            slots.append(range(len(tensors), len(tensors) + len(value)))
            tensors += value
        else:
            received = type(value).__name__
            raise InvalidTypeError(
                f"input '{slot.name}': expected a list of tensors, received a {received}"
            )
    return Flat(tuple(slots), tensors)


def convert_inputs(schema: Schema, given: Flat[object], convert: Callable[[object], T]) -> Flat[T]:
    """Convert each input, and name its slot in any error."""
    values = _with_fixed_dtypes(schema, given) if schema.input_dtypes else given.tensors
    converted: list[T] = []
    try:
        for value in values:
            converted.append(convert(value))
    except OpError as error:
        about(f"input '{schema.inputs[given.owners()[len(converted)]].name}'", error)
        raise
    return Flat(given.slots, converted)


def _with_fixed_dtypes(schema: Schema, given: Flat[object]) -> list[object]:
    """Like a number, a list of numbers takes the dtype that its input is declared with."""
    values = list(given.tensors)
    for index, dtype in schema.fixed_dtypes.items():
        for at in given.positions(index):
            value = values[at]
            if not is_number(value) and is_placeless(first_leaf(value)):
                with named_errors(f"input '{schema.inputs[index].name}'"):
                    own = as_array(value)
                    fits = not own.size or kind_rank(own.dtype) <= kind_rank(dtype)
                    values[at] = as_array(value, dtype) if fits else own
    return values


def _on_device(value: object, device: Device, is_written: bool) -> Array:
    if type(value) is np.ndarray and device.is_host:
        traits(value.dtype)
        return value
    if isinstance(value, Tensor) and not device.is_host:
        return value
    return placed(as_array(value, shared=is_written), device)


def _common_device(schema: Schema, given: Flat[object], values: Sequence[object]) -> Device:
    """Return the one device of the inputs and then the targets. Python's own data goes anywhere."""
    first: dict[Device, int] = {}
    for position, value in enumerate(values):
        if isinstance(value, Tensor):
            first.setdefault(value.device, position)
        elif not (is_placeless(value) or isinstance(value, np.generic)):
            first.setdefault(lookup.host(), position)
    if len(first) > 1:
        names = [schema.inputs[index].name for index in given.owners()] + ["out"] * len(values)
        places = " and ".join(f"'{names[at]}' is on {device}" for device, at in first.items())
        raise InvalidArgumentError(f"{places}; move one with opsdk.to_tensor or .to()")
    return next(iter(first))


def _with_offsets(schema: Schema, inputs: Sequence[object]) -> list[object]:
    filled = list(inputs)
    for index, owner in schema.lod_owners.items():
        filled[index] = _offsets(schema.inputs[index], inputs[index], inputs[owner])
    return filled


def _offsets(slot: Slot, given: object, owner: object) -> Sequence[int] | None:
    """Kernels index with a LoD, so it is always checked, even if that takes a wait."""
    if given is None or owner is None:
        return owner.lod[-1] if isinstance(owner, Tensor) and owner.lod else None
    with named_errors(f"input '{slot.primal.name}'"):
        shape = (owner if isinstance(owner, Tensor) else as_array(owner)).shape
    with named_errors(f"input '{slot.name}'"):
        return checked_lod([as_array(given).tolist()], shape)[0]
