"""Targets: the caller's own arrays that outputs go to, through `out=` or an in-place map.

They are held as a `Flat` over the op's outputs, in which an output that has none is absent.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsdk.call import plugins
from opsdk.declare.schema import Schema
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.conversion import is_placeless
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import NUMBER_TYPES, Number
from opsdk.runtime.shapes import Shaped, matches, spec_of


def given_targets(schema: Schema, inputs: Sequence[object], out: object) -> Flat[Any]:
    """Return the objects in which the caller wants the outputs."""
    count = len(schema.outputs)
    named: Sequence[object]
    if out is None:
        named = [None] * count
    elif count == 1:
        named = out if type(out) is tuple and len(out) == 1 and not schema.outputs[0].vec else [out]
    elif isinstance(out, list | tuple) and len(out) == count:
        named = out
    else:
        raise InvalidTypeError(f"out must be a tuple with a tensor or None for {count} outputs")

    targets: list[object] = []
    for slot, source, target in zip(schema.outputs, schema.inplace, named, strict=True):
        what = _name(schema, source)
        if source is not None:
            if target is not None and target is not inputs[source]:
                raise InvalidArgumentError(f"'{slot.name}' goes to {what}; put None for it in out")
            target = inputs[source]
        if target is None:
            targets.append(None)
        elif not slot.vec:
            targets.append(_with_memory(target, what))
        elif isinstance(target, list | tuple):
            targets.append([_with_memory(each, what) for each in target])
        else:
            raise InvalidTypeError(f"{what} must be a list of tensors for '{slot.name}'")
    return Flat.of(targets)


def _name(schema: Schema, source: int | None) -> str:
    return "out" if source is None else f"the in-place input '{schema.inputs[source].name}'"


def _with_memory(target: object, what: str) -> object:
    is_tensor = hasattr(target, "__dlpack__") or plugins.discover().adapter_for(target)
    if is_placeless(target) or isinstance(target, np.generic) or not is_tensor:
        raise InvalidArgumentError(
            f"{what} must be an array or a tensor that can be written to, "
            f"received a {type(target).__name__}"
        )
    return target


def check_fit(schema: Schema, targets: Flat[Shaped], outputs: Flat[Shaped]) -> None:
    """Refuse a target that is not like the output that goes to it."""
    for index, slot in enumerate(schema.outputs):
        given, wanted = targets.slot(index), outputs.slot(index)
        if targets.slots[index] is not None and len(given) != len(wanted):
            raise InvalidArgumentError(
                f"out must hold {len(wanted)} tensors for '{slot.name}', received {len(given)}"
            )
        for target, spec in zip(map(spec_of, given), map(spec_of, wanted), strict=False):
            if target.dtype != spec.dtype:
                raise InvalidTypeError(
                    f"out must be {spec.dtype} for '{slot.name}', received {target.dtype}"
                )
            if not matches(target.shape, spec.shape):
                raise InvalidArgumentError(
                    f"out must have shape {spec.shape} for '{slot.name}', received {target.shape}"
                )


def check_writable(schema: Schema, targets: Flat[Array], operands: Flat[Array | Number]) -> None:
    """Refuse a target that is read-only or overlaps another. One in place may overlap no input."""
    for position, (target, index) in enumerate(zip(targets.tensors, targets.owners(), strict=True)):
        source, others = schema.inplace[index], list(targets.tensors[:position])
        if source is not None:
            pairs = zip(operands.tensors, operands.owners(), strict=True)
            others += [it for it, at in pairs if at != source and not isinstance(it, NUMBER_TYPES)]
        what = _name(schema, source)
        if not arrays.is_writable(target):
            raise InvalidArgumentError(f"{what} is read-only or broadcast; pass a copy")
        if any(arrays.overlaps(target, other) for other in others):
            raise InvalidArgumentError(f"{what} overlaps another argument; pass a copy")


def deliver(schema: Schema, outputs: Flat[Array], targets: Flat[Array]) -> Flat[Array]:
    """Copy outputs into their targets, unless they are there already."""
    with named_errors(schema.name):
        check_fit(schema, targets, outputs)
    for index in range(len(schema.outputs)):
        for target, output in zip(targets.slot(index), outputs.slot(index), strict=False):
            if target is not output:
                arrays.copy_into(target, output)
    return targets.over(outputs)
