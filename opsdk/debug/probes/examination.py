"""Deciding which builds with probes one launch needs, and what their findings amount to."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsdk._probes import lib
from opsdk.debug.evidence import Evidence, Point, Request
from opsdk.debug.guarded_run import CData, Launch
from opsdk.debug.pages import Edge
from opsdk.debug.probes.library import ProbedLibrary, probed_library
from opsdk.debug.probes.run import ProbedRun
from opsdk.debug.probes.wording import Finding
from opsdk.errors import OpWarning, SanitizerError
from opsdk.native.build.instrumenting import Purpose
from opsdk.native.build.origin import Origin

_MEMORY = "the stack, malloc and coverage"
_EVERYTHING = "races, the stack, malloc and coverage"
_MOST_RACES_TOLD = 4
# In this order, since a race leads to the others, and a barrier that is missed to a race.
_FAULTS = (
    *(lib.OPSDK_DEVICE_FAULT, lib.OPSDK_STRAY, lib.OPSDK_DEVICE_ONLY, lib.OPSDK_MISALIGNED),
    *(lib.OPSDK_BAD_SUBSCRIPT, lib.OPSDK_OVERRUN, lib.OPSDK_OUT_OF_SCOPE, lib.OPSDK_AFTER_FREE),
    *(lib.OPSDK_SECOND_FREE, lib.OPSDK_FOREIGN_FREE, lib.OPSDK_UNSET_READ),
)
_NOTES = lib.OPSDK_SAME_VALUE, lib.OPSDK_SWAP_GUESS, lib.OPSDK_UNFITTING_CAST, lib.OPSDK_DEVICE_NOTE
# An axis that is shorter may be there by chance, as the size of a tile or the rank.
_LONG_AXIS = 257
_MOST_STACK_BYTES = 256 << 10
_INTEGER = re.compile(r"(?<![\w.])(0x[\da-f]+|\d+)[ul]*(?:\s*(<<|\*)\s*(\d+))?(?![\w.])", re.I)


@dataclass(frozen=True)
class _Trial:
    """A run that has ended."""

    run: ProbedRun
    outcome: CData
    digest: object
    """Of its outputs, if they were asked for."""

    @property
    def has_returned(self) -> bool:
        return not (self.outcome.signal or self.run.session.is_stopped)

    def findings(self, *events: int) -> list[Finding]:
        raws = sorted(self.run.findings(*events), key=lambda raw: events.index(raw.event))
        return [Finding(self.run, raw) for raw in raws]

    def own_points(self, event: int) -> list[Point]:
        """Where the author's own statements, and not a header's, had an event."""
        sites = (raw.party.site for raw in self.run.findings(event))
        return list(filter(None, map(self.run.library.point_at, sites)))

    @property
    def crash_point(self) -> Point | None:
        stack = self.outcome.stack[0 : self.outcome.depth]
        return self.run.library.innermost_point(address + 1 for address in stack)


@dataclass(frozen=True)
class Examination:
    origin: Origin | None
    launch: Launch
    request: Request

    def probe(self) -> list[Point]:
        """Raise the first fault. If there is none, return where poison seems to have been read."""
        if self.origin is None:
            if self.request.evidence is not None:
                self._unchecked(_EVERYTHING, "the kernel came compiled, without its source")
            return []
        if not self.origin.is_authored:
            return []
        library = self._library("memory", _MEMORY)
        trial = library and self._probe_memory(library)
        may_race = not trial or trial.run.library.statics or trial.run.library.starts_threads
        has_loops = trial and trial.run.session.has_loops and self.origin.has_own_loops
        if (may_race or has_loops) and "race" not in self.request.skip:
            self._probe_races()
        return trial.own_points(lib.OPSDK_POISON_READ) if trial else []

    def has_device(self) -> bool:
        return self._library("device", "races, barriers, device memory and coverage") is not None

    def run_device(self) -> int:
        """Make the call itself with probes, and return its status."""
        library = self._library("device", "")
        assert library is not None
        with self._run(library, "start", seeks_races=True) as run:
            trial = _Trial(run, run.start(), None)
            if trial.has_returned and not trial.outcome.status:
                run.commit()
        self._record(trial)
        for fault in trial.findings(lib.OPSDK_DEVICE_FAULT):
            self._raise(fault.fault())
        self._check_races(trial.findings(lib.OPSDK_RACE))
        self._check_faults(trial)
        return int(trial.outcome.status)

    def place_of_fault(self, error: SanitizerError, edge: Edge) -> Point | None:
        """Return the line of a fault of the usual build, if one with probes has it too."""
        library = self.origin and self.origin.is_authored and probed_library(self.origin, "memory")
        if not isinstance(library, ProbedLibrary):
            return None
        trial = self._try(library, edge)
        is_same = trial.outcome.signal and trial.run.diagnosis(trial.outcome).kind == error.kind
        return trial.crash_point if is_same else None

    def _library(self, purpose: Purpose, what: str) -> ProbedLibrary | None:
        assert self.origin is not None
        library = probed_library(self.origin, purpose)
        return self._unchecked(what, library) if isinstance(library, str) else library

    def _run(
        self, library: ProbedLibrary, edge: Edge, *, seeks_races: bool = False, fill: int = 0xFF
    ) -> ProbedRun:
        assert self.origin is not None
        return ProbedRun(
            self.launch, self.origin, library, edge, seeks_races=seeks_races, fill=fill
        )

    def _try(
        self,
        library: ProbedLibrary,
        edge: Edge = "end",
        *,
        seeks_races: bool = False,
        fill: int = 0xFF,
        digests: bool = False,
    ) -> _Trial:
        with self._run(library, edge, seeks_races=seeks_races, fill=fill) as run:
            outcome = run.start()
            return _Trial(run, outcome, (outcome.status, run.digest()) if digests else None)

    def _raise(self, error: SanitizerError) -> None:
        if error.kind not in self.request.skip:
            raise error

    def _note(self, finding: Finding) -> None:
        kind, text = finding.note()
        is_wanted = kind not in self.request.skip and not finding.is_accepted
        if self.request.evidence is not None and is_wanted:
            self.request.evidence.add_note(kind, text)

    def _unchecked(self, what: str, why: str) -> None:
        if self.request.evidence is not None:
            self.request.evidence.add_unchecked(what, why)
        else:
            text = f"{self.launch.name}: the sanitizer has not checked {what}, as {why}"
            warnings.warn(text, OpWarning, stacklevel=1)

    def _record(self, trial: _Trial) -> None:
        run, evidence = trial.run, self.request.evidence
        what = "races" if run.session.seeks_races else _MEMORY
        if run.is_cut_short:
            self._unchecked(f"{what} in all of a long call", "probes stop after a few seconds")
        if run.session.is_incomplete:
            self._unchecked(f"{what} in all of a call", "the probes ran out of room")
        if evidence is None:
            return
        for finding in trial.findings(*_NOTES):
            self._note(finding)
        if not run.session.seeks_races or run.origin.is_device:
            compiled, reached = run.coverage()
            evidence.update(Evidence(compiled=compiled, reached=reached))

    def _check_faults(self, trial: _Trial) -> None:
        for finding in trial.findings(*_FAULTS):
            self._raise(finding.fault())
        if not trial.outcome.signal:
            return
        error, point = trial.run.diagnosis(trial.outcome), trial.crash_point
        if trial.outcome.has_overflowed_stack and trial.run.origin.is_rewritten():
            return self._unchecked(f"{_MEMORY} of a long row", "its body as written has no room")
        lines = [str(error), *([f"at {point}"] if point else [])]
        for name, unset in trial.run.library.unset_variables[:1]:
            lines.append(f"The compiler warns that '{name}' may be unset at {unset}")
        raise SanitizerError("\n".join(lines), error.kind, error.slot, error.element)

    def _probe_memory(self, library: ProbedLibrary) -> _Trial:
        trial = self._try(library)
        self._record(trial)
        self._check_faults(trial)
        if trial.has_returned:
            self._check_unset(trial)
            self._check_leaks(trial)
        self._check_stack_arrays(trial)
        return trial

    def _check_unset(self, trial: _Trial) -> None:
        """A warning or a pattern is only a hint. It is a fault if zero gives another result."""
        library = trial.run.library
        if not library.fills_locals:
            self._unchecked("unset locals", "the compiler is too old to fill them")
        suspects = [(f"'{name}'", point) for name, point in library.unset_variables]
        reads = trial.own_points(lib.OPSDK_PATTERN_READ)
        suspects = [("memory on the stack or from malloc", point) for point in reads] + suspects
        if not suspects or "uninitialised" in self.request.skip:
            return
        zeroed = self._library("zeroed", "unset locals") or library

        def results() -> Iterator[object]:
            yield self._try(library, digests=True).digest
            yield self._try(zeroed, fill=0, digests=True).digest

        first = list(results())
        if first[0] != first[1] and first == list(results()):
            lines = {point[:2] for point in trial.run.coverage().reached}
            told = dict.fromkeys(each for each in suspects if each[1][:2] in lines) or suspects
            uses = [f"it uses {what} before setting it, at {point}" for what, point in told]
            text = "the result depends on what the kernel never set; nothing starts as zero"
            raise SanitizerError("\n".join([text, *uses[:3]]), "uninitialised")

    def _check_leaks(self, trial: _Trial) -> None:
        """What only a first call allocates is no leak, wherever it is kept."""
        if not trial.run.findings(lib.OPSDK_LEAK) or "leak" in self.request.skip:
            return
        for leak in self._try(trial.run.library).findings(lib.OPSDK_LEAK):
            if not trial.outcome.status:
                raise leak.fault()
            self._note(leak)

    def _check_stack_arrays(self, trial: _Trial) -> None:
        """An array whose size follows a long axis is a fault, unless a constant may bound it."""
        run = trial.run
        axes = {size for size in run.sizes() if size >= _LONG_AXIS}
        for raw in run.findings(lib.OPSDK_SIZED_AT_RUN):
            followed = [size for size in axes if _follows(raw.bytes, size)]
            if not followed or run.origin.is_rewritten():
                continue
            finding = Finding(run, raw)
            if raw.bytes < _MOST_STACK_BYTES and max(_integers(run.library.sources)) >= min(
                followed
            ):
                self._note(finding)
            else:
                self._raise(finding.growing_array())

    def _probe_races(self) -> None:
        """A first call may fill what later ones only read, so the verdict is that of a second."""
        library = self._library("races", "races")
        if library is None:
            return
        if library.starts_threads:
            return self._unchecked("races", "the kernel starts threads of its own")
        trial = self._try(library, seeks_races=True)
        if writes := _lasting_writes(trial):
            self._check_caches(trial, writes)
        if writes or trial.run.findings(lib.OPSDK_RACE):
            first, trial = trial, self._try(library, seeks_races=True)
            self._check_races(trial.findings(lib.OPSDK_RACE))
            for raw in _lasting_writes(trial):
                if raw.is_changed or raw.is_scattered or _is_in_array(library, raw):
                    self._check_shared(Finding(trial.run, raw))
            for raw in writes[:1]:
                self._note(Finding(first.run, raw))
        self._record(trial)
        self._check_faults(trial)

    def _check_caches(self, trial: _Trial, writes: Sequence[CData]) -> None:
        """A variable that one call sets, and one with other arguments changes, is shared."""
        known = trial.run.library.written_sites
        for raw in writes:
            if raw.is_changed and not raw.is_scattered:
                if known.get(raw.party.site) == raw.address:
                    self._check_shared(Finding(trial.run, raw))
                known[raw.party.site] = raw.address

    def _check_shared(self, finding: Finding) -> None:
        if not finding.is_accepted:
            raise finding.shared_by_calls()

    def _check_races(self, findings: Sequence[Finding]) -> None:
        distinct = {each.lines: each for each in reversed(findings) if not each.is_accepted}
        errors = [each.race() for each in findings if distinct.get(each.lines) is each]
        if not errors:
            return
        texts = list(map(str, errors[:_MOST_RACES_TOLD]))
        if untold := errors[_MOST_RACES_TOLD:]:
            texts.append(f"{len(untold)} more pairs of lines race.")
        self._raise(SanitizerError("\n\n".join(texts), "race", errors[0].slot, errors[0].element))


def _lasting_writes(trial: _Trial) -> list[CData]:
    """Those to the author's statics, and to the blocks that statics point to."""
    library = trial.run.library
    return [
        raw
        for raw in trial.run.findings(lib.OPSDK_LASTING_WRITE)
        if library.static_at(raw.address) or (raw.text[0] != b"\0" and library.statics)
    ]


def _is_in_array(library: ProbedLibrary, raw: CData) -> bool:
    symbol = library.static_at(raw.address)
    return symbol is None or bool(symbol.size > raw.size)


def _follows(nbytes: int, size: int) -> bool:
    """Whether an array could have an element, or a few, for each of `size`, and some to spare."""
    itemsize, spare = divmod(nbytes, size)
    return itemsize > 0 and spare <= 16 * itemsize + 32


def _integers(sources: Sequence[str]) -> Iterator[int]:
    yield 0
    for first, operator, second in _INTEGER.findall("\n".join(sources)):
        value = int(first, 16 if first[:2].lower() == "0x" else 10)
        yield value << min(int(second), 64) if operator == "<<" else value * int(second or 1)
