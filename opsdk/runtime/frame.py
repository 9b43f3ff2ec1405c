"""Describing a call's tensors to C."""

from functools import lru_cache
from typing import Any

from opsdk._native import ffi, lib
from opsdk.dtypes import DType, traits
from opsdk.runtime import dlpack
from opsdk.runtime.call import Call, Spec, members
from opsdk.runtime.shapes import contiguous_strides
from opsdk.runtime.tensor import Tensor


def _c_dtype(dtype: DType) -> tuple[int, int, int]:
    return traits(dtype).dlpack_code, dtype.itemsize * 8, 1


class Frame:
    """All of a call record that depends on neither addresses nor attrs.

    `layout` holds each slot's count of tensors, followed by their dtypes, shapes and byte strides,
    which are None if they are contiguous. It is flat because that is the cheapest key to build.
    """

    def __init__(self, is_host: bool, index: int, dtype: DType, inputs: int, *layout: Any) -> None:
        words = iter(layout)
        sizes, described = [], []
        for size in words:
            sizes.append(size)
            described += [(next(words), next(words), next(words)) for _ in range(size)]

        place = dlpack.CPU if is_host else dlpack.EXTENSION_DEVICE, index
        tensors = ffi.new("opsdk_tensor[]", len(described))
        self._referents = [tensors, ffi.new("int64_t[]", sizes)]
        for tensor, (own_dtype, shape, byte_strides) in zip(tensors, described, strict=True):
            strides = contiguous_strides(shape)
            if byte_strides is not None:
                strides = tuple(stride // own_dtype.itemsize for stride in byte_strides)
            axes = ffi.new("int64_t[]", [*shape, *strides])
            self._referents.append(axes)
            tensor.device_type, tensor.device_id = place
            tensor.dtype, tensor.ndim = _c_dtype(own_dtype), len(shape)
            tensor.shape, tensor.strides = axes, axes + len(shape)

        self.pointer = frame = ffi.new("opsdk_frame *")
        frame.device_type, frame.device_id = place
        frame.dtype = _c_dtype(dtype)
        frame.input_count, frame.output_count = inputs, len(sizes) - inputs
        frame.slot_sizes = self._referents[1]
        frame.tensor_count, frame.tensors = len(described), tensors
        self.record_size: int = lib.opsdk_record_size(frame)
        self.has_unsized = any(-1 in shape for _, shape, _ in described)


_cached_frame = lru_cache(maxsize=256)(Frame)


def address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def address_of(array: Any) -> int:
    if type(array) is Tensor:
        return array._device._backend.address(array._storage.handle) + array._offset
    return int(array.ctypes.data)


def describe(call: Call) -> tuple[Frame, list[int]]:
    """A call's frame, and the address of each of its tensors."""
    device = call.device
    is_host, start_of = device.is_host, device._backend.address
    key: list[Any] = [is_host, device.index, call.dtype, len(call.inputs)]
    data = []
    for slot in (*call.inputs, *call.outputs):
        tensors = members(slot)
        key.append(len(tensors))
        for tensor in tensors:
            if type(tensor) is Spec:
                key += (*tensor, None)
                data.append(0)
            elif is_host:
                array = tensor._storage if type(tensor) is Tensor else tensor
                key += array.dtype, array.shape, None if array.flags.c_contiguous else array.strides
                data.append(array.ctypes.data)
            else:
                key += tensor._dtype, tensor._shape, None
                data.append(start_of(tensor._storage.handle) + tensor._offset)
    return _cached_frame(*key), data
