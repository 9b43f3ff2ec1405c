"""Compiled kernels. csrc/call/ launches them, and this tells it what it needs from Python."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn, Self

from opsdk import _call, errors
from opsdk._native import ffi, lib
from opsdk.dtypes import from_dlpack_type
from opsdk.runtime import arrays, threads
from opsdk.runtime.device import Device
from opsdk.runtime.shapes import Shape

_ERRORS: dict[int, type[errors.OpError]] = {
    lib.OPSDK_INVALID_ARGUMENT: errors.InvalidArgumentError,
    lib.OPSDK_INVALID_TYPE: errors.InvalidTypeError,
    lib.OPSDK_OUT_OF_RANGE: errors.OutOfRangeError,
    lib.OPSDK_RESOURCE_EXHAUSTED: errors.ResourceExhaustedError,
    lib.OPSDK_UNIMPLEMENTED: errors.UnimplementedError,
    lib.OPSDK_EXTERNAL: errors.ExternalError,
}


class CFunction(partial[None]):
    """A kernel of the C ABI. Calling it with a `Call` runs it at once, without the GIL."""

    address: int
    attr_kinds: bytes
    origin: object = None
    """What it was built from, if the sanitizer can build it again: see native/build/origin.py."""

    def __new__(cls, address: int, attr_kinds: Sequence[int] = ()) -> Self:
        threads.size_pool()
        self = super().__new__(cls, _call.launch, address, bytes(attr_kinds))
        self.address, self.attr_kinds = self.args
        return self


def address_of(pointer: object) -> int:
    """Return the address in one of cffi's pointers."""
    return int(ffi.cast("uintptr_t", pointer))


def _allocate(device: Device, code: int, bits: int, shape: Shape) -> arrays.Array:
    """Serve a running kernel. It is the queued work, so this must not wait for that."""
    return arrays.empty(device, from_dlpack_type(code, bits), shape, may_wait=False)


def _raise_error(name: str, status: int, message: bytes) -> NoReturn:
    text = message.decode(errors="replace") or f"the kernel returned status {status}"
    raise errors.about(name, _ERRORS.get(status, errors.FatalError)(text))


_call.connect(
    from_dlpack_type,
    _allocate,
    _raise_error,
    arrays.CACHED_HOST_BYTES,
    address_of(ffi.addressof(lib, "opsdk_parallel_for")),
    address_of(ffi.addressof(lib, "opsdk_for_each")),
)
