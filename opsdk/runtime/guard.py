"""Running a C kernel on guarded copies of its tensors, so that a stray access faults at once."""

from __future__ import annotations

import ctypes
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk._native import ffi, lib
from opsdk.errors import OpError, SanitizerError
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import Call
from opsdk.runtime.frame import address
from opsdk.runtime.pages import Edge, Pages, freed_at

_CAUSES = {
    signal.SIGFPE: "an arithmetic fault, such as an integer division by zero",
    signal.SIGABRT: "an abort, or a failed assertion",
    signal.SIGILL: "an illegal instruction",
    signal.SIGTRAP: "a trap instruction",
}


class _Layout:
    """Where a C tensor's elements lie. A broadcast axis counts as one element."""

    def __init__(self, tensor: Any) -> None:
        self.data = address(tensor.data)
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

    def _view(self, data: int) -> NDArray[Any]:
        memory = ffi.buffer(ffi.cast("char *", data - self.lead), self.nbytes)
        dtype = "c16" if self.itemsize == 16 else f"u{self.itemsize}"
        return np.ndarray(self.shape, dtype, memory, self.lead, self.strides)


@dataclass
class _StandIn:
    """The guarded pages that a kernel gets in place of a tensor's own memory."""

    layout: _Layout
    pages: Pages
    slot: str | None

    @property
    def data(self) -> int:
        return self.pages.address + self.layout.lead


@dataclass(frozen=True, eq=False)
class Guarded:
    """Stands in for a `CFunction`. It runs once for each edge, and the last run's outputs count."""

    function: CFunction
    edges: Sequence[Edge] = ("end", "start")
    poison: int = 0xFF
    """What the kernel finds in memory that it allocates."""
    slots: Sequence[str] = ()
    """The names of the inputs and outputs, if they have any."""

    def __call__(self, call: Call) -> None:
        raised: list[BaseException] = []

        def kernel(record: Any) -> int:
            try:
                return self._launch(call, record)
            except BaseException as error:  # It cannot pass through C.
                raised.append(error)
                return int(lib.OPSDK_FATAL)

        callback = ffi.callback("opsdk_kernel", kernel)
        try:
            CFunction(callback, self.function.attr_kinds)(call)
        except OpError:
            if not raised:
                raise
        if raised:
            raise raised.pop()

    def _launch(self, call: Call, record: Any) -> int:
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
        raise self._diagnosis(run, outcome, record, edge)

    def _diagnosis(self, run: _Run, outcome: Any, record: Any, edge: Edge) -> SanitizerError:
        name, fault = run.name, outcome.address
        if outcome.signal in _CAUSES:
            cause = f"{signal.Signals(outcome.signal).name}: {_CAUSES[outcome.signal]}"
            return SanitizerError(f"{name}: the kernel crashed with {cause}")
        if run.stale is not None:
            return SanitizerError(
                f"{name}: the kernel used {run.stale.label} after it was freed, at byte "
                f"{fault - run.stale.address}; no pointer outlasts its call",
                "use_after_free",
            )
        if run.struck is None:
            return SanitizerError(
                f"{name}: the kernel crashed with {signal.Signals(outcome.signal).name} at the "
                f"address {fault:#x}, which is near none of its tensors"
            )

        struck, offset = run.struck, fault - run.struck.pages.address
        label, itemsize = struck.pages.label, struck.layout.itemsize
        element = (fault - struck.data) // itemsize
        if 0 <= offset < struck.pages.nbytes:
            return SanitizerError(
                f"{name}: the kernel wrote element {element} of {label}; "
                "leave it alone, or declare it with SetInplaceMap",
                "input_modified",
                struck.slot,
                element,
            )
        # Not every machine says which it was. Only a write faults again once guards can be read.
        with _Run(self, name, record, edge, guards_readable=True) as again:
            repeated = again.start().address
        wrote = (
            again.struck is not None
            and again.struck.pages.label == label
            and repeated - again.struck.pages.address == offset
        )
        unit = "byte" if itemsize == 1 and struck.slot is None else "element"
        return SanitizerError(
            f"{name}: the kernel {'wrote' if wrote else 'read'} {unit} {element} of {label}, "
            f"{'before its start' if offset < 0 else 'past its end'} "
            f"(it spans {struck.pages.nbytes // itemsize})",
            "out_of_bounds",
            struck.slot,
            element,
        )


class _Run:
    """One run of a kernel. Within the block, its call record points to stand-ins."""

    def __init__(
        self, guarded: Guarded, name: str, record: Any, edge: Edge, *, guards_readable: bool = False
    ) -> None:
        self.name = name
        self.struck: _StandIn | None = None
        """The tensor at or near which it faulted."""
        self.stale: Pages | None = None
        """The freed memory at which it faulted."""
        self._guarded = guarded
        self._record = record
        self._edge = edge
        self._guards_readable = guards_readable
        self._services = record.allocate, record.release
        self._stand_ins: list[_StandIn] = []
        self._written: list[_StandIn] = []
        self._originals = [
            (tensor, ffi.new("opsdk_tensor *", tensor))
            for side in ("input", "output")
            for _, tensor in self._tensors(side)
        ]

    def __enter__(self) -> _Run:
        return self

    def __exit__(self, *_: object) -> None:
        self._record.allocate, self._record.release = self._services
        for tensor, original in self._originals:
            ffi.addressof(tensor)[0] = original[0]
        for stand_in in self._stand_ins:
            stand_in.pages.free()

    def _tensors(self, side: str) -> Iterator[tuple[str, Any]]:
        record, names = self._record, self._guarded.slots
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
                stand_in = _StandIn(layout, pages, slot)
                self._stand_ins.append(stand_in)
                layout.copy(stand_in.data, layout.data)
                tensor.data = ffi.cast("void *", stand_in.data)
                if side == "output":
                    writable[extent] = pages
                    self._written.append(stand_in)
                elif not shared:
                    pages.make_read_only()

    def _allocate(self, record: Any, tensor: Any, dtype: Any, ndim: int, shape: Any) -> int:
        status: int = self._services[0](record, tensor, dtype, ndim, shape)
        if status:
            return status
        outputs = self._tensors("output")
        slot = next((name for name, each in outputs if ffi.addressof(each) == tensor), None)
        layout = _Layout(tensor)
        label = f"the output '{slot}'" if slot else f"an allocation by {self.name}"
        try:
            stand_in = _StandIn(layout, self._pages(layout.nbytes, label), slot)
        except MemoryError:
            return int(lib.OPSDK_RESOURCE_EXHAUSTED)
        self._stand_ins.append(stand_in)
        self._written.append(stand_in)
        ctypes.memset(stand_in.data, self._guarded.poison, layout.nbytes)
        tensor.data = ffi.cast("void *", stand_in.data)
        return 0

    def _release(self, record: Any, data: Any) -> None:
        for stand_in in self._written:
            if stand_in.data == address(data):
                self._written.remove(stand_in)
                stand_in.pages.free()
                self._services[1](record, ffi.cast("void *", stand_in.layout.data))
                return

    def start(self) -> Any:
        record = self._record
        self._relocate()
        record.allocate = _allocate = ffi.callback(
            ffi.typeof(record.allocate), self._allocate, lib.OPSDK_FATAL
        )
        record.release = _release = ffi.callback(ffi.typeof(record.release), self._release)
        outcome = lib.opsdk_trap(self._guarded.function.pointer, record)
        if outcome.signal:
            self.stale = freed_at(outcome.address)
            near = (each for each in self._stand_ins if outcome.address in each.pages)
            self.struck = next(near, None)
        return outcome

    def commit(self) -> None:
        """Copy what the kernel wrote to the real memory, and leave the outputs pointing there."""
        for stand_in in self._written:
            stand_in.layout.copy(stand_in.layout.data, stand_in.data)
        real = {each.data: each.layout.data for each in self._stand_ins}
        for side in "input", "output":
            for _, tensor in self._tensors(side):
                data = address(tensor.data)
                tensor.data = ffi.cast("void *", real.get(data, data))
        self._originals = []
