"""Running a C kernel on a copy of each tensor between guard pages, and saying how it faulted."""

import ctypes
import hashlib
import math
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from opsdk._native import ffi, lib
from opsdk.debug.pages import Edge, Pages, freed_at
from opsdk.dtypes import HostArray
from opsdk.errors import SanitizerError
from opsdk.runtime.c_function import address_of

CData: TypeAlias = Any
"""One of cffi's objects."""

_CAUSES = {
    signal.SIGFPE: "an arithmetic fault, such as an integer division by zero",
    signal.SIGABRT: "an abort, or a failed assertion",
    signal.SIGILL: "an illegal instruction",
    signal.SIGTRAP: "a trap instruction",
}


class Launch(NamedTuple):
    """A call of a C kernel, of which the sanitizer may make several runs."""

    name: str
    record: CData
    slots: Sequence[str]
    """The names of the inputs and outputs, if they have any."""
    poison: int
    """What the kernel finds in memory that it allocates."""


class Layout:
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

    @property
    def is_contiguous(self) -> bool:
        axes = enumerate(zip(self.shape, self.strides, strict=True), 1)
        return all(
            n == 1 or step == math.prod(self.shape[k:]) * self.itemsize for k, (n, step) in axes
        )

    def copy(self, dst: int, src: int) -> None:
        if self.nbytes:
            np.copyto(self._view(dst), self._view(src))

    def _view(self, data: int) -> HostArray:
        memory = ffi.buffer(ffi.cast("char *", data - self.lead), self.nbytes)
        dtype = "c16" if self.itemsize == 16 else f"u{self.itemsize}"
        return np.ndarray(self.shape, dtype, memory, self.lead, self.strides)


@dataclass
class Copy:
    """The guarded pages that a kernel gets in place of a tensor's own memory."""

    layout: Layout
    pages: Pages
    slot: str | None

    @property
    def data(self) -> int:
        return self.pages.address + self.layout.lead


class GuardedRun:
    """One run of a kernel. Within the block, its call record points to the copies."""

    def __init__(self, launch: Launch, kernel: int, edge: Edge) -> None:
        self.launch = launch
        self._kernel = kernel
        self._record = record = launch.record
        self.edge = edge
        self._guards_readable = False
        self._stale: Pages | None = None  # The freed memory at which it faulted.
        self._services = record.allocate, record.release, record.parallel_for, record.for_each
        self._slots = [(it.tensors, it.count) for it in record.outputs[0 : record.output_count]]
        self.copies: list[Copy] = []
        self._written: list[Copy] = []
        self._originals = [(each, ffi.new("opsdk_tensor *", each)) for each in self._all_tensors()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        record = self._record
        record.allocate, record.release, record.parallel_for, record.for_each = self._services
        for index, slot in enumerate(self._slots):
            record.outputs[index] = slot
        for tensor, original in self._originals:
            ffi.addressof(tensor)[0] = original[0]
        for copy in self.copies:
            copy.pages.free()

    def again(self) -> Self:
        """Return a new run that is like this one."""
        return type(self)(self.launch, self._kernel, self.edge)

    def trap(self) -> CData:
        """Call the kernel, once its tensors are in place."""
        return lib.opsdk_trap(ffi.cast("opsdk_kernel", self._kernel), self._record)

    def on_allocation(self, copy: Copy) -> None:
        """Hear of memory that the running kernel has been given."""

    def on_release(self, copy: Copy) -> None:
        """Hear of memory that it has given back."""

    def _tensors(self, side: str) -> Iterator[tuple[str, CData]]:
        record, names = self._record, self.launch.slots
        first = 0 if side == "input" else record.input_count
        for index in range(getattr(record, f"{side}_count")):
            slot = getattr(record, f"{side}s")[index]
            name = names[first + index] if first + index < len(names) else str(index)
            for n in range(slot.count):
                yield name if slot.count == 1 else f"{name}[{n}]", slot.tensors[n]

    def _all_tensors(self) -> list[CData]:
        return [tensor for side in ("input", "output") for _, tensor in self._tensors(side)]

    def _pages(self, nbytes: int, label: str) -> Pages:
        pages = Pages(nbytes, self.edge, label)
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
                layout = Layout(tensor)
                extent = layout.data - layout.lead, layout.nbytes
                shared = writable.get(extent)
                pages = shared or self._pages(layout.nbytes, f"the {side} '{slot}'")
                copy = Copy(layout, pages, slot)
                self.copies.append(copy)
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
        layout = Layout(tensor)
        label = f"the output '{slot}'" if slot else f"an allocation by {self.launch.name}"
        try:
            copy = Copy(layout, self._pages(layout.nbytes, label), slot)
        except MemoryError:
            return int(lib.OPSDK_RESOURCE_EXHAUSTED)
        self.copies.append(copy)
        self._written.append(copy)
        ctypes.memset(copy.data, self.launch.poison, layout.nbytes)
        tensor.data = ffi.cast("void *", copy.data)
        self.on_allocation(copy)
        return 0

    def _release(self, record: CData, data: CData) -> None:
        for copy in self._written:
            if copy.data == address_of(data):
                self._written.remove(copy)
                self.on_release(copy)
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
        outcome = self.trap()
        if raised:
            raise raised.pop()
        if outcome.signal:
            self._stale = freed_at(outcome.address)
        return outcome

    def sizes(self) -> set[int]:
        """Return the length of each axis of its tensors, and of all their leading or last axes."""
        shapes = [copy.layout.shape for copy in self.copies if copy.slot]
        spans = ((shape, at) for shape in shapes for at in range(len(shape)))
        return {n for it, at in spans for n in (it[at], math.prod(it[at:]), math.prod(it[:at]))}

    def digest(self) -> bytes:
        """Return one of what the outputs hold, before the block ends."""
        outputs = {address_of(tensor.data) for _, tensor in self._tensors("output")}
        digest = hashlib.sha1(usedforsecurity=False)
        for pages in (copy.pages for copy in self._written if copy.data in outputs):
            digest.update(ffi.buffer(ffi.cast("char *", pages.address), pages.nbytes))
        return digest.digest()

    def commit(self) -> None:
        """Copy what the kernel wrote to the real memory, and leave the outputs pointing there."""
        for copy in self._written:
            copy.layout.copy(copy.layout.data, copy.data)
        real = {each.data: each.layout.data for each in self.copies}
        for tensor in self._all_tensors():
            data = address_of(tensor.data)
            tensor.data = ffi.cast("void *", real.get(data, data))
        self._originals, self._slots = [], []

    def near(self, address: int) -> Copy | None:
        return next((each for each in self.copies if address in each.pages), None)

    def diagnosis(self, outcome: CData) -> SanitizerError:
        """Say what a fault was, once the block has ended."""
        fault = outcome.address
        if outcome.signal in _CAUSES:
            cause = f"{signal.Signals(outcome.signal).name}: {_CAUSES[outcome.signal]}"
            return SanitizerError(f"the kernel crashed with {cause}")
        if outcome.has_overflowed_stack and not (self._stale or self.near(fault)):
            return SanitizerError(
                "the kernel crashed with SIGSEGV, as it overflowed the stack; "
                "take a large array from OPSDK_SCRATCH or malloc"
            )
        if stale := self._stale:
            return SanitizerError(
                f"the kernel used {stale.label} after it was freed, at byte "
                f"{fault - stale.address}; no pointer outlasts its call",
                "use_after_free",
            )
        if (struck := self.near(fault)) is None:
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
        with self.again() as again:
            repeated = again.start(guards_readable=True).address
        twin = again.near(repeated)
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
