"""The host's memory, and a stream that does everything at once."""

import os

import numpy as np
from numpy.typing import NDArray

import opsdk
from opsdk import Span

Bytes = NDArray[np.uint8]

_ALIGNMENT = 64


def _view(span: Span) -> Bytes:
    handle: Bytes = span.handle
    return handle[span.offset : span.offset + span.nbytes]


class CpuStream(opsdk.SynchronousStream):
    def upload(self, span: Span, host: Bytes) -> None:
        np.copyto(_view(span), host)

    def download(self, host: Bytes, span: Span) -> None:
        np.copyto(host, _view(span))

    def copy(self, dst: Span, src: Span) -> None:
        np.copyto(_view(dst), _view(src))


class CpuDevice(opsdk.BackendDevice):
    description = f"the host ({os.uname().machine})"
    formats = ("c",)
    is_host = True

    def alloc(self, nbytes: int) -> Bytes:
        padded = np.empty(nbytes + _ALIGNMENT, np.uint8)  # In huge pages, if it is large.
        start = -padded.ctypes.data % _ALIGNMENT
        return padded[start : start + nbytes]

    def free(self, handle: Bytes) -> None:
        """The memory goes with the last reference to the handle."""

    def address(self, handle: Bytes) -> int:
        return handle.ctypes.data

    def stream(self) -> CpuStream:
        return CpuStream()


class CpuBackend(opsdk.Backend):
    name = "cpu"

    def devices(self) -> list[CpuDevice]:
        return [CpuDevice()]
