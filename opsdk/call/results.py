"""Holding what a kernel produced against what was inferred."""

from collections.abc import Sequence

import numpy as np

from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import HALF, HostArray, as_dtype
from opsdk.errors import InferenceError, OpError, about
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.conversion import as_array
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat, Nested
from opsdk.runtime.numbers import is_number, number_as_array, number_type, promote
from opsdk.runtime.shapes import Shape, Spec, broadcast_axes, expands, matches, spec_of
from opsdk.runtime.tensor import Tensor


def accept(
    schema: Schema, device: Device, inputs: Flat[Array], returned: object, inferred: Flat[Spec]
) -> Flat[Array]:
    """Return a Python kernel's return value as the outputs, in memory that nothing else has."""
    fresh = schema.fresh_outputs
    values = as_entries(returned, fresh)
    if len(fresh) == 1 and type(returned) is tuple and not fresh[0].vec:
        values = list(returned)  # From a kernel, a tuple is never one tensor's elements.
    if len(values) != len(fresh):
        hint = "; leave in-place outputs out of the result" if schema.has_inplace else ""
        count = f"the kernel must return {len(fresh)} outputs, and returned {len(values)}{hint}"
        raise about(schema.name, InferenceError(count))

    outputs: list[Nested[Array]] = []
    remaining, taken = iter(values), list(inputs.tensors)
    for index, (slot, source) in enumerate(zip(schema.outputs, schema.inplace, strict=True)):
        if source is not None:
            outputs.append(inputs.nested()[source])
            continue
        value, specs = next(remaining), inferred.slot(index)
        if inferred.slots[index] is None or (value is None and slot.optional):
            outputs.append(None)
            continue
        members = value if slot.vec else [value]
        if not (isinstance(members, list | tuple) and len(members) == len(specs)):
            raise _disagreement(schema, slot, f"a list of {len(specs)} tensors", f"{value!r:.60}")
        for member, spec in zip(members, specs, strict=True):
            taken.append(_unshared(_accepted(schema, device, slot, member, spec), taken))
        outputs.append(taken[len(taken) - len(specs) :] if slot.vec else taken[-1])
    return Flat.of(outputs)


def as_entries(returned: object, slots: Sequence[Slot]) -> list[object]:
    """Return what an author's function gave for these outputs, as a list with an entry each."""
    if len(slots) != 1:
        if isinstance(returned, list | tuple):
            return list(returned)
        return [] if returned is None else [returned]
    inner = returned[0] if type(returned) is tuple and len(returned) == 1 else returned
    return [inner if isinstance(inner, list | tuple) or not slots[0].vec else returned]


def check_allocated(schema: Schema, outputs: Flat[Array], inferred: Flat[Spec]) -> None:
    """Check the outputs that a program sized for itself."""
    for index, slot in enumerate(schema.outputs):
        if slot.optional and None in (outputs.slots[index], inferred.slots[index]):
            continue
        made, specs = outputs.slot(index), inferred.slot(index)
        if len(made) != len(specs):
            raise _disagreement(schema, slot, f"{len(specs)} tensors", len(made))
        for array, spec in zip(made, specs, strict=True):
            if not isinstance(array, np.ndarray | Tensor):
                raise _disagreement(schema, slot, spec, "nothing; size it with OPSDK_ALLOC")
            _check(schema, slot, array, spec)


def _accepted(schema: Schema, device: Device, slot: Slot, value: object, spec: Spec) -> Array:
    if is_number(value):
        dtype = promote(number_type(value), spec.dtype)
        value = arrays.placed(number_as_array(value, dtype), device)
    if isinstance(value, Tensor) and value.device is not device:
        raise _disagreement(schema, slot, f"on {device}", f"a tensor on {value.device}")
    array: Array
    if device.is_host:
        try:
            array = as_array(value)
        except OpError as error:
            raise _disagreement(schema, slot, spec, f"{value!r:.60} ({error})") from None
    elif isinstance(value, Tensor):
        array = value.reshape(value.shape) if value.lod else value
    else:
        raise _disagreement(schema, slot, f"a Tensor on {device}", f"a {type(value).__name__}")
    if slot.grad_order and expands(spec.shape, array.shape):
        array = arrays.placed(sum_to_shape(as_array(array), spec.shape), device)
    _check(schema, slot, array, spec)
    return array


def sum_to_shape(array: HostArray, shape: Shape) -> HostArray:
    """Sum an array over the axes along which `shape` broadcasts to it."""
    dtype = as_dtype(array.dtype)
    axes = broadcast_axes(shape, array.shape)
    total = np.sum(array, axes, np.float32 if dtype in HALF else dtype, keepdims=True)
    return np.asarray(total, dtype).reshape(shape)


def _check(schema: Schema, slot: Slot, array: Array, spec: Spec) -> None:
    actual = spec_of(array)
    if actual.dtype == spec.dtype and matches(actual.shape, spec.shape):
        return
    method = "SetInferShapeFn" if actual.dtype == spec.dtype else "SetInferDtypeFn"
    error = _disagreement(schema, slot, spec, f"{actual}; mend the kernel, or use {method}")
    error.aspect = "shape" if actual.dtype == spec.dtype else "dtype"
    raise error


def _unshared(array: Array, taken: Sequence[Array]) -> Array:
    plain = arrays.is_contiguous(array) and arrays.is_writable(array)
    if plain and not any(array is other or arrays.overlaps(array, other) for other in taken):
        return array
    return arrays.clone(array)


def _disagreement(schema: Schema, slot: Slot, expected: object, received: object) -> InferenceError:
    message = f"output '{slot.name}' must be {expected}, but the kernel returned {received}"
    return about(schema.name, InferenceError(message))
