"""One run of a build with probes, on guarded copies of a call's tensors."""

import math
import os
import threading
from typing import Self

from opsdk._probes import ffi, lib
from opsdk.debug.guarded_run import CData, Copy, GuardedRun, Launch
from opsdk.debug.pages import Edge
from opsdk.debug.probes.coverage import Coverage, coverage_of
from opsdk.debug.probes.library import ProbedLibrary
from opsdk.native.build.origin import Origin

_MOST_SECONDS = 5.0  # Probes make a kernel many times slower, which must not become a hang.
_ENTRY = int(ffi.cast("uintptr_t", ffi.addressof(lib, "opsdk_run_probed")))

_turn = threading.Lock()  # csrc/probes/ has one session at a time.


def _renew_lock() -> None:
    global _turn
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


class ProbedRun(GuardedRun):
    """Once it has started, `session` says what it found."""

    def __init__(
        self, launch: Launch, origin: Origin, library: ProbedLibrary, edge: Edge, depth: int
    ) -> None:
        """It seeks races between the iterations of loops that are nested `depth` deep."""
        super().__init__(launch, _ENTRY, edge)
        self.origin, self.library = origin, library
        self._reached = ffi.new("uint8_t[]", library.size)
        self.session = session = ffi.new("opsdk_session *")
        session.kernel = ffi.cast("opsdk_kernel", library.entry)
        session.seeks_races = library.purpose in ("races", "device")
        session.split_depth = depth
        session.fill = 0 if library.purpose == "zeroed" else 0xFF
        session.reached = self._reached
        session.seconds = math.inf if origin.is_device else _MOST_SECONDS
        session.base, session.size = library.base, library.size
        session.variables = library.base + library.data_start
        session.variables_size = library.size - library.data_start

    def again(self) -> Self:
        depth = self.session.split_depth
        return type(self)(self.launch, self.origin, self.library, self.edge, depth)

    def trap(self) -> CData:
        with _turn, self.origin.scope():
            lib.opsdk_begin(self.session)
            try:
                for copy in self.copies:
                    self.on_allocation(copy)
                return super().trap()
            finally:
                lib.opsdk_end()

    def on_allocation(self, copy: Copy) -> None:
        flags = lib.OPSDK_REGION_IGNORED * copy.pages.is_read_only
        flags |= lib.OPSDK_REGION_DEVICE * self.origin.is_device
        pages, label = copy.pages, copy.pages.label.encode()
        start = ffi.cast("void *", pages.address)
        lib.opsdk_add_region(start, pages.nbytes, copy.layout.itemsize, label, flags)

    def on_release(self, copy: Copy) -> None:
        lib.opsdk_forget_region(ffi.cast("void *", copy.pages.address))

    def findings(self, *events: int) -> list[CData]:
        found = self.session.findings[0 : self.session.finding_count]
        return [each for each in found if each.event in events]

    def coverage(self) -> Coverage:
        return coverage_of(self.library, self._reached.__getitem__)
