"""Holding what a kernel produced against what was inferred."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsdk.call.arguments import is_number, number_as_array, placed, promote
from opsdk.call.plan import Plan, spec_of
from opsdk.call.targets import matches
from opsdk.declare.slots import Slot
from opsdk.dtypes import HALF, as_dtype
from opsdk.errors import InferenceError, OpError
from opsdk.runtime import arrays
from opsdk.runtime.call import Spec, flatten, members
from opsdk.runtime.conversion import as_array
from opsdk.runtime.shapes import Shape, broadcast_axes
from opsdk.runtime.tensor import Tensor


def accept_returned(plan: Plan, returned: Any, inputs: Sequence[Any]) -> list[Any]:
    """A Python kernel's return value as one entry for each output, sharing no memory."""
    schema = plan.schema
    fresh = [index for index, source in enumerate(schema.inplace) if source is None]
    if len(fresh) == 1:
        wrapped = type(returned) is tuple and len(returned) == 1
        if schema.outputs[fresh[0]].vec:
            wrapped = wrapped and isinstance(returned[0], list | tuple)
        several = type(returned) is tuple and not schema.outputs[fresh[0]].vec
        values = list(returned) if wrapped or several else [returned]
    elif isinstance(returned, list | tuple):
        values = list(returned)
    else:
        values = [] if returned is None else [returned]
    if len(values) != len(fresh):
        hint = "; leave in-place outputs out of the result" if schema.has_inplace else ""
        raise InferenceError(
            f"{schema.name}: the kernel must return {len(fresh)} outputs, "
            f"and returned {len(values)}{hint}"
        )

    outputs = [None if source is None else inputs[source] for source in schema.inplace]
    taken = flatten(inputs)
    for index, value in zip(fresh, values, strict=True):
        slot, expected = schema.outputs[index], plan.outputs[index]
        if expected is None or (value is None and slot.optional):
            continue
        if slot.vec and not (isinstance(value, list | tuple) and len(value) == len(expected)):
            raise _disagreement(plan, slot, f"a list of {len(expected)} tensors", f"{value!r:.60}")
        accepted = []
        for each, spec in zip(value if slot.vec else [value], members(expected), strict=True):
            accepted.append(_unshared(_accept(plan, slot, each, spec), taken))
            taken.append(accepted[-1])
        outputs[index] = accepted if slot.vec else accepted[0]
    return outputs


def check_allocated(plan: Plan, outputs: Sequence[Any]) -> None:
    """Check the outputs that a program sized for itself."""
    if plan.promised is None:
        return
    for slot, output, expected in zip(plan.schema.outputs, outputs, plan.promised, strict=True):
        if slot.optional and (output is None or expected is None):
            continue
        if (count := len(members(output))) != len(members(expected)):
            raise _disagreement(plan, slot, f"{len(members(expected))} tensors", count)
        for array, spec in zip(members(output), members(expected), strict=True):
            if type(array) is Spec:
                raise _disagreement(plan, slot, spec, "nothing; size it with OPSDK_ALLOC")
            _check(plan, slot, array, spec)


def _accept(plan: Plan, slot: Slot, value: Any, spec: Spec) -> Any:
    device = plan.device
    if is_number(value):
        value = placed(number_as_array(value, promote(value, spec.dtype)), device)
    if isinstance(value, Tensor) and value.device is not device:
        raise _disagreement(plan, slot, f"on {device}", f"a tensor on {value.device}")
    if device.is_host:
        try:
            value = as_array(value)
        except OpError as error:
            raise _disagreement(plan, slot, spec, f"{value!r:.60} ({error})") from None
    elif not isinstance(value, Tensor):
        raise _disagreement(plan, slot, f"a Tensor on {device}", f"a {type(value).__name__}")
    if slot.grad_order and value.shape != spec.shape:
        value = _summed(value, spec.shape, plan)
    _check(plan, slot, value, spec)
    return value


def _summed(gradient: Any, shape: Shape, plan: Plan) -> Any:
    """A broadcast-shaped gradient, summed to its input's shape."""
    if broadcast_axes(shape, gradient.shape) is None:
        return gradient
    return placed(sum_to_shape(as_array(gradient), shape), plan.device)


def sum_to_shape(array: Any, shape: Shape) -> Any:
    """Sum an array over the axes along which `shape` broadcasts to it."""
    dtype = as_dtype(array.dtype)
    axes = broadcast_axes(shape, array.shape)
    total = np.sum(array, axes, np.float32 if dtype in HALF else dtype, keepdims=True)
    return np.asarray(total, dtype).reshape(shape)


def _check(plan: Plan, slot: Slot, array: Any, spec: Spec) -> None:
    actual = spec_of(array)
    if actual.dtype != spec.dtype or not matches(actual.shape, spec.shape):
        method = "SetInferDtypeFn" if actual.dtype != spec.dtype else "SetInferShapeFn"
        raise _disagreement(plan, slot, spec, f"{actual}; mend the kernel, or use {method}")


def _unshared(array: Any, taken: Sequence[Any]) -> Any:
    plain = isinstance(array, Tensor) or (arrays.is_contiguous(array) and array.flags.writeable)
    if plain and not any(array is other or arrays.overlaps(array, other) for other in taken):
        return array
    return arrays.clone(array)


def _disagreement(plan: Plan, slot: Slot, expected: object, received: object) -> InferenceError:
    return InferenceError(
        f"{plan.schema.name}: output '{slot.name}' must be {expected}, "
        f"but the kernel returned {received}"
    )
