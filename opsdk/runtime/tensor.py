"""Tensors: typed views of a device's memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from opsdk.dtypes import DType, HostArray
from opsdk.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    OutOfRangeError,
    UnimplementedError,
)
from opsdk.runtime import dlpack, lookup
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.device import Device, allocate, fill, transfer
from opsdk.runtime.lod import Offsets
from opsdk.runtime.shapes import Shape, checked_nbytes


class Tensor(Buffer):
    """An n-dimensional array on a device. `opsdk.to_tensor` makes one.

    On the host it wraps an ndarray. Elsewhere it is a contiguous range of one allocation.
    """

    __slots__ = ("__weakref__",)

    device: Device
    """The device that it is on."""
    dtype: DType
    """The NumPy dtype of its elements."""
    shape: Shape
    """The size of each axis."""
    lod: Offsets
    """The offsets of its sequences, a tuple for each level."""
    _lod: Offsets  # The same field, by the name under which it can be set.

    def __repr__(self) -> str:
        lod = f", lod={self.lod}" if self.lod else ""
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device}{lod})"

    def numpy(self) -> HostArray:
        """Its values: a view on the host, and elsewhere a copy, made once they are ready."""
        if self.device.is_host:
            return self.storage.view()  # type: ignore[no-any-return]
        stream, writer = self.device.current_stream(), self.storage.writer
        if writer is not None and writer is not stream:
            writer.synchronize()
        array = np.empty(self.shape, self.dtype)
        with self.device.scheduler.lock:
            if self.size:
                transfer.run(stream, "download", array, self)
            stream.synchronize()
        return array

    def item(self) -> Any:
        """The value of a one-element tensor, as a Python number."""
        if self.size != 1:
            raise InvalidArgumentError(f"expected one element, received shape {self.shape}")
        return self.numpy().item()

    def to(self, device: str | Device) -> Tensor:
        """A copy on another device, with the same LoD, or itself if it is there already."""
        target = lookup.device(device)
        if target is self.device:
            return self
        array = self.numpy()
        moved = wrap(array, target) if target.is_host else upload(array, target, self.dtype)
        return with_lod(moved, self.lod)

    def reshape(self, shape: Iterable[int]) -> Tensor:
        """The same elements in another shape, with no LoD. A view, if the tensor is contiguous."""
        shape = tuple(map(operator.index, shape))
        if checked_nbytes(shape, self.dtype) != self.nbytes:
            raise InvalidArgumentError(f"cannot reshape {self.shape} to {shape}")
        if self.device.is_host:
            return wrap(self.storage.reshape(shape), self.device)
        return Tensor(self.device, self.dtype, shape, self.storage, self.offset)

    def __getitem__(self, rows: slice) -> Tensor:
        """A view of adjacent rows, `tensor[start:stop]`, with no LoD."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise InvalidTypeError("a Tensor takes only [start:stop]; for more, index its numpy()")
        if not self.shape:
            raise OutOfRangeError("a 0-d tensor has no rows")
        if self.device.is_host:
            return wrap(self.storage[rows], self.device)
        chosen, row = range(self.shape[0])[rows], self.shape[1:]
        offset = self.offset + chosen.start * math.prod(row) * self.dtype.itemsize
        return Tensor(self.device, self.dtype, (len(chosen), *row), self.storage, offset)

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidTypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> HostArray:
        if not self.device.is_host:
            raise InvalidTypeError(
                f"the host cannot read a tensor on {self.device}; copy it with .numpy()"
            )
        return np.asarray(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device.dlpack_device

    def __dlpack__(self, **options: object) -> Any:
        wants_copy = (
            options.get("dl_device") == (dlpack.CPU, 0) and options.get("copy") is not False
        )
        if not (self.device.is_host or wants_copy):
            raise BufferError(f"a tensor on {self.device} cannot be shared; use .to('cpu') first")
        return dlpack.export_array(self.numpy(), not self.device.is_host, **options)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle_v1, (self.numpy(), str(self.device), self.lod)


def wrap(array: HostArray, host: Device) -> Tensor:
    """A Tensor that shares an array's memory."""
    return Tensor(host, array.dtype, array.shape, array)


def with_lod(tensor: Tensor, lod: Offsets) -> Tensor:
    """Give a tensor offsets that have been checked against its shape, and return it."""
    tensor._lod = lod
    return tensor


def check_dtype(device: Device, dtype: DType) -> None:
    if dtype not in device.dtypes:
        raise UnimplementedError(f"{device} has no {dtype}; it has {device.dtypes}")


def upload(array: HostArray, device: Device, dtype: DType) -> Tensor:
    """Copy an array to a device. The copy has ended when this returns."""
    if device.is_host:
        return wrap(np.array(array, dtype, order="C"), device)
    check_dtype(device, dtype)
    storage = allocate.run(device, array.size * dtype.itemsize)
    tensor = Tensor(device, dtype, array.shape, storage)
    fill(device, tensor, np.asarray(array, dtype, order="C"))
    return tensor


def _unpickle_v1(array: HostArray, device: str, lod: Offsets) -> Tensor:
    """Pickles name this function, so it keeps its name, its module and its parameters."""
    return with_lod(upload(array, lookup.device(device), array.dtype), lod)
