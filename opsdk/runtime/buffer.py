"""Where a tensor's elements lie, which is all that a stream needs to know of it."""

import math
from operator import attrgetter
from typing import Any

from opsdk.dtypes import DType
from opsdk.runtime.backend import Span
from opsdk.runtime.shapes import Shape


def read_only(field: str) -> Any:
    """A property that costs no Python frame, because every launch reads several."""
    return property(attrgetter(field))


class Buffer:
    """Elements of one dtype and shape on a device. `Tensor` adds what users do with them.

    On the host, `storage` is an ndarray. Elsewhere it is a `Storage`, in which the elements are
    contiguous from the byte `offset` on.
    """

    __slots__ = ("_device", "_dtype", "_shape", "offset", "storage")

    device: object = read_only("_device")
    dtype: DType = read_only("_dtype")
    """The NumPy dtype of its elements."""
    shape: Shape = read_only("_shape")
    """The size of each axis."""

    def __init__(
        self, device: object, dtype: DType, shape: Shape, storage: Any, offset: int = 0
    ) -> None:
        self._device = device
        self._dtype = dtype
        self._shape = shape
        self.storage = storage
        self.offset = offset

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The size of its elements in bytes."""
        return math.prod(self._shape) * self._dtype.itemsize

    @property
    def span(self) -> Span:
        """Its bytes, for a backend. A tensor on the host has none: use `numpy()`."""
        return Span(self.storage.handle, self.offset, self.nbytes)


def share_bytes(a: Buffer, b: Buffer) -> bool:
    """Whether two buffers overlap, on any device but the host."""
    start, stop = max(a.offset, b.offset), min(a.offset + a.nbytes, b.offset + b.nbytes)
    return a.storage is b.storage and start < stop
