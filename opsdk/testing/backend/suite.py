"""The conformance suite: the runtime contract and every published op, on one device."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal, TypeAlias

from opsdk import tables
from opsdk.call.op import Op
from opsdk.declare.kernel import supported_dtypes
from opsdk.dtypes import DTypeSet
from opsdk.errors import NotFoundError
from opsdk.plugin.discovery import catalog
from opsdk.runtime import lookup
from opsdk.runtime.device import Device
from opsdk.runtime.hooks import quietly
from opsdk.testing.backend.contract import CONTRACT
from opsdk.testing.backend.fixture import Broken, Fixture
from opsdk.testing.isolation import FORK_HINT, Emit, Ended, Job, can_fork, supervise
from opsdk.testing.op.check import check_op
from opsdk.testing.op.collector import Progress
from opsdk.testing.op.optest import Unchecked
from opsdk.testing.op.report import CheckError

Status: TypeAlias = Literal["pass", "fail", "unsupported"]


@dataclass(frozen=True)
class Result:
    """One check of the contract, such as "runtime.stream_order", or one op with one dtype."""

    name: str
    status: Status
    dtype: str | None = None
    detail: str = ""


@dataclass(repr=False)
class ConformanceReport:
    """What `conformance` did. Print it for a table."""

    device: str
    results: list[Result] = field(default_factory=list)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "fail"]

    @property
    def ok(self) -> bool:
        return not self.failures

    def counts(self) -> dict[str, int]:
        counts = Counter(result.status for result in self.results)
        return {status: counts[status] for status in ("pass", "fail", "unsupported")}

    def to_json(self) -> dict[str, Any]:
        results = [asdict(result) for result in self.results]
        return {"device": self.device, "ok": self.ok, "counts": self.counts(), "results": results}

    def __repr__(self) -> str:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.name, []).append(result)
        table = tables.render(
            ["Check", "Result", "Notes"], (_row(*each) for each in groups.items())
        )
        firsts = {result.name: result for result in reversed(self.failures)}
        details = [f"{name}: {result.detail}" for name, result in reversed(firsts.items())]
        counts = ", ".join(f"{count} {status}" for status, count in self.counts().items())
        return "\n\n".join([table, *details, f"{self.device}: {counts}"])


def _row(name: str, results: list[Result]) -> tuple[str, str, str]:
    def having(status: Status) -> list[str]:
        return [each.dtype or "" for each in results if each.status == status]

    failed, passed, unsupported = having("fail"), having("pass"), having("unsupported")
    status = "FAIL" if failed else "pass" if passed else "unsupported"
    if results[0].dtype is None or not (failed or passed):
        return name, status, "" if failed else results[0].detail
    notes = [f"{len(passed)} dtypes pass"]
    notes += [f"failed: {', '.join(failed)}"] * bool(failed)
    notes += [f"unsupported: {', '.join(unsupported)}"] * bool(unsupported)
    return name, status, "; ".join(notes)


class ConformanceError(AssertionError):
    """A device failed `conformance`."""

    def __init__(self, report: ConformanceReport) -> None:
        super().__init__(report)
        self.report = report


def _published() -> Mapping[str, Op]:
    return {f"ops.{name}": op for name, op in sorted(catalog().ops.items())}


def check_names() -> list[str]:
    return [*(f"runtime.{name}" for name in CONTRACT), *_published()]


def conformance(
    device: str | Device,
    only: Iterable[str] | None = None,
    *,
    timeout: float = 60.0,
    progress: Progress | None = None,
) -> ConformanceReport:
    """Check a device's backend. Return a report, or raise `ConformanceError`.

    `only` lists checks such as "runtime.event_done" and "ops.tile", or the groups "runtime" and
    "ops". What the device does not have is unsupported, which is no failure.
    """
    __tracebackhide__ = True
    target, names = lookup.device(device), _chosen(only)
    report = ConformanceReport(str(target))
    ops = _published()

    def note(position: int) -> None:
        if progress and position < len(names):
            progress(names[position], position, len(names))

    def receive(index: int, event: Result | Ended) -> None:
        if isinstance(event, Result):
            report.results.append(event)
        elif event.death:
            detail = f"the backend {event.death}{FORK_HINT * event.timed_out}"
            report.results.append(Result(names[index], "fail", None, detail))
        note(len(report.results))

    promises = [name for name in names if name not in ops]
    jobs = [Job(partial(_check_promise, target, name), can_fork(target)) for name in promises]
    supervise(jobs, receive, timeout)
    for position, name in enumerate(names):
        if name in ops:
            note(position)
            report.results += _check_published(target, name, ops[name], timeout)
    if not report.ok:
        raise ConformanceError(report)
    return report


def _chosen(only: Iterable[str] | None) -> list[str]:
    names = check_names()
    if only is None:
        return names
    wanted = {only} if isinstance(only, str) else set(only)
    if unknown := wanted - {*names, "runtime", "ops"}:
        raise NotFoundError(f"there is no check {min(unknown)!r}; there are {', '.join(names)}")
    return [name for name in names if name in wanted or name.partition(".")[0] in wanted]


def _check_promise(device: Device, name: str, emit: Emit) -> None:
    check = CONTRACT[name.partition(".")[2]]
    result = Result(name, "pass")
    try:
        with quietly(), device.scheduler.lock, closing(Fixture(device)) as fixture:
            check(fixture)
    except Unchecked as reason:
        result = Result(name, "unsupported", None, str(reason))
    except Exception as error:
        how = str(error) if isinstance(error, Broken) else f"{type(error).__name__}: {error}"
        result = Result(name, "fail", None, f"{how}\n  The promise: {check.__doc__}")
    emit(result)


def _check_published(device: Device, name: str, op: Op, timeout: float) -> Iterator[Result]:
    """A result for each dtype that the op has on any device."""
    own = supported_dtypes(op.kernels, device)
    if not own or not (op.schema.inputs or device.is_host):
        yield Result(name, "unsupported", None, f"there is no kernel for {device.kind}")
        return
    try:
        report = check_op(op, devices=[device], timeout=timeout, search=False)
    except CheckError as error:
        report = error.report
    anywhere = DTypeSet(each for kernel in op.kernels for each in kernel.dtypes.names)
    for dtype in anywhere.names:
        findings = [finding for finding in report.findings if finding.dtype == dtype]
        skips = [skip for skip in report.skipped if skip.dtype == dtype]
        refusal = next((skip.why for skip in skips if not skip.unsupported), None)
        if findings:
            detail = "\n".join(map(str, findings))
            yield Result(name, "fail", dtype, detail.replace("check_op(", "check_op(opsdk.ops."))
        elif report.passed.get((str(device), dtype)):
            yield Result(name, "pass", dtype)
        elif refusal:
            yield Result(
                name, "fail", dtype, f"it has a {dtype} kernel, but nothing ran: {refusal}"
            )
        else:
            why = skips[0].why if skips else f"there is no kernel for {device.kind}"
            yield Result(name, "unsupported", dtype, why)
