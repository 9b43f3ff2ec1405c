"""Targets: the caller's own arrays that outputs go to, through `out=` or an in-place map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsdk.call.arguments import is_placeless
from opsdk.call.plan import Plan, spec_of
from opsdk.declare.schema import Schema
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime import arrays
from opsdk.runtime.call import Spec, flatten, map_slot, members
from opsdk.runtime.conversion import as_array
from opsdk.runtime.tensor import Tensor


def given_targets(schema: Schema, given: Sequence[Any], out: Any) -> list[Any]:
    """For each output, the object that the caller wants it in, or None."""
    count = len(schema.outputs)
    if out is None:
        named = [None] * count
    elif count == 1:
        unwrap = type(out) is tuple and len(out) == 1 and not schema.outputs[0].vec
        named = [out[0] if unwrap else out]
    elif isinstance(out, list | tuple) and len(out) == count:
        named = list(out)
    else:
        raise InvalidTypeError(f"out must be a tuple with a tensor or None for {count} outputs")

    targets = []
    for slot, source, target in zip(schema.outputs, schema.inplace, named, strict=True):
        what = "out"
        if source is not None:
            what = f"the in-place input '{schema.inputs[source].name}'"
            if target is not None and target is not given[source]:
                raise InvalidArgumentError(f"'{slot.name}' goes to {what}; put None for it in out")
            target = given[source]
        if slot.vec and target is not None:
            if not isinstance(target, list | tuple):
                raise InvalidTypeError(f"{what} must be a list of tensors for '{slot.name}'")
            target = list(target)
        for each in members(target) if slot.vec or target is None else [target]:
            _check_has_memory(each, what)
        targets.append(target)
    return targets


def _check_has_memory(target: Any, what: str) -> None:
    if is_placeless(target) or isinstance(target, np.generic) or not hasattr(target, "__dlpack__"):
        raise InvalidArgumentError(
            f"{what} must be an array or a tensor that can be written to, "
            f"received a {type(target).__name__}"
        )


def target_arrays(plan: Plan, given: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """The arrays behind `given_targets`."""

    def array(target: Any) -> Any:
        return as_array(target) if plan.device.is_host else target

    return [
        map_slot(array, target) if source is None else inputs[source]
        for source, target in zip(plan.schema.inplace, given, strict=True)
    ]


def check_targets(plan: Plan, targets: Sequence[Any], inputs: Sequence[Any]) -> None:
    schema = plan.schema
    for index, (source, target) in enumerate(zip(schema.inplace, targets, strict=True)):
        if target is None:
            continue
        others = flatten(targets[:index])
        if source is None:
            what = "out"
            check_fit(schema.outputs[index].name, target, plan.outputs[index])
        else:
            what = f"the in-place input '{schema.inputs[source].name}'"
            others += flatten(slot for position, slot in enumerate(inputs) if position != source)
        for array in members(target):
            if not _is_writable(array):
                raise InvalidArgumentError(f"{what} is read-only or broadcast; pass a copy")
            if any(arrays.overlaps(array, other) for other in others):
                raise InvalidArgumentError(f"{what} overlaps another argument; pass a copy")
            others.append(array)


def _is_writable(array: Any) -> bool:
    if isinstance(array, Tensor):
        return True
    repeats = any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True))
    return bool(array.flags.writeable) and not (repeats and array.size)


def matches(shape: Sequence[int], inferred: Sequence[int]) -> bool:
    return len(shape) == len(inferred) and all(
        wanted in (size, -1) for size, wanted in zip(shape, inferred, strict=True)
    )


def check_fit(name: str, target: Any, expected: Any) -> None:
    """Refuse an `out` that is not like the output that goes to it."""
    wanted: Sequence[Spec] = members(expected)
    if len(members(target)) != len(wanted):
        raise InvalidArgumentError(
            f"out must hold {len(wanted)} tensors for '{name}', received {len(members(target))}"
        )
    for spec, array in zip(wanted, map(spec_of, members(target)), strict=True):
        if array.dtype != spec.dtype:
            raise InvalidTypeError(f"out must be {spec.dtype} for '{name}', received {array.dtype}")
        if not matches(array.shape, spec.shape):
            raise InvalidArgumentError(
                f"out must have shape {spec.shape} for '{name}', received {array.shape}"
            )
