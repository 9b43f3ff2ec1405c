"""Running a C kernel on a copy of each tensor between guard pages, and saying where it faulted."""

import ctypes
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from opsdk._native import ffi, lib
from opsdk.debug.pages import Edge, Pages, freed_at
from opsdk.dtypes import HostArray
from opsdk.errors import OpError, SanitizerError, about
from opsdk.runtime.backend import Call
from opsdk.runtime.c_function import CFunction, address_of

CData: TypeAlias = Any
"""One of cffi's objects."""

_CAUSES = {
    signal.SIGFPE: "an arithmetic fault, such as an integer division by zero",
    signal.SIGABRT: "an abort, or a failed assertion",
    signal.SIGILL: "an illegal instruction",
    signal.SIGTRAP: "a trap instruction",
}


@dataclass(frozen=True, eq=False)
class Guarded:
    """Runs a `CFunction` once for each edge. The outputs of the last run are those that count."""

    function: CFunction
    edges: Sequence[Edge] = ("end", "start")
    poison: int = 0xFF
    """What the kernel finds in memory that it allocates."""
    slots: Sequence[str] = ()
    """The names of the inputs and outputs, if they have any."""

    def __call__(self, call: Call) -> None:
        raised: list[BaseException] = []

        def keep(kind: object, error: BaseException, traceback: object) -> None:
            raised.append(error)  # It cannot pass through C.

        callback = ffi.callback("opsdk_kernel", partial(self._launch, call), lib.OPSDK_FATAL, keep)
        try:
            CFunction(address_of(callback), self.function.attr_kinds)(call)
        except OpError:
            if not raised:
                raise
        if raised:
            raise raised.pop()

    def _launch(self, call: Call, record: CData) -> int:
        for edge in self.edges:
            with _Run(self, call.name, record, edge) as run:
                outcome = run.start()
                if outcome.signal:
                    break
                if outcome.status:
                    return int(outcome.status)
                if edge == self.edges[-1]:
                    run.commit()
                    return 0
        error, locate = run.diagnosis(outcome), self.function.locate
        if place := locate and locate(list(outcome.stack[0 : outcome.depth])):
            error = SanitizerError(
                f"{error.reason}\nat {place}", error.kind, error.slot, error.element
            )
        raise about(call.name, error)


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


class _Run:
    """One run of a kernel. Within the block, its call record points to the copies."""

    def __init__(self, kernel: Guarded, name: str, record: CData, edge: Edge) -> None:
        self._kernel = kernel
        self._name = name
        self._record = record
        self._edge = edge
        self._guards_readable = False
        self._stale: Pages | None = None  # The freed memory at which it faulted.
        self._services = record.allocate, record.release
        self._copies: list[_Copy] = []
        self._written: list[_Copy] = []
        self._originals = [(each, ffi.new("opsdk_tensor *", each)) for each in self._all_tensors()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._record.allocate, self._record.release = self._services
        for tensor, original in self._originals:
            ffi.addressof(tensor)[0] = original[0]
        for copy in self._copies:
            copy.pages.free()

    def _tensors(self, side: str) -> Iterator[tuple[str, CData]]:
        record, names = self._record, self._kernel.slots
        first = 0 if side == "input" else record.input_count
        for index in range(getattr(record, f"{side}_count")):
            slot = getattr(record, f"{side}s")[index]
            name = names[first + index] if first + index < len(names) else str(index)
            for n in range(slot.count):
                yield name if slot.count == 1 else f"{name}[{n}]", slot.tensors[n]

    def _all_tensors(self) -> list[CData]:
        return [tensor for side in ("input", "output") for _, tensor in self._tensors(side)]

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
        label = f"the output '{slot}'" if slot else f"an allocation by {self._name}"
        try:
            copy = _Copy(layout, self._pages(layout.nbytes, label), slot)
        except MemoryError:
            return int(lib.OPSDK_RESOURCE_EXHAUSTED)
        self._copies.append(copy)
        self._written.append(copy)
        ctypes.memset(copy.data, self._kernel.poison, layout.nbytes)
        tensor.data = ffi.cast("void *", copy.data)
        return 0

    def _release(self, record: CData, data: CData) -> None:
        for copy in self._written:
            if copy.data == address_of(data):
                self._written.remove(copy)
                copy.pages.free()
                self._services[1](record, ffi.cast("void *", copy.layout.data))
                return

    def start(self, *, guards_readable: bool = False) -> CData:
        record, self._guards_readable = self._record, guards_readable
        self._relocate()
        raised: list[BaseException] = []  # Neither an error nor an interrupt can pass through C.
        callback = partial(ffi.callback, onerror=lambda kind, error, _: raised.append(error))
        record.allocate = _allocate = callback(
            ffi.typeof(record.allocate), self._allocate, lib.OPSDK_FATAL
        )
        record.release = _release = callback(ffi.typeof(record.release), self._release)
        outcome = lib.opsdk_trap(ffi.cast("opsdk_kernel", self._kernel.function.address), record)
        if raised:
            raise raised.pop()
        if outcome.signal:
            self._stale = freed_at(outcome.address)
        return outcome

    def commit(self) -> None:
        """Copy what the kernel wrote to the real memory, and leave the outputs pointing there."""
        for copy in self._written:
            copy.layout.copy(copy.layout.data, copy.data)
        real = {each.data: each.layout.data for each in self._copies}
        for tensor in self._all_tensors():
            data = address_of(tensor.data)
            tensor.data = ffi.cast("void *", real.get(data, data))
        self._originals = []

    def _near(self, address: int) -> _Copy | None:
        return next((each for each in self._copies if address in each.pages), None)

    def diagnosis(self, outcome: CData) -> SanitizerError:
        """Say what a fault was, once the block has ended."""
        fault = outcome.address
        if outcome.signal in _CAUSES:
            cause = f"{signal.Signals(outcome.signal).name}: {_CAUSES[outcome.signal]}"
            return SanitizerError(f"the kernel crashed with {cause}")
        if stale := self._stale:
            return SanitizerError(
                f"the kernel used {stale.label} after it was freed, at byte "
                f"{fault - stale.address}; no pointer outlasts its call",
                "use_after_free",
            )
        if (struck := self._near(fault)) is None:
            return SanitizerError(
                f"the kernel crashed with {signal.Signals(outcome.signal).name} at the "
                f"address {fault:#x}, which is near none of its tensors"
            )

        offset = fault - struck.pages.address
        label, itemsize = struck.pages.label, struck.layout.itemsize
        element = (fault - struck.data) // itemsize
        if 0 <= offset < struck.pages.nbytes:
            return SanitizerError(
                f"the kernel wrote element {element} of {label}; "
                "leave it alone, or declare it with SetInplaceMap",
                "input_modified",
                struck.slot,
                element,
            )
        # Not every machine says which it was. Only a write faults again once guards can be read.
        with _Run(self._kernel, self._name, self._record, self._edge) as again:
            repeated = again.start(guards_readable=True).address
        twin = again._near(repeated)
        wrote = twin and twin.pages.label == label and repeated - twin.pages.address == offset
        unit = "byte" if itemsize == 1 and struck.slot is None else "element"
        return SanitizerError(
            f"the kernel {'wrote' if wrote else 'read'} {unit} {element} of {label}, "
            f"{'before its start' if offset < 0 else 'past its end'} "
            f"(it spans {struck.pages.nbytes // itemsize})",
            "out_of_bounds",
            struck.slot,
            element,
        )
