"""Launching a C kernel under the sanitizer: first its builds with probes, then the usual one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from opsdk._native import ffi, lib
from opsdk.debug.evidence import Point, Request
from opsdk.debug.guarded_run import CData, GuardedRun, Launch
from opsdk.debug.pages import Edge
from opsdk.debug.probes.examination import Examination
from opsdk.errors import OpError, SanitizerError, about
from opsdk.native.build import debugging
from opsdk.native.build.origin import Origin
from opsdk.runtime.backend import Call
from opsdk.runtime.c_function import CFunction, address_of


@dataclass(frozen=True, eq=False)
class Guarded:
    """Runs a `CFunction` once for each edge. The outputs of the last run are those that count."""

    function: CFunction
    request: Request
    edges: Sequence[Edge] = ("end", "start")
    poison: int = 0xFF
    """What the kernel finds in memory that it allocates."""
    slots: Sequence[str] = ()
    """The names of the inputs and outputs, if they have any."""
    poison_reads: list[Point] = field(default_factory=list)
    """The probes add to it where the kernel seemed to read that poison."""

    @property
    def origin(self) -> Origin | None:
        return self.function.origin if isinstance(self.function.origin, Origin) else None

    @property
    def is_device(self) -> bool:
        """If so, only its run with probes is on copies. The others are its device's own."""
        return self.origin is not None and self.origin.is_device

    def __call__(self, call: Call) -> None:
        if self.is_device and not self._can_probe_device(call):
            return self.function(call)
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

    def _can_probe_device(self, call: Call) -> bool:
        launch = Launch(call.name, None, self.slots, self.poison)
        return self.request.is_on and Examination(self.origin, launch, self.request).has_device()

    def _launch(self, call: Call, record: CData) -> int:
        launch = Launch(call.name, record, self.slots, self.poison)
        examination = Examination(self.origin, launch, self.request)
        try:
            if self.is_device:
                return examination.run_device()
            if self.request.is_on:
                self.poison_reads.extend(examination.probe())
            return self._run_as_usual(launch, examination)
        except SanitizerError as error:
            raise about(call.name, error) from None

    def _run_as_usual(self, launch: Launch, examination: Examination) -> int:
        for edge in self.edges:
            with GuardedRun(launch, self.function.address, edge) as run:
                outcome = run.start()
                if outcome.signal:
                    break
                if outcome.status:
                    return int(outcome.status)
                if edge == self.edges[-1]:
                    run.commit()
                    return 0
        error = run.diagnosis(outcome)
        stack = list(outcome.stack[0 : outcome.depth])
        if point := examination.place_of_fault(error, edge) or self._locate(stack):
            raise SanitizerError(f"{error}\nat {point}", error.kind, error.slot, error.element)
        raise error

    def _locate(self, stack: Sequence[int]) -> Point | None:
        """Find the author's line for a fault that only the usual build has."""
        if origin := self.origin:
            lines_of = partial(debugging.source_lines, entry=self.function.address, addresses=stack)
            with suppress(OpError, OSError):  # It is reported even with no compiler or binutils.
                for line in origin.build(lines_of):
                    if place := origin.place_of(line):
                        return Point(place, origin.text_of(line), 0)
        return None
