"""Inputs for a kernel that may write to any of them without saying so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from opsdk.declare.schema import Schema
from opsdk.errors import OpError
from opsdk.runtime import arrays
from opsdk.runtime.conversion import as_array
from opsdk.runtime.tensor import Tensor, wrap


def is_ready(value: Any) -> bool:
    """Whether the kernel can have an ndarray's or a Tensor's own memory."""
    if isinstance(value, Tensor) and not value.device.is_host:
        return True
    array = as_array(value)
    return arrays.is_contiguous(array) and array.flags.writeable


@contextmanager
def staged(schema: Schema, inputs: Sequence[Any]) -> Iterator[list[Any]]:
    """The inputs, with copies for those that are not ready. Changes reach the writable ones."""
    writable: list[tuple[NDArray[Any], Any]] = []

    def stage(value: Any) -> Any:
        try:
            if not hasattr(value, "shape") or is_ready(value):
                return value
        except OpError:
            return value  # The call will refuse it, and name the slot.
        array = as_array(value)
        copy: Any = arrays.clone(array)
        if array.flags.writeable:
            writable.append((array, copy))
        return wrap(copy, value.device) if isinstance(value, Tensor) else copy

    def stage_slot(index: int, value: Any) -> Any:
        if index in schema.inplace:
            return value
        listed = schema.inputs[index].vec and isinstance(value, list | tuple)
        return list(map(stage, value)) if listed else stage(value)

    yield [stage_slot(index, value) for index, value in enumerate(inputs)]
    # Compare them all first: one array may have been passed twice.
    changed = [pair for pair in writable if _bytes(pair[0]) != pair[1].tobytes()]
    for array, copy in changed:
        arrays.copy_into(array, copy)


def _bytes(array: NDArray[Any]) -> bytes:
    return (array if array.dtype.isnative else array.byteswap()).tobytes()
