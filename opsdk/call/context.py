"""What a Python kernel gets as `ctx`."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from opsdk.dtypes import as_dtype
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat, nest
from opsdk.runtime.shapes import checked_nbytes
from opsdk.runtime.tensor import check_dtype


class Context:
    """What a Python kernel gets as `ctx`. A kernel that fills `outputs` may return nothing."""

    __slots__ = ("_allocate", "_allocated", "_outputs", "device", "stream")

    def __init__(self, device: Device, allocate: Callable[[], Flat[Array]]) -> None:
        self.device = device
        self.stream = device.current_stream()
        self._allocate = allocate
        self._allocated: Flat[Array] | None = None

    @property
    def outputs(self) -> tuple[Any, ...]:
        """The outputs, allocated as inferred. One whose size depends on the data is None."""
        if self._allocated is None:
            self._allocated = allocated = self._allocate()
            self._outputs = tuple(nest(allocated.slots, allocated.tensors))
        return self._outputs

    def empty(self, shape: int | Iterable[int], dtype: object) -> Any:
        """Return an uninitialised array on the device."""
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        checked = as_dtype(dtype)
        check_dtype(self.device, checked)
        checked_nbytes(sizes, checked)
        return arrays.empty(self.device, checked, sizes)


def filled_outputs(ctx: Context, returned: object) -> Flat[Array] | None:
    """Return the outputs of `ctx`, if the kernel asked for them and returned nothing else."""
    if ctx._allocated is None or returned is None:
        return ctx._allocated
    outputs = ctx._outputs
    is_own = returned is outputs or (len(outputs) == 1 and returned is outputs[0])
    return ctx._allocated if is_own else None
