"""What a check of a backend works with: its streams, and memory with known contents."""

import numpy as np
from numpy.typing import NDArray

from opsdk.runtime.backend import BackendStream, Span
from opsdk.runtime.device import Device

Bytes = NDArray[np.uint8]

_LONG = 4 << 20  # Copies of this size keep a real device's queue busy for a while.


class Broken(Exception):
    """The backend has not kept a promise. The message says how."""


class Fixture:
    """A device's backend, and the memory that one check has taken from it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.backend = device.backend
        self._streams: list[BackendStream] = []
        self._handles: list[object] = []
        self._arrays: list[Bytes] = []  # They must outlive the copies that use them.
        self._rng = np.random.default_rng(0)
        self.stream = self.new_stream()

    def close(self) -> None:
        for stream in self._streams:
            finish(stream)
        for handle in self._handles:
            self.backend.free(handle)

    def new_stream(self) -> BackendStream:
        self._streams.append(self.backend.stream())
        return self._streams[-1]

    def noise(self, nbytes: int) -> Bytes:
        self._arrays.append(self._rng.integers(0, 256, nbytes, np.uint8))
        return self._arrays[-1]

    def allocate(self, nbytes: int) -> Span:
        self._handles.append(self.backend.alloc(nbytes))
        return Span(self._handles[-1], 0, nbytes)

    def filled(self, nbytes: int) -> tuple[Span, Bytes]:
        """New memory with known contents, and a copy of them."""
        span, data = self.allocate(nbytes), self.noise(nbytes)
        self.stream.upload(span, data)
        finish(self.stream)
        return span, data.copy()

    def read(self, span: Span, stream: BackendStream | None = None) -> Bytes:
        host, stream = self.noise(span.nbytes), stream or self.stream
        stream.download(host, span)
        finish(stream)
        return host

    def keep_busy(self, stream: BackendStream) -> None:
        nbytes = min(_LONG, (self.backend.memory or _LONG * 16) // 16)
        a, b = self.allocate(nbytes), self.allocate(nbytes)
        for _ in range(8):
            stream.copy(a, b)


def finish(stream: BackendStream) -> None:
    stream.record().synchronize()


def expect(actual: Bytes, expected: Bytes, when: str) -> None:
    if (wrong := np.flatnonzero(actual != expected)).size:
        raise Broken(
            f"{when}, byte {wrong[0]} of {actual.size} is {actual[wrong[0]]} "
            f"and should be {expected[wrong[0]]} ({wrong.size} are wrong)"
        )
