"""Building a report from the events of its sweeps."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from opsdk.debug.evidence import Evidence
from opsdk.testing.isolation import FORK_HINT, Ended
from opsdk.testing.op.report import Finding, Note, Report, Skip
from opsdk.testing.op.sweep import Passed, Started, Sweep

Progress: TypeAlias = Callable[[str, int, int], None]
"""It is told what is being done, how many steps have ended, and how many there are."""


class Hung(Exception):
    """Each further sweep would take the whole timeout to say the same."""


class Collector:
    def __init__(self, report: Report, sweeps: Sequence[Sweep], progress: Progress | None) -> None:
        self._report, self._sweeps, self._progress = report, sweeps, progress
        self._findings: dict[tuple[int, str, str], Finding] = {}
        self._remarks: dict[Skip | Note, None] = {}
        self._evidence = Evidence()
        self._started: Started | None = None
        self._passes: list[list[Passed]] = [[] for _ in sweeps]
        self._ended = 0
        report.passed = {(str(each.device), each.dtype.name): 0 for each in sweeps}

    def __call__(self, index: int, event: object) -> None:
        sweep, report = self._sweeps[index], self._report
        place = str(sweep.device), sweep.dtype.name
        match event:
            case Started():
                self._started = event
            case Passed():
                self._passes[index].append(event)
                if not all(each.is_vacuous for each in self._passes[index]):
                    report.passed[place] = len(self._passes[index])
            case Skip() | Note():
                self._remarks[event] = None
            case Evidence():
                self._evidence.update(event)
            case Finding():  # A later one is the same fault, shrunk.
                self._findings[index, event.op, event.kind] = event
            case Ended():
                if event.death:
                    self._died(index, place, event)
                self._started, self._ended = None, self._ended + 1
        if self._progress:
            self._progress(f"{report.op} {' '.join(place)}", self._ended, len(self._sweeps))

    def _died(self, index: int, place: tuple[str, str], end: Ended) -> None:
        op, case, shape, is_large, advice = self._started or Started(self._report.op, "", (), False)
        if end.timed_out and is_large:  # It may only be quadratic.
            self._report.skipped.append(Skip(f"case {case}", f"it {end.death}", *place))
            return
        repro = self._sweeps[index].repro(case)
        hint = FORK_HINT * (end.timed_out and not self._sweeps[index].device.is_host)
        finding = Finding("crash", op, *place, shape, f"the op {end.death}{hint}{advice}", repro)
        self._findings.setdefault((index, op, "crash"), finding)
        if end.timed_out:
            raise Hung

    def finish(self) -> None:
        report = self._report
        report.skipped += [each for each in self._remarks if isinstance(each, Skip)]
        report.notes += [each for each in self._remarks if isinstance(each, Note)]
        report.findings = [
            self._findings[key] for key in sorted(self._findings, key=lambda key: key[0])
        ]
        report.skipped += [Skip(what, why) for what, why in self._evidence.unchecked]
        report.notes += [Note(kind, report.op, text) for kind, text in self._evidence.notes]
        if not report.findings:  # A fault cuts the search short.
            unreached = self._evidence.unreached()
            report.skipped += [Skip(place, f"no case reached {text}") for place, text in unreached]
        if not report.findings and not any(report.passed.values()):
            causes = (each.why for each in report.skipped if each.dtype or not report.passed)
            message = (
                f"nothing could be run: {next(causes, 'there are no cases')}\n"
                "If its inputs have constraints, give args or SetExamplesFn."
            )
            device, dtype = next(iter(report.passed), ("no device", "no dtype"))
            repro = f"opsdk.testing.check_op({report.op})"
            report.findings.append(Finding("crash", report.op, device, dtype, (), message, repro))
