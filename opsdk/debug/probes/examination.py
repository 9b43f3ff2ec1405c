"""What the checks of one launch share: its builds with probes, their runs, and its verdicts."""

import warnings
from dataclasses import dataclass

from opsdk._probes import lib
from opsdk.debug.evidence import Evidence, Point, Request
from opsdk.debug.guarded_run import CData, Launch
from opsdk.debug.pages import Edge
from opsdk.debug.probes.library import ProbedLibrary, probed_library
from opsdk.debug.probes.run import ProbedRun
from opsdk.debug.probes.wording import Finding, subject_of
from opsdk.errors import OpWarning, SanitizerError
from opsdk.native.build.instrumenting import Purpose
from opsdk.native.build.origin import Origin

CHECKED_BY: dict[Purpose, str] = {
    "memory": "the stack, malloc and coverage",
    "zeroed": "unset locals",
    "races": "races",
    "device": "races, device memory and coverage",
}

_FAULTS = (
    *(lib.OPSDK_STRAY, lib.OPSDK_DEVICE_ONLY, lib.OPSDK_MISALIGNED, lib.OPSDK_BAD_SUBSCRIPT),
    *(lib.OPSDK_OVERRUN, lib.OPSDK_OUT_OF_SCOPE, lib.OPSDK_AFTER_FREE, lib.OPSDK_SECOND_FREE),
    *(lib.OPSDK_FOREIGN_FREE, lib.OPSDK_HOST_ONLY, lib.OPSDK_UNSET_READ),
)
_NOTES = lib.OPSDK_SAME_VALUE, lib.OPSDK_SWAP_GUESS, lib.OPSDK_UNFITTING_CAST, lib.OPSDK_DEVICE_NOTE


@dataclass(frozen=True)
class Trial:
    """A run that has ended."""

    run: ProbedRun
    outcome: CData

    @property
    def library(self) -> ProbedLibrary:
        return self.run.library

    @property
    def has_returned(self) -> bool:
        return not (self.outcome.signal or self.run.session.is_stopped)

    def findings(self, *events: int) -> list[Finding]:
        return [Finding(self.run, raw) for raw in self.run.findings(*events)]

    def own_points(self, event: int) -> list[Point]:
        """Return where the author's own statements, and not a header's, had an event."""
        sites = (raw.party.site for raw in self.run.findings(event))
        return list(filter(None, map(self.library.point_at, sites)))

    @property
    def recurses(self) -> bool:
        """Whether it crashed deep in a recursion, whose frames the probes make larger."""
        stack = list(self.outcome.stack[0 : self.outcome.depth])
        return len(set(stack)) < len(stack) / 2

    @property
    def crash_point(self) -> Point | None:
        stack = self.outcome.stack[0 : self.outcome.depth]
        return self.library.innermost_point(address + 1 for address in stack)


@dataclass(frozen=True)
class Examination:
    origin: Origin
    launch: Launch
    request: Request

    def library(self, purpose: Purpose) -> ProbedLibrary | None:
        """Return a build, or else say what goes unchecked for want of it."""
        library = probed_library(self.origin, purpose)
        if isinstance(library, ProbedLibrary):
            return library
        self.unchecked(CHECKED_BY[purpose], library)
        return None

    def run(self, library: ProbedLibrary, edge: Edge = "end", depth: int = 0) -> ProbedRun:
        return ProbedRun(self.launch, self.origin, library, edge, depth)

    def trial(self, library: ProbedLibrary, edge: Edge = "end", depth: int = 0) -> Trial:
        with self.run(library, edge, depth) as run:
            return Trial(run, run.start())

    def wants(self, kind: str) -> bool:
        return kind not in self.request.skip

    def fail(self, error: SanitizerError) -> None:
        if self.wants(error.kind):
            raise error

    def note(self, finding: Finding) -> None:
        kind, text = finding.note()
        if self.request.evidence is not None and self.wants(kind) and not finding.is_accepted:
            self.request.evidence.add_note(kind, text)

    def unchecked(self, what: str, why: str) -> None:
        if self.request.evidence is not None:
            self.request.evidence.add_unchecked(what, why)
        else:
            text = f"{self.launch.name}: the sanitizer has not checked {what}, as {why}"
            warnings.warn(text, OpWarning, stacklevel=1)

    def record(self, trial: Trial) -> None:
        """Keep all that a run has shown besides faults."""
        run, what = trial.run, CHECKED_BY[trial.library.purpose]
        if run.session.is_cut_short:
            self.unchecked(f"{what} late in a long call", "probes stop after a few seconds")
        if run.session.is_incomplete:
            self.unchecked(f"{what} in part of a call", "the probes ran out of room")
        if self.request.evidence is None:
            return
        for gap in trial.library.gaps:
            self.request.evidence.add_unchecked(*gap)
        for finding in trial.findings(*_NOTES):
            self.note(finding)
        if trial.library.purpose != "races":  # That build's blocks lie otherwise.
            compiled, reached = run.coverage()
            self.request.evidence.update(Evidence(compiled=compiled, reached=reached))

    def check_faults(self, trial: Trial) -> None:
        """Raise for a faulty access, or for a crash."""
        for finding in trial.findings(*_FAULTS):
            self.fail(finding.fault())
        if not trial.outcome.signal:
            return
        if trial.outcome.has_overflowed_stack and (trial.recurses or self.origin.is_rewritten()):
            what = f"{CHECKED_BY[trial.library.purpose]} in part of a call"
            return self.unchecked(what, "with probes, the kernel needs too much of the stack")
        error, point = trial.run.diagnosis(trial.outcome), trial.crash_point
        subject = subject_of(trial.run.session.last_launch, trial.run.session.last_party)
        lines = [str(error).replace("the kernel", subject, 1), *([f"at {point}"] if point else [])]
        for name, unset in trial.library.unset_variables[:1]:
            lines.append(f"The compiler warns that '{name}' may be unset at {unset}")
        raise SanitizerError("\n".join(lines), error.kind, error.slot, error.element)
