"""Tensors: typed views of a device's memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.dtypes import DType
from opsdk.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    OutOfRangeError,
    UnimplementedError,
)
from opsdk.runtime import dlpack, lookup
from opsdk.runtime.allocator import Storage
from opsdk.runtime.backend import Span
from opsdk.runtime.device import Device
from opsdk.runtime.lod import Offsets
from opsdk.runtime.shapes import Shape, checked_nbytes
from opsdk.runtime.stream import Stream


class Tensor:
    """An n-dimensional array on a device. `opsdk.to_tensor` makes one.

    On the host it wraps an ndarray. Elsewhere it is a contiguous range of one allocation.
    """

    __slots__ = ("__weakref__", "_device", "_dtype", "_lod", "_offset", "_shape", "_storage")

    def __init__(
        self, device: Device, dtype: DType, shape: Shape, storage: Any, offset: int = 0
    ) -> None:
        self._device = device
        self._dtype = dtype
        self._shape = shape
        self._storage = storage  # An ndarray on the host, and a Storage elsewhere.
        self._offset = offset
        self._lod: Offsets = ()

    @property
    def device(self) -> Device:
        return self._device

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def lod(self) -> Offsets:
        """The offsets of its sequences, a tuple for each level."""
        return self._lod

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    @property
    def span(self) -> Span:
        """Its bytes, for a backend. A tensor on the host has none: use `numpy()`."""
        return Span(self._storage.handle, self._offset, self.nbytes)

    def __repr__(self) -> str:
        lod = f", lod={self._lod}" if self._lod else ""
        return f"Tensor(shape={self._shape}, dtype={self._dtype}, device={self._device}{lod})"

    def numpy(self) -> NDArray[Any]:
        """Its values: a view on the host, and elsewhere a copy, made once they are ready."""
        if self._device.is_host:
            return self._storage.view()  # type: ignore[no-any-return]
        stream, writer = self._device.current_stream(), self._storage.writer
        if writer is not None and writer is not stream:
            writer.synchronize()
        array = np.empty(self._shape, self._dtype)
        stream._download(array, self)
        stream.synchronize()
        return array

    def item(self) -> Any:
        """The value of a one-element tensor, as a Python number."""
        if self.size != 1:
            raise InvalidArgumentError(f"expected one element, received shape {self._shape}")
        return self.numpy().item()

    def to(self, device: str | Device) -> Tensor:
        """A copy on another device, with the same LoD, or itself if it is there already."""
        target = lookup.device(device)
        if target is self._device:
            return self
        array = self.numpy()
        moved = wrap(array, target) if target.is_host else upload(array, target, self._dtype)
        moved._lod = self._lod
        return moved

    def reshape(self, shape: Iterable[int]) -> Tensor:
        """The same elements in another shape, with no LoD. A view, if the tensor is contiguous."""
        shape = tuple(map(operator.index, shape))
        if checked_nbytes(shape, self._dtype) != self.nbytes:
            raise InvalidArgumentError(f"cannot reshape {self._shape} to {shape}")
        if self._device.is_host:
            return wrap(self._storage.reshape(shape), self._device)
        return Tensor(self._device, self._dtype, shape, self._storage, self._offset)

    def __getitem__(self, rows: slice) -> Tensor:
        """A view of adjacent rows, `tensor[start:stop]`, with no LoD."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise InvalidTypeError("a Tensor takes only [start:stop]; for more, index its numpy()")
        if not self._shape:
            raise OutOfRangeError("a 0-d tensor has no rows")
        if self._device.is_host:
            return wrap(self._storage[rows], self._device)
        chosen, row = range(self._shape[0])[rows], self._shape[1:]
        offset = self._offset + chosen.start * math.prod(row) * self._dtype.itemsize
        return Tensor(self._device, self._dtype, (len(chosen), *row), self._storage, offset)

    def __len__(self) -> int:
        if not self._shape:
            raise InvalidTypeError("a 0-d tensor has no length")
        return self._shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not self._device.is_host:
            raise InvalidTypeError(
                f"the host cannot read a tensor on {self._device}; copy it with .numpy()"
            )
        return np.asarray(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU if self._device.is_host else dlpack.EXTENSION_DEVICE, self._device.index

    def __dlpack__(self, **options: Any) -> Any:
        wants_copy = (
            options.get("dl_device") == (dlpack.CPU, 0) and options.get("copy") is not False
        )
        if not (self._device.is_host or wants_copy):
            raise BufferError(f"a tensor on {self._device} cannot be shared; use .to('cpu') first")
        return dlpack.export_array(self.numpy(), **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_v1, (self.numpy(), str(self._device), self._lod)

    def _overlaps(self, other: Tensor) -> bool:
        return self._storage is other._storage and (
            max(self._offset, other._offset)
            < min(self._offset + self.nbytes, other._offset + other.nbytes)
        )

    def _clone(self, stream: Stream) -> Tensor:
        clone = allocate(self._device, self._dtype, self._shape)
        stream.copy(clone, self)
        return clone


def wrap(array: NDArray[Any], host: Device) -> Tensor:
    """A Tensor that shares an array's memory."""
    return Tensor(host, array.dtype, array.shape, array)


def allocate(device: Device, dtype: DType, shape: Shape, *, may_wait: bool = True) -> Tensor:
    """An uninitialised tensor, of a shape that has been checked, on any device but the host."""
    storage: Storage = device._allocate(math.prod(shape) * dtype.itemsize, may_wait=may_wait)
    return Tensor(device, dtype, shape, storage)


def check_dtype(device: Device, dtype: DType) -> None:
    if dtype not in device.dtypes:
        raise UnimplementedError(f"{device} has no {dtype}; it has {device.dtypes}")


def upload(array: NDArray[Any], device: Device, dtype: DType) -> Tensor:
    """Copy an array to a device. The copy has ended when this returns."""
    if device.is_host:
        return wrap(np.array(array, dtype, order="C"), device)
    check_dtype(device, dtype)
    tensor = allocate(device, dtype, array.shape)
    contiguous = np.asarray(array, dtype, order="C")
    with device._lock:
        device._uploads._upload(tensor, contiguous)
        device._uploads.synchronize()
    return tensor


def _unpickle_v1(array: NDArray[Any], device: str, lod: Offsets) -> Tensor:
    """Pickles name this function, so it keeps its name, its module and its parameters."""
    tensor = upload(array, lookup.device(device), array.dtype)
    tensor._lod = lod
    return tensor
