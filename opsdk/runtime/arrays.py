"""What kernels work on: ndarrays on the host, and Tensors elsewhere."""

import math
from typing import TypeAlias

import numpy as np

from opsdk._call import Storage
from opsdk.dtypes import DType, HostArray, as_dtype
from opsdk.runtime.buffer import share_bytes
from opsdk.runtime.device import Device, allocate
from opsdk.runtime.shapes import Shape
from opsdk.runtime.tensor import Tensor, upload

Array: TypeAlias = HostArray | Tensor

# From this size up, malloc tends to map fresh pages for each array, so opsdk's cache takes over.
CACHED_HOST_BYTES = 8 << 20
# How hard NumPy may try to prove that two interleaved arrays are disjoint.
_OVERLAP_EFFORT = 1000


class _Lease:
    """The base of an ndarray whose memory is the allocator's."""

    def __init__(self, storage: Storage, address: int, nbytes: int) -> None:
        self._storage = storage
        self.__array_interface__ = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1"}


def empty(device: Device, dtype: DType, shape: Shape, may_wait: bool = True) -> Array:
    """Return an uninitialised array, of a shape that has been checked."""
    nbytes = math.prod(shape) * dtype.itemsize
    if not device.is_host:
        return Tensor(device, dtype, shape, allocate.run(device, nbytes, may_wait))
    if nbytes < CACHED_HOST_BYTES:
        return np.empty(shape, dtype)
    storage = allocate.run(device, nbytes, False)
    lease = _Lease(storage, device.backend.address(storage.handle), nbytes)
    return np.asarray(lease).view(dtype).reshape(shape)


def placed(array: HostArray, device: Device) -> Array:
    """Return an ndarray as a kernel on `device` would get it."""
    return array if device.is_host else upload(array, device, as_dtype(array.dtype))


def native_copy(array: HostArray) -> HostArray:
    """Return a copy that C can read as a plain array."""
    return np.array(array, as_dtype(array.dtype), order="C")


def clone(array: Array) -> Array:
    if not isinstance(array, Tensor):
        return native_copy(array)
    copy = empty(array.device, array.dtype, array.shape)
    copy_into(copy, array)
    return copy


def copy_into(dst: Array, src: Array) -> None:
    if isinstance(dst, Tensor) and isinstance(src, Tensor):
        dst.device.current_stream().copy(dst, src)
    else:
        np.copyto(np.asarray(dst), src)


def overlaps(a: Array, b: Array) -> bool:
    """Whether two arrays of one device may share a byte."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return share_bytes(a, b)
    return bool(np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]


def coincides(a: Array, b: Array) -> bool:
    """Whether two arrays have the same elements at the same positions."""

    def place(array: Array) -> tuple[object, object]:
        if isinstance(array, Tensor):
            return array.storage, array.offset
        return array.ctypes.data, array.strides

    return a.shape == b.shape and a.dtype.itemsize == b.dtype.itemsize and place(a) == place(b)


def is_contiguous(array: Array) -> bool:
    """Whether C can read it as a plain array."""
    if isinstance(array, Tensor):
        return True
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def is_writable(array: Array) -> bool:
    """Whether each of its elements can be set on its own."""
    if isinstance(array, Tensor):
        return True
    repeats = any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True))
    return array.flags.writeable and not (repeats and array.size)


def is_addressable(array: HostArray) -> bool:
    """Whether C can read it through strides that count elements."""
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    return whole and array.flags.aligned and array.dtype.isnative


def unbroadcast(array: HostArray) -> HostArray:
    """Return a view in which each broadcast axis has one element."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def make_addressable(array: HostArray) -> HostArray:
    """Return an addressable copy, in which broadcast axes stay broadcast."""
    copy = np.array(unbroadcast(array), as_dtype(array.dtype))
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)
