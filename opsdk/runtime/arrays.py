"""What kernels work on: ndarrays on the host, and Tensors elsewhere."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opsdk.dtypes import DType, as_dtype
from opsdk.runtime.allocator import Storage
from opsdk.runtime.device import Device
from opsdk.runtime.shapes import Shape
from opsdk.runtime.tensor import Tensor, allocate

Array: TypeAlias = NDArray[Any] | Tensor

# From this size up, malloc tends to map fresh pages for each array, so opsdk's cache takes over.
CACHED_HOST_BYTES = 8 << 20
# How hard NumPy may try to prove that two interleaved arrays are disjoint.
_OVERLAP_EFFORT = 1000


class _Lease:
    """The base of an ndarray whose memory is the allocator's."""

    def __init__(self, storage: Storage, address: int, nbytes: int) -> None:
        self._storage = storage
        self.__array_interface__ = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1"}


def empty(device: Device, dtype: DType, shape: Shape, *, may_wait: bool = True) -> Any:
    """An uninitialised array, of a shape that has been checked."""
    if not device.is_host:
        return allocate(device, dtype, shape, may_wait=may_wait)
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < CACHED_HOST_BYTES:
        return np.empty(shape, dtype)
    storage = device._allocate(nbytes, may_wait=False)
    lease = _Lease(storage, device._backend.address(storage.handle), nbytes)
    return np.asarray(lease).view(dtype).reshape(shape)


def clone(array: Array) -> Array:
    if isinstance(array, Tensor):
        return array._clone(array.device.current_stream())
    return np.array(array, as_dtype(array.dtype), order="C")


def copy_into(dst: Any, src: Any) -> None:
    if isinstance(dst, Tensor):
        dst.device.current_stream().copy(dst, src)
    else:
        np.copyto(dst, src)


def overlaps(a: Any, b: Any) -> bool:
    """Whether two arrays of one device may share a byte."""
    if isinstance(a, Tensor):
        return a._overlaps(b)
    return bool(np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]


def coincides(a: Any, b: Any) -> bool:
    """Whether two arrays have the same elements at the same positions."""
    if a.shape != b.shape or a.dtype.itemsize != b.dtype.itemsize:
        return False
    if isinstance(a, Tensor):
        return a._storage is b._storage and a._offset == b._offset
    return bool(a.strides == b.strides and a.ctypes.data == b.ctypes.data)


def is_contiguous(array: NDArray[Any]) -> bool:
    """Whether C can read it as a plain array."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def is_addressable(array: NDArray[Any]) -> bool:
    """Whether C can read it through strides that count elements."""
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    return whole and array.flags.aligned and array.dtype.isnative


def unbroadcast(array: NDArray[Any]) -> NDArray[Any]:
    """A view in which each broadcast axis has one element."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def make_addressable(array: NDArray[Any]) -> NDArray[Any]:
    """An addressable copy, in which broadcast axes stay broadcast."""
    copy = np.array(unbroadcast(array), as_dtype(array.dtype))
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)
