"""A simulated device's memory: bounded, and reached only through handles."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opsdk.errors import OpError, SanitizerError
from opsdk.runtime.backend import Span

_ALIGNMENT = 64


class Allocation(NamedTuple):
    data: NDArray[np.uint8]
    address: int


class Memory:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._used = 0
        self._handles = itertools.count(1)  # Never reused, so a stale one names nothing.
        self.allocations: dict[int, Allocation] = {}
        # The byte ranges that a failed command should have written, and its error.
        self.spoiled: dict[int, list[tuple[int, int, OpError]]] = {}

    def alloc(self, nbytes: int) -> int:
        if self._used + nbytes > self.capacity:
            raise MemoryError(
                f"asked for {nbytes} bytes, with {self._used} of {self.capacity} bytes in use"
            )
        padded = np.zeros(nbytes + _ALIGNMENT, np.uint8)
        start = -padded.ctypes.data % _ALIGNMENT
        handle = next(self._handles)
        data = padded[start : start + nbytes]
        self.allocations[handle] = Allocation(data, data.ctypes.data)
        self._used += nbytes
        return handle

    def free(self, handle: int) -> None:
        self._used -= self._find(handle).data.size
        del self.allocations[handle]
        self.spoiled.pop(handle, None)

    def view(self, span: Span) -> NDArray[np.uint8]:
        data = self._find(span.handle).data
        if not 0 <= span.offset <= span.offset + span.nbytes <= data.size:
            raise SanitizerError(
                f"{span} lies outside its allocation of {data.size} bytes", "out_of_bounds"
            )
        return data[span.offset : span.offset + span.nbytes]

    def _find(self, handle: int) -> Allocation:
        if handle not in self.allocations:
            raise SanitizerError(
                f"the handle {handle!r} names no allocation; has it been freed?", "use_after_free"
            )
        return self.allocations[handle]

    def spoil(self, span: Span, error: OpError) -> None:
        self.restore(span)
        ranges = self.spoiled.setdefault(span.handle, [])
        ranges.append((span.offset, span.offset + span.nbytes, error))

    def restore(self, span: Span) -> None:
        """Note that `span` has been written."""
        start, stop = span.offset, span.offset + span.nbytes
        remaining = [
            (low, high, error)
            for begin, end, error in self.spoiled.pop(span.handle, ())
            for low, high in ((begin, min(end, start)), (max(begin, stop), end))
            if low < high
        ]
        if remaining:
            self.spoiled[span.handle] = remaining

    def spoiler(self, spans: list[Span]) -> OpError | None:
        """The error that left some of these bytes unwritten."""
        for span in spans:
            for begin, end, error in self.spoiled.get(span.handle, ()):
                if max(begin, span.offset) < min(end, span.offset + span.nbytes):
                    return error
        return None
