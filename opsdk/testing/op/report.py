"""What the checker found, and what it could not check."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from opsdk import tables
from opsdk.runtime.shapes import Shape

_GIST = 60  # Notes that begin alike say the same.


@dataclass(frozen=True)
class Finding:
    """A fault, at the smallest input that showed it."""

    kind: str
    op: str
    """The op that was checked, or one of its grad ops."""
    device: str
    dtype: str
    shape: Shape
    """That of the first input."""
    message: str
    repro: str
    """A line of Python that finds it again."""
    slot: str | None = None
    element: int | None = None
    """Its position in the slot, in row-major order."""

    def __str__(self) -> str:
        heading = f"{self.kind} in {self.op} on {self.device}, {self.dtype}, shape {self.shape}"
        return f"{heading}\n{textwrap.indent(self.message, '  ')}\n  Reproduce: {self.repro}"


@dataclass(frozen=True)
class Skip:
    """Something that was not checked."""

    what: str
    why: str
    device: str = ""
    dtype: str = ""
    unsupported: bool = False
    """Whether the cause is that the op lacks this dtype there."""


@dataclass(frozen=True)
class Note:
    """Something that is no fault, but that the author may want to know."""

    kind: str
    op: str
    message: str
    device: str = ""
    dtype: str = ""


@dataclass(repr=False)
class Report:
    """What `check_op` did. Print it for a table."""

    op: str
    passed: dict[tuple[str, str], int] = field(default_factory=dict)
    """For each device and dtype that was tried, how many cases passed."""
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "ok": self.ok,
            "passed": [
                {"device": device, "dtype": dtype, "cases": count}
                for (device, dtype), count in self.passed.items()
            ],
            "findings": [asdict(finding) for finding in self.findings],
            "skipped": [asdict(skip) for skip in self.skipped],
            "notes": [asdict(note) for note in self.notes],
        }

    def __repr__(self) -> str:
        count = len(self.findings)
        verdict = f"{count} finding{'s' * (count > 1)}" if count else "passed"
        sections = [f"{self.op}: {verdict}", self._table(), *self._findings()]
        sections += self._notes(), self._skips()
        return "\n\n".join(filter(None, sections))

    def _table(self) -> str:
        def cell(device: str, dtype: str) -> str:
            here = (each for each in self.findings if (each.device, each.dtype) == (device, dtype))
            count = self.passed.get((device, dtype))
            return _listed(each.kind for each in here) or (f"{count} passed" if count else "-")

        devices = list(dict.fromkeys(device for device, _ in self.passed))
        dtypes = dict.fromkeys(dtype for _, dtype in self.passed)
        rows = [[dtype, *(cell(device, dtype) for device in devices)] for dtype in dtypes]
        rows = [row for row in rows if set(row[1:]) != {"-"}]
        return tables.render(["Dtype", *devices], rows) if rows else ""

    def _findings(self) -> Iterable[str]:
        """One of each kind in full. The table shows where else it occurs."""
        firsts: dict[tuple[str, str], Finding] = {}
        for finding in self.findings:
            firsts.setdefault((finding.op, finding.kind), finding)
        return map(str, firsts.values())

    def _notes(self) -> str:
        """The first of each kind for each op, with all the dtypes that have one."""
        groups: dict[tuple[str, str, str], list[Note]] = {}
        for note in self.notes:
            groups.setdefault((note.op, note.kind, note.message[:_GIST]), []).append(note)
        lines = []
        for notes in groups.values():
            where = _listed(each.dtype for each in notes)
            lines.append(f"{notes[0].op}{f' ({where})' if where else ''}: {notes[0].message}")
        return "Notes:\n" + textwrap.indent("\n".join(lines), "  ") if lines else ""

    def _skips(self) -> str:
        """A line for each reason. Reasons that differ only in a dtype or a number count as one."""
        groups: dict[str, list[Skip]] = {}
        for skip in self.skipped:
            gist = skip.why.replace(skip.dtype, "") if skip.dtype else skip.why
            groups.setdefault(re.sub(r"[-\d., ]", "", gist), []).append(skip)
        lines = []
        for skips in groups.values():
            whats = list(dict.fromkeys(each.what for each in skips))
            what = _listed(whats[:3]) + (f" and {len(whats) - 3} more" if whats[3:] else "")
            where = _listed([*(each.device for each in skips), *(each.dtype for each in skips)])
            lines.append(f"  {what}{f' ({where})' if where else ''}: {skips[0].why}")
        return "\n".join(["Not checked:", *lines]) if lines else ""


def _listed(words: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, words)))


class CheckError(AssertionError):
    """An op failed `check_op`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
        self.findings = report.findings
