"""Serving the allocations of a running C kernel from its device."""

from typing import Any

from opsdk._native import ffi, lib
from opsdk.dtypes import DType, from_dlpack_type
from opsdk.errors import OpError
from opsdk.runtime import arrays
from opsdk.runtime.call import Call, Spec
from opsdk.runtime.device import Device
from opsdk.runtime.frame import address, address_of
from opsdk.runtime.shapes import Shape, checked_nbytes, contiguous_strides
from opsdk.runtime.status import status_of


class KernelMemory:
    """The memory that a running kernel has asked its device for."""

    __slots__ = ("_allocations", "_device")

    def __init__(self, device: Device) -> None:
        self._device = device
        self._allocations: dict[int, tuple[Any, Any]] = {}

    def allocate(self, tensor: Any, dtype: DType, shape: Shape) -> None:
        checked_nbytes(shape, dtype)
        array = arrays.empty(self._device, dtype, shape, may_wait=False)
        axes = ffi.new("int64_t[]", [*shape, *contiguous_strides(shape)])
        self._allocations[address_of(array)] = array, axes
        tensor.data = ffi.cast("void *", address_of(array))
        tensor.shape, tensor.strides = axes, axes + len(shape)

    def release(self, start: int) -> None:
        self._allocations.pop(start, None)

    def collect(self, call: Call, record: Any) -> None:
        """Replace each output of unknown size with what the kernel allocated for it."""

        def allocated(output: Any, tensor: Any) -> Any:
            if type(output) is not Spec:
                return output
            found = self._allocations.get(address(tensor.data))
            return found[0] if found else output

        for index, slot in enumerate(call.outputs):
            tensors, count = record.outputs[index].tensors, record.outputs[index].count
            if type(slot) is list and slot:
                given = slot[:count] + slot[-1:] * (count - len(slot))
                call.outputs[index] = [allocated(each, tensors[n]) for n, each in enumerate(given)]
            elif type(slot) is Spec:
                call.outputs[index] = allocated(slot, tensors[0]) if count else None


@ffi.def_extern(error=lib.OPSDK_FATAL)  # type: ignore[untyped-decorator]
def opsdk_python_allocate(owner: Any, call: Any, tensor: Any, shape: Any) -> int:
    try:
        dtype = from_dlpack_type(tensor.dtype.code, tensor.dtype.bits)
        ffi.from_handle(owner).allocate(
            tensor, dtype, tuple(shape[axis] for axis in range(tensor.ndim))
        )
    except OpError as error:
        message = str(error).encode()[: call.error_size - 1] + b"\0"
        ffi.memmove(call.error, message, len(message))
        return status_of(error)
    return 0


@ffi.def_extern()  # type: ignore[untyped-decorator]
def opsdk_python_release(owner: Any, data: Any) -> None:
    ffi.from_handle(owner).release(address(data))
