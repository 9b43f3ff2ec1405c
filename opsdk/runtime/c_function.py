"""Calling a compiled kernel through cffi."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from opsdk import _launch
from opsdk._native import ffi, lib
from opsdk.runtime import settings
from opsdk.runtime.call import Call
from opsdk.runtime.frame import address, describe
from opsdk.runtime.kernel_memory import KernelMemory
from opsdk.runtime.status import kernel_error
from opsdk.runtime.tensor import Tensor

_MOST_THREADS = 1024
_RECORD, _ATTRS = ffi.typeof("char[]"), ffi.typeof("opsdk_attr[]")


_launch.connect(
    Tensor, *(address(ffi.addressof(lib, name)) for name in ("opsdk_invoke", "opsdk_record_size"))
)


def thread_count() -> int:
    """How many threads C kernels use: OPSDK_NUM_THREADS, or one for each core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    default = min(cores or 1, _MOST_THREADS)
    return settings.count("OPSDK_NUM_THREADS", default, range(1, _MOST_THREADS + 1))


@lru_cache(maxsize=1)
def _size_pool() -> None:
    lib.opsdk_set_thread_count(thread_count())


class CFunction:
    """A kernel of the C ABI. Calling it with a `Call` runs it at once, without the GIL.

    One that is known not to ask its device for memory is cheaper to launch there.
    """

    def __init__(
        self, pointer: Any, attr_kinds: Sequence[int] = (), *, allocates: bool = True
    ) -> None:
        _size_pool()
        self.pointer = ffi.cast("opsdk_kernel", pointer)
        self.attr_kinds = tuple(attr_kinds)
        self._shortcut = address(self.pointer) if settings.FAST_PATH and not allocates else 0

    def __call__(self, call: Call) -> None:
        if self._shortcut and not call.device.is_host:
            outcome = _launch.invoke(self._shortcut, self.attr_kinds, call)
            if outcome is True:
                return
            if outcome is not False:
                raise kernel_error(call.name, *outcome)

        frame, data = describe(call)
        attrs, _referents = self._pack(call.attrs) if call.attrs else (ffi.NULL, None)
        record = ffi.new(_RECORD, frame.record_size)
        memory = KernelMemory(call.device)
        owner = ffi.new_handle(memory)
        status = lib.opsdk_invoke(
            self.pointer, frame.pointer, record, data, attrs, len(call.attrs), owner
        )
        if status:
            raise kernel_error(
                call.name, status, ffi.string(ffi.cast("opsdk_call *", record).error)
            )
        if frame.has_unsized:
            memory.collect(call, ffi.cast("opsdk_call *", record))

    def _pack(self, values: Sequence[Any]) -> tuple[Any, list[Any]]:
        """The attrs, and what they point to: a pointer in a struct keeps nothing alive."""
        attrs = ffi.new(_ATTRS, len(values))
        referents: list[Any] = []
        for index, kind in enumerate(self.attr_kinds):
            attr, value = attrs[index], values[index]
            attr.kind = kind
            if kind == lib.OPSDK_ATTR_FLOAT:
                attr.value.f = value
            elif kind < lib.OPSDK_ATTR_STR:
                attr.value.i = value
            else:
                referents += _point_at(attr, value)
        return attrs, referents


def _point_at(attr: Any, value: Any) -> list[Any]:
    """Fill in a string or a list."""
    strings = []
    if attr.kind == lib.OPSDK_ATTR_STR:
        value = value.encode()
        attr.value.s = held = ffi.new("char[]", value)
    elif attr.kind == lib.OPSDK_ATTR_LIST + lib.OPSDK_ATTR_STR:
        strings = [ffi.new("char[]", text.encode()) for text in value]
        attr.value.strs = held = ffi.new("char *[]", strings)
    elif attr.kind == lib.OPSDK_ATTR_LIST + lib.OPSDK_ATTR_FLOAT:
        attr.value.floats = held = ffi.new("double[]", value)
    else:
        attr.value.ints = held = ffi.new("int64_t[]", value)
    attr.size = len(value)
    return [held, *strings]
