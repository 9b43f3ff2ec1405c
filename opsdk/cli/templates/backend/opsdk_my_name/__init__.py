"""The device my_name. Host memory stands in for the hardware until you call your driver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import opsdk
from opsdk import Context, Span, Tensor
from opsdk.simulator import library

Bytes = NDArray[np.uint8]


def view(span: Span) -> Any:
    return span.handle[span.offset : span.offset + span.nbytes]


class Stream(opsdk.SynchronousStream):
    """Each call ends before it returns. To queue work, subclass `opsdk.BackendStream`."""

    def upload(self, span: Span, host: Bytes) -> None:
        view(span)[:] = host

    def download(self, host: Bytes, span: Span) -> None:
        host[:] = view(span)

    def copy(self, dst: Span, src: Span) -> None:
        view(dst)[:] = view(src)


class Device(opsdk.BackendDevice):
    description = "a backend in the making"
    formats = ("c",)  # So it runs every op that has a C kernel.
    survives_fork = True  # Make it False once you call a driver or start a thread.
    memory: int = 1 << 30
    used = 0

    def alloc(self, nbytes: int) -> Bytes:
        if self.used + nbytes > self.memory:
            raise MemoryError
        self.used += nbytes
        return np.empty(nbytes, np.uint8)

    def free(self, handle: Bytes) -> None:
        self.used -= handle.nbytes

    def address(self, handle: Bytes) -> int:
        return handle.ctypes.data

    def stream(self) -> Stream:
        return Stream()


class Backend(opsdk.Backend):
    name = "my_name"

    def devices(self) -> list[Device]:
        return [Device()]


def add_n(xs: list[Tensor], ctx: Context) -> None:
    library.add_n(ctx.stream, xs, ctx.outputs[0])


def add_n_grad(xs: list[Tensor], out_grad: Tensor, ctx: Context) -> None:
    for x_grad in ctx.outputs[0]:
        if x_grad.size:
            ctx.stream.copy(x_grad, out_grad)


def tile(x: Tensor, repeat_times: list[int], ctx: Context) -> None:
    library.tile(ctx.stream, x, repeat_times, ctx.outputs[0])


def tile_grad(x: Tensor, out_grad: Tensor, repeat_times: list[int], ctx: Context) -> None:
    library.tile_grad(ctx.stream, out_grad, repeat_times, ctx.outputs[0])


def comparison(relation: str) -> Any:
    return lambda x, y, ctx: library.compare(ctx.stream, relation, x, y, ctx.outputs[0])


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    registry.add_backend(Backend())
    kernels = {name: comparison(name) for name in library.RELATIONS} | {"size": lambda x: x.size}
    kernels |= {"sum": add_n, "sum_grad": add_n_grad, "tile": tile, "tile_grad": tile_grad}
    for name, kernel in kernels.items():
        registry.add_kernel(name, Backend.name, kernel)
