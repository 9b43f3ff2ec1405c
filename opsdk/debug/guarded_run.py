"""One run of a C kernel, on a copy of each tensor between guard pages."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from opsdk._native import ffi, lib
from opsdk.debug.pages import Edge, Pages, freed_at
from opsdk.dtypes import HostArray
from opsdk.runtime.c_function import address_of

CData: TypeAlias = Any
"""One of cffi's objects."""


class _Layout:
    """Where a C tensor's elements lie. A broadcast axis counts as one element."""

    def __init__(self, tensor: CData) -> None:
        self.data = address_of(tensor.data)
        self.itemsize: int = tensor.dtype.bits // 8
        axes = [(tensor.shape[axis], tensor.strides[axis]) for axis in range(tensor.ndim)]
        self.shape = [size if stride else min(size, 1) for size, stride in axes]
        self.strides = [stride * self.itemsize for _, stride in axes]
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        is_empty = 0 in self.shape
        self.lead = 0 if is_empty else -sum(reach for reach in reaches if reach < 0)
        self.nbytes = 0 if is_empty else sum(map(abs, reaches)) + self.itemsize

    def copy(self, dst: int, src: int) -> None:
        if self.nbytes:
            np.copyto(self._view(dst), self._view(src))

    def _view(self, data: int) -> HostArray:
        memory = ffi.buffer(ffi.cast("char *", data - self.lead), self.nbytes)
        dtype = "c16" if self.itemsize == 16 else f"u{self.itemsize}"
        return np.ndarray(self.shape, dtype, memory, self.lead, self.strides)


@dataclass
class _Copy:
    """The guarded pages that a kernel gets in place of a tensor's own memory."""

    layout: _Layout
    pages: Pages
    slot: str | None

    @property
    def data(self) -> int:
        return self.pages.address + self.layout.lead


class GuardedRun:
    """One run of a kernel. Within the block, its call record points to the copies."""

    def __init__(
        self,
        kernel: CData,
        name: str,
        slots: Sequence[str],
        record: CData,
        edge: Edge,
        poison: int,
        guards_readable: bool,
    ) -> None:
        self.name = name
        self.struck: _Copy | None = None
        """The tensor at or near which it faulted."""
        self.stale: Pages | None = None
        """The freed memory at which it faulted."""
        self._kernel = kernel
        self._slots = slots
        self._poison = poison
        self._record = record
        self._edge = edge
        self._guards_readable = guards_readable
        self._services = record.allocate, record.release
        self._copies: list[_Copy] = []
        self._written: list[_Copy] = []
        self._originals = [
            (tensor, ffi.new("opsdk_tensor *", tensor))
            for side in ("input", "output")
            for _, tensor in self._tensors(side)
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._record.allocate, self._record.release = self._services
        for tensor, original in self._originals:
            ffi.addressof(tensor)[0] = original[0]
        for copy in self._copies:
            copy.pages.free()

    def _tensors(self, side: str) -> Iterator[tuple[str, CData]]:
        record, names = self._record, self._slots
        first = 0 if side == "input" else record.input_count
        for index in range(getattr(record, f"{side}_count")):
            slot = getattr(record, f"{side}s")[index]
            name = names[first + index] if first + index < len(names) else str(index)
            for n in range(slot.count):
                yield name if slot.count == 1 else f"{name}[{n}]", slot.tensors[n]

    def _pages(self, nbytes: int, label: str) -> Pages:
        pages = Pages(nbytes, self._edge, label)
        if self._guards_readable:
            pages.make_guards_readable()
        return pages

    def _relocate(self) -> None:
        """Outputs go first, so that an input in the same memory shares their writable pages."""
        writable: dict[tuple[int, int], Pages] = {}
        for side in "output", "input":
            for slot, tensor in self._tensors(side):
                if any(tensor.shape[axis] < 0 for axis in range(tensor.ndim)):
                    continue
                layout = _Layout(tensor)
                extent = layout.data - layout.lead, layout.nbytes
                shared = writable.get(extent)
                pages = shared or self._pages(layout.nbytes, f"the {side} '{slot}'")
                copy = _Copy(layout, pages, slot)
                self._copies.append(copy)
                layout.copy(copy.data, layout.data)
                tensor.data = ffi.cast("void *", copy.data)
                if side == "output":
                    writable[extent] = pages
                    self._written.append(copy)
                elif not shared:
                    pages.make_read_only()

    def _allocate(self, record: CData, tensor: CData, dtype: CData, ndim: int, shape: CData) -> int:
        status: int = self._services[0](record, tensor, dtype, ndim, shape)
        if status:
            return status
        outputs = self._tensors("output")
        slot = next((name for name, each in outputs if ffi.addressof(each) == tensor), None)
        layout = _Layout(tensor)
        label = f"the output '{slot}'" if slot else f"an allocation by {self.name}"
        try:
            copy = _Copy(layout, self._pages(layout.nbytes, label), slot)
        except MemoryError:
            return int(lib.OPSDK_RESOURCE_EXHAUSTED)
        self._copies.append(copy)
        self._written.append(copy)
        ctypes.memset(copy.data, self._poison, layout.nbytes)
        tensor.data = ffi.cast("void *", copy.data)
        return 0

    def _release(self, record: CData, data: CData) -> None:
        for copy in self._written:
            if copy.data == address_of(data):
                self._written.remove(copy)
                copy.pages.free()
                self._services[1](record, ffi.cast("void *", copy.layout.data))
                return

    def start(self) -> CData:
        record = self._record
        self._relocate()
        record.allocate = _allocate = ffi.callback(
            ffi.typeof(record.allocate), self._allocate, lib.OPSDK_FATAL
        )
        record.release = _release = ffi.callback(ffi.typeof(record.release), self._release)
        outcome = lib.opsdk_trap(self._kernel, record)
        if outcome.signal:
            self.stale = freed_at(outcome.address)
            near = (each for each in self._copies if outcome.address in each.pages)
            self.struck = next(near, None)
        return outcome

    def commit(self) -> None:
        """Copy what the kernel wrote to the real memory, and leave the outputs pointing there."""
        for copy in self._written:
            copy.layout.copy(copy.layout.data, copy.data)
        real = {each.data: each.layout.data for each in self._copies}
        for side in "input", "output":
            for _, tensor in self._tensors(side):
                data = address_of(tensor.data)
                tensor.data = ffi.cast("void *", real.get(data, data))
        self._originals = []
