"""Where a tensor's elements lie, which is all that a stream needs to know of it."""

import math

from opsdk import _call
from opsdk.runtime.backend import Span


class Buffer(_call.Buffer):
    """Elements of one dtype and shape on a device. `Tensor` adds what users do with them.

    On the host, `storage` is an ndarray. Elsewhere it is a `Storage`, in which the elements are
    contiguous from the byte `offset` on.
    """

    __slots__ = ()

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of its elements in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def span(self) -> Span:
        """Its bytes, for a backend. A tensor on the host has none: use `numpy()`."""
        return Span(self.storage.handle, self.offset, self.nbytes)


def share_bytes(a: Buffer, b: Buffer) -> bool:
    """Whether two buffers overlap, on any device but the host."""
    start, stop = max(a.offset, b.offset), min(a.offset + a.nbytes, b.offset + b.nbytes)
    return a.storage is b.storage and start < stop
