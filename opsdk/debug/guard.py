"""Launching a C kernel under the sanitizer: first its builds with probes, then the usual one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from opsdk._native import ffi, lib
from opsdk._probes import lib as probes
from opsdk.debug.evidence import Point, Request
from opsdk.debug.guarded_run import CData, GuardedRun, Launch
from opsdk.debug.pages import Edge
from opsdk.debug.probes import memory, races
from opsdk.debug.probes.examination import CHECKED_BY, Examination
from opsdk.errors import OpError, SanitizerError, named_errors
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
        raised: list[BaseException] = []

        def keep(kind: object, error: BaseException, traceback: object) -> None:
            raised.append(error)  # It cannot pass through C.

        if self.is_device and not self._has_device_probes(call):
            return self.function(call)
        callback = ffi.callback("opsdk_kernel", partial(self._launch, call), lib.OPSDK_FATAL, keep)
        try:
            CFunction(address_of(callback), self.function.attr_kinds)(call)
        except OpError:
            if not raised:
                raise
        if raised:
            raise raised.pop()

    def _examination(self, launch: Launch) -> Examination | None:
        """Return None for a kernel that has no author's source."""
        origin = self.origin
        return Examination(origin, launch, self.request) if origin and origin.is_authored else None

    def _has_device_probes(self, call: Call) -> bool:
        examination = self._examination(Launch(call.name, None, self.slots, self.poison))
        return bool(self.request.is_on and examination and examination.library("device"))

    def _launch(self, call: Call, record: CData) -> int:
        launch = Launch(call.name, record, self.slots, self.poison)
        examination = self._examination(launch)
        self._list_gaps()
        with named_errors(call.name):
            if not (examination and self.request.is_on):
                return self._run_as_usual(launch)
            if self.is_device and (library := examination.library("device")):
                return races.run_on_device(examination, library)
            return self._run_after_probes(examination)

    def _list_gaps(self) -> None:
        """A report names what no build could check. A program's sanitizer need not warn of it."""
        evidence = self.request.evidence
        if evidence is not None and self.origin is None:
            what = f"races, {CHECKED_BY['memory']}"
            evidence.add_unchecked(what, "the kernel came compiled, without its source")
        elif evidence is not None and self.is_device:
            evidence.add_unchecked("the stack and malloc", "CUDA's probes do not watch them")

    def _run_after_probes(self, examination: Examination) -> int:
        """They come first, as an overrun in the usual build would harm the process."""
        trial = memory.check_memory(examination)
        if examination.wants("race") and races.may_race(examination, trial):
            races.check_races(examination)
        if trial:
            self.poison_reads.extend(trial.own_points(probes.OPSDK_POISON_READ))
        status = self._run_as_usual(examination.launch)
        if trial and trial.has_returned and trial.outcome.status and not status:
            why = "its build with probes failed where the usual one did not"
            examination.unchecked(f"{CHECKED_BY['memory']} in part of a call", why)
        return status

    def _run_as_usual(self, launch: Launch) -> int:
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
        error, examination = run.diagnosis(outcome), self._examination(launch)
        point = examination and memory.place_of_fault(examination, error, edge)
        if point := point or self._locate(list(outcome.stack[0 : outcome.depth])):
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
