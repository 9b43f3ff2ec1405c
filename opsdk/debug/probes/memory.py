"""Checking a kernel's use of its stack and of malloc."""

import re
from collections.abc import Iterator

from opsdk._probes import lib
from opsdk.debug.evidence import Point
from opsdk.debug.pages import Edge
from opsdk.debug.probes.examination import Examination, Trial
from opsdk.debug.probes.library import ProbedLibrary, probed_library
from opsdk.debug.probes.wording import Finding
from opsdk.errors import SanitizerError

_LONG_AXIS = 257  # An array may match a shorter one by chance, as one for each axis does.
_MOST_STACK_BYTES = 256 << 10
_LARGEST_ITEM = 16
_MOST_USES_TOLD = 3
_INTEGER = re.compile(r"(?<![\w.])(0x[\da-f]+|\d+)[ul]*(?:\s*<<\s*(\d+))?(?![\w.])", re.I)


def check_memory(examination: Examination) -> Trial | None:
    """Raise the first fault, or else return the run that had none, if there could be one."""
    library = examination.library("memory")
    if library is None:
        return None
    trial = examination.trial(library)
    examination.record(trial)
    examination.check_faults(trial)
    if trial.has_returned and examination.wants("uninitialised"):
        _check_unset(examination, trial)
    if trial.has_returned and examination.wants("leak"):
        _check_leaks(examination, trial)
    _check_stack_arrays(examination, trial)
    return trial


def place_of_fault(examination: Examination, error: SanitizerError, edge: Edge) -> Point | None:
    """Return the line of a fault of the usual build, if the one with probes has it too."""
    library = probed_library(examination.origin, "memory")
    if not isinstance(library, ProbedLibrary):
        return None
    trial = examination.trial(library, edge)
    is_same = trial.outcome.signal and trial.run.diagnosis(trial.outcome).kind == error.kind
    return trial.crash_point if is_same else None


def _check_unset(examination: Examination, trial: Trial) -> None:
    """A warning or a pattern is only a hint. It is a fault if zeros give another result."""
    library = trial.library
    reads = trial.own_points(lib.OPSDK_PATTERN_READ)
    hints = [("memory on the stack or from malloc", point) for point in reads]
    hints += [(f"'{name}'", point) for name, point in library.unset_variables]
    if not hints or not (zeroed := examination.library("zeroed")):
        return

    def result(build: ProbedLibrary) -> object:
        with examination.run(build) as run:
            return run.start().status, run.digest()

    first = result(library), result(zeroed)
    # A kernel that never repeats itself gives another result whatever its memory holds.
    if first[0] == first[1] or first != (result(library), result(zeroed)):
        return
    lines = {point.line for point in trial.run.coverage().reached}
    likely = [(what, point) for what, point in hints if point.line in lines] or hints
    uses = {(what, point.line): point for what, point in reversed(likely)}
    texts = [f"it uses {what} before setting it, at {point}" for (what, _), point in uses.items()]
    fault = "the result depends on what the kernel never set; nothing starts as zero"
    raise SanitizerError("\n".join([fault, *texts[::-1][:_MOST_USES_TOLD]]), "uninitialised")


def _check_leaks(examination: Examination, trial: Trial) -> None:
    """What only a first call allocates is no leak, wherever it is kept."""
    if not trial.run.findings(lib.OPSDK_LEAK):
        return
    for leak in examination.trial(trial.library).findings(lib.OPSDK_LEAK):
        if not trial.outcome.status:
            raise leak.fault()
        examination.note(leak)


def _check_stack_arrays(examination: Examination, trial: Trial) -> None:
    """An array that follows a long axis is a fault, unless the source's constants explain it.

    They may fix its size, as that of a tile with up to three axes, or bound two of its axes.
    """
    sized = trial.run.findings(lib.OPSDK_SIZED_AT_RUN)
    arrays = [raw for raw in sized if trial.library.point_at(raw.party.site)]
    axes = [size for size in trial.run.sizes() if size >= _LONG_AXIS] if arrays else []
    for raw in arrays:
        has_varied = trial.library.array_sizes.setdefault(raw.party.site, raw.bytes) != raw.bytes
        followed = [size for size in axes if _follows(raw.bytes, size)]
        if not followed or examination.origin.is_rewritten():
            continue
        constant = max(_integers(trial.library.own_text), default=0)
        may_be_fixed = not has_varied and raw.bytes <= _LARGEST_ITEM * constant**3
        may_be_bounded = raw.bytes < _MOST_STACK_BYTES and min(followed) <= constant**2
        if not (may_be_fixed or may_be_bounded):
            examination.fail(Finding(trial.run, raw).growing_array())
        elif has_varied:
            examination.note(Finding(trial.run, raw))


def _follows(nbytes: int, size: int) -> bool:
    """Whether an array could have an item for each of `size`, and a few to spare."""
    itemsize, spare = divmod(nbytes, size)
    return itemsize > 0 and spare <= 16 * itemsize + 32


def _integers(text: str) -> Iterator[int]:
    for digits, shift in _INTEGER.findall(text):
        yield int(digits, 16 if digits[:2].lower() == "0x" else 10) << min(int(shift or 0), 64)
