"""Checking for races: between iterations, between calls, and between a device's threads."""

from collections.abc import Sequence

from opsdk._probes import lib
from opsdk.debug.guarded_run import CData
from opsdk.debug.probes.examination import Examination, Trial
from opsdk.debug.probes.library import ProbedLibrary
from opsdk.debug.probes.wording import Finding
from opsdk.errors import SanitizerError

_MOST_RACES_TOLD = 4


def may_race(examination: Examination, memory: Trial | None) -> bool:
    """Whether the build for races is worth making, to judge by the run of that for memory."""
    if memory is None or memory.library.statics or memory.library.starts_threads:
        return True
    return bool(memory.run.session.loop_depth and examination.origin.has_own_loops)


def check_races(examination: Examination) -> None:
    library = examination.library("races")
    if library is None:
        return
    if library.starts_threads:
        return examination.unchecked("races", "the kernel starts threads of its own")
    outermost = _check_at_depth(examination, library, int(examination.origin.has_own_loops))
    # An inner loop has the threads whenever the one around it is too short to take them.
    for depth in range(2, 1 + outermost.run.session.loop_depth * examination.origin.has_own_loops):
        _check_at_depth(examination, library, depth)


def _check_at_depth(examination: Examination, library: ProbedLibrary, depth: int) -> Trial:
    """A first call may fill what later ones only read, so the verdict is that of a second."""
    first = trial = examination.trial(library, depth=depth)
    writes = _lasting_writes(first)
    _check_caches(first, writes)
    if writes or first.run.findings(lib.OPSDK_RACE):
        trial = examination.trial(library, depth=depth)
        _check_pairs(examination, trial)
        for raw in _lasting_writes(trial):
            if not _only_repeats(library, raw):
                _check_shared(Finding(trial.run, raw))
        if filled := [raw for raw in writes if not _only_repeats(library, raw)]:
            examination.note(Finding(first.run, filled[0]))
    examination.record(trial)
    examination.check_faults(trial)
    return trial


def run_on_device(examination: Examination, library: ProbedLibrary) -> int:
    """Make the call itself with probes, and return its status."""
    with examination.run(library, "start") as run:  # That is how a device aligns its memory.
        trial = Trial(run, run.start())
        if trial.has_returned and not trial.outcome.status:
            run.commit()
    examination.record(trial)
    # In this order, since a barrier that is missed leads to a race, and a race to anything.
    for finding in trial.findings(lib.OPSDK_DEVICE_FAULT):
        examination.fail(finding.fault())
    _check_pairs(examination, trial)
    examination.check_faults(trial)
    return int(trial.outcome.status)


def _check_pairs(examination: Examination, trial: Trial) -> None:
    firsts: dict[object, Finding] = {}
    for finding in trial.findings(lib.OPSDK_RACE):
        firsts.setdefault(finding.lines, finding)
    errors = [finding.race() for finding in firsts.values() if not finding.is_accepted]
    if not errors:
        return
    texts = list(map(str, errors[:_MOST_RACES_TOLD]))
    if untold := errors[_MOST_RACES_TOLD:]:
        texts.append(f"{len(untold)} more pairs of lines race.")
    examination.fail(SanitizerError("\n\n".join(texts), "race", errors[0].slot, errors[0].element))


def _lasting_writes(trial: Trial) -> list[CData]:
    """Return those to the author's statics, and to blocks that statics point to."""
    library = trial.library
    return [
        raw
        for raw in trial.run.findings(lib.OPSDK_LASTING_WRITE)
        if library.static_at(raw.address) or (library.statics and not library.holds(raw.address))
    ]


def _only_repeats(library: ProbedLibrary, write: CData) -> bool:
    """Whether it sets a single variable to what it was, as `ready = 1` does."""
    symbol = library.static_at(write.address)
    is_single = symbol is not None and symbol.size <= write.size
    return is_single and not (write.is_changed or write.is_scattered)


def _check_caches(trial: Trial, writes: Sequence[CData]) -> None:
    """A variable that one call sets, and one with other arguments changes, is shared."""
    known = trial.library.changed_variables
    for raw in writes:
        if raw.is_changed and not raw.is_scattered:
            if known.get(raw.party.site) == raw.address:
                _check_shared(Finding(trial.run, raw))
            known[raw.party.site] = raw.address


def _check_shared(finding: Finding) -> None:
    if not finding.is_accepted:
        raise finding.shared_by_calls()
