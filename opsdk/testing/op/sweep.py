"""All the cases of one op for one device and dtype. This is what runs in the child process."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from opsdk.call.op import Op
from opsdk.debug.evidence import gathering, probing
from opsdk.declare.attrs import AttrValue
from opsdk.declare.kernel import select
from opsdk.dtypes import FLOATING, DType
from opsdk.errors import InvalidArgumentError, OutOfRangeError
from opsdk.runtime.device import Device
from opsdk.runtime.hooks import quietly
from opsdk.runtime.shapes import Shape
from opsdk.testing.isolation import Emit
from opsdk.testing.op.cases import THREADED_SIZE, Case, Cases
from opsdk.testing.op.constants import Constants
from opsdk.testing.op.names import Name
from opsdk.testing.op.optest import OpTest, Unchecked
from opsdk.testing.op.purity import UNDER_JIT, Memory
from opsdk.testing.op.reference import Reference
from opsdk.testing.op.report import Finding, Skip
from opsdk.testing.op.rows import relations
from opsdk.testing.op.search import Search
from opsdk.testing.op.trial import Blamed, Trial, skip_of

_SCANNED = 40  # Sizes up to this are tried one by one, since failing need not grow with size.
_REMEMBERED = 8  # Elements. Fewer might be the same by chance.
_LIKELY_DTYPES = FLOATING | ["int64"]
_PROBES = Name.parse("2x5 positive"), Name.parse("2x12 positive")
_ANY_DTYPE = "\nThe kernel lists no dtypes, so it takes this one; see opsdk.dispatch_types."
_VARIED = (
    "\nThe checker made this case by varying an example. If it breaks a precondition, have the op "
    "refuse it, or else say SetExamplesFn(..., vary=False)."
)
_GUESSED = (
    "\nIf such a call is not valid, have the op refuse it, or else give valid ones with "
    "SetExamplesFn(..., vary=False)."
)


class Started(NamedTuple):
    """An op is about to run, so any death that follows is its doing."""

    op: str
    case: str
    shape: Shape
    is_large: bool
    hint: str = ""


class Passed(NamedTuple):
    is_vacuous: bool
    """Whether the outputs were empty, in which case the kernel may not have run."""


@dataclass(frozen=True, eq=False)
class Sweep:
    op: Op
    device: Device
    dtype: DType
    reference: Reference | None
    baseline: Device | None
    given: Case | None
    attrs: Mapping[str, AttrValue]
    """Those that the caller has fixed for generated cases."""
    names: Sequence[Name] | None
    constants: Constants
    searches: bool
    """Whether the caller and the author let it go beyond the basic cases."""
    is_first: bool
    """Whether no earlier sweep runs the very same code. Only then is it searched and probed."""
    skip: frozenset[str]
    repro: Callable[[str | None], str]
    """The line that reproduces a case, from its name."""

    def __call__(self, emit: Emit) -> None:
        with quietly(), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with gathering(self.skip) as evidence, probing(False):
                _Run(self, emit).everything()
            emit(evidence)
        self.device.empty_cache()


class _Run:
    def __init__(self, sweep: Sweep, emit: Emit) -> None:
        self._sweep, self._emit = sweep, emit
        self._cases = Cases(sweep.op, sweep.dtype, sweep.constants, sweep.attrs)
        self._unbuildable: dict[Op, Exception] = {}
        self._found: set[tuple[str, str]] = set()
        self._memory: Memory | None = None
        self._has_run = self._is_unsupported = self._is_searching = False

    def everything(self) -> None:
        sweep = self._sweep
        if sweep.given is not None:
            self._attempt(sweep.given)
        elif self._prepare():
            for name in sweep.names or ():
                self._attempt_named(name)
            if not sweep.names:
                self._search()
        if self._memory is not None and not self._found:
            test = self._memory.test
            try:
                with self._trial(test.case).blaming(test):
                    self._memory.check()
            except Blamed as blamed:
                self._emit(replace(self._finding(test, blamed), repro=sweep.repro(None)))
            except Unchecked as reason:
                self._emit(skip_of(test, f"repeatability of {test.op.name}", reason))

    def _prepare(self) -> bool:
        sweep = self._sweep
        try:
            examples = self._cases.examples
        except Exception as error:
            why = f"the examples raised {type(error).__name__}: {error}".partition("\n")[0]
            self._emit(Skip("every case", why, str(sweep.device), sweep.dtype.name, True))
            return False
        if (rows := sweep.op.declaration.inference.rows) and not examples:
            options = [replace(self._cases, relation=each) for each in relations(rows)]
            # If each way leads the body outside its rows, that is for the cases to report.
            fitting = (
                cases
                for refusals in [(InvalidArgumentError, OutOfRangeError), (InvalidArgumentError,)]
                for cases in options
                if self._takes_sizes(cases, refusals)
            )
            self._cases = next(fitting, options[0])
        return True

    def _takes_sizes(self, cases: Cases, refusals: tuple[type[Exception], ...]) -> bool:
        """Whether a row kernel's own checks let through one way to size its inputs."""
        for case in map(cases.named, _PROBES):
            self._start(case, cases.op)
            try:
                _ = self._test(case).outputs
            except refusals:
                return False
            except Exception:  # It is for the cases to report.
                break
        return True

    def _attempt_named(self, name: Name) -> None:
        if not self._attempt(self._cases.named(name)) and name.may_be_made_positive:
            self._attempt(self._cases.named(name.plus("positive")))

    def _search(self) -> None:
        """A fault ends the search, as the cases that follow would mostly find it again."""
        search = Search(self._cases, self._attempt)
        search.basics()
        searches = self._is_worth_searching()
        self._is_searching = searches
        if searches:
            search.widely()
        self._is_searching = False
        search.at_scale()
        self._is_searching = searches
        if searches:
            search.past_its_sizes()

    def _is_worth_searching(self) -> bool:
        sweep = self._sweep
        if not (sweep.is_first and sweep.searches):
            return False
        if not self._has_run and self._is_unsupported:
            return False
        chosen = select(sweep.op.kernels, sweep.device, sweep.dtype)
        is_listed = chosen is None or chosen.kernel.dtypes is not None or chosen.kernel.rows
        if is_listed or sweep.dtype in _LIKELY_DTYPES or not sweep.op.schema.inputs:
            return True
        why = "the kernel lists no dtypes, so an unlikely one gets only the basic cases"
        self._emit(Skip("other shapes, values and attrs", why, str(sweep.device), sweep.dtype.name))
        return False

    def _attempt(self, case: Case) -> bool:
        """Report on a case, and return whether the op took it."""
        if self._is_searching and self._found:
            return False
        test = self._test(case)
        trial = self._trial(case)
        try:
            finding = self._verdict(test, trial)
        except Unchecked as reason:
            self._is_unsupported |= reason.unsupported
            if self._is_searching and case.is_guess and not reason.unsupported:
                reason = _refusal(test, reason)
            self._emit(skip_of(test, "cases" if reason.unsupported else f"case {case}", reason))
            return False
        self._has_run = True
        for remark in trial.remarks:
            self._emit(remark)
        if finding is None:
            is_empty = not any(output.size for output in test.outputs.tensors)
            is_empty &= not all(x.size for x in case.inputs.tensors) or not case.inputs.tensors
            self._emit(Passed(is_empty and case.name is not None))
            self._remember(test)
        elif self._is_new(finding):
            self._found.add((finding.op, finding.kind))
            self._emit(finding)  # First, in case shrinking it ends the process.
            self._emit(self._shrunk(finding, case))
        return True

    def _is_new(self, finding: Finding) -> bool:
        """Wrong values are no news from a kernel whose results vary."""
        causes = ("race", "nondeterministic") if finding.kind in ("mismatch", "gradient") else ()
        return self._found.isdisjoint((finding.op, kind) for kind in (finding.kind, *causes))

    def _remember(self, test: OpTest) -> None:
        is_wanted = self._memory is None or self._memory.test.case.size < _REMEMBERED
        is_wanted &= "nondeterministic" not in self._sweep.skip
        if is_wanted and test.case.is_routine and 0 < test.case.size < THREADED_SIZE:
            self._memory = Memory(test)

    def _test(self, case: Case) -> OpTest:
        sweep = self._sweep
        return OpTest(
            sweep.op,
            sweep.device,
            case,
            sweep.dtype,
            sweep.reference,
            sweep.baseline,
            sweep.is_first,
        )

    def _trial(self, case: Case) -> Trial:
        return Trial(self._sweep.skip, partial(self._start, case), self._unbuildable)

    def _start(self, case: Case, op: Op) -> None:
        is_large = not case.is_authors and case.size >= THREADED_SIZE
        self._emit(Started(op.name, str(case), case.shape, is_large, _hint(case)))

    def _verdict(self, test: OpTest, trial: Trial) -> Finding | None:
        try:
            trial.run(test)
        except Blamed as blamed:
            return self._finding(test, blamed)
        return None

    def _finding(self, test: OpTest, blamed: Blamed) -> Finding:
        case, flaw = test.case, blamed.flaw
        where = str(test.device), test.dtype.name, case.shape
        message = f"{flaw}{_ANY_DTYPE * test.is_speculative}{_hint(case)}"
        if flaw.kind == "race" and "static" in str(flaw):
            message += f"\nIf it keeps state between calls, it is not a pure function. {UNDER_JIT}"
        repro = self._sweep.repro(str(case))
        return Finding(flaw.kind, blamed.op.name, *where, message, repro, flaw.slot, flaw.element)

    def _shrunk(self, found: Finding, case: Case) -> Finding:
        """The same fault with as few elements as will show it."""
        name = case.name
        if name is None or len(name.shapes) != 1 or self._sweep.names or "broadcast" in name.words:
            return found

        def at(size: int) -> Finding | None:
            smaller = self._cases.named(replace(name, shapes=((size,),)))
            try:
                other = self._verdict(self._test(smaller), self._trial(smaller))
            except Unchecked:
                return None
            return other if other and (other.op, other.kind) == (found.op, found.kind) else None

        for size in range(1, min(case.size, _SCANNED + 1)):
            if smaller := at(size):
                return smaller
        passing, failing = _SCANNED, case.size
        while failing - passing > 1:
            middle = (passing + failing) // 2
            smaller = at(middle)
            found, passing, failing = (
                (smaller, passing, middle) if smaller else (found, middle, failing)
            )
        return found


def _refusal(test: OpTest, reason: Unchecked) -> Unchecked:
    """Most guesses are invalid, and share a line. One that the reference takes may be valid."""
    if test.is_known_valid and test.case.name and test.case.name.settings:
        return Unchecked(f"the reference takes it, but it was {reason}")
    return Unchecked("the op or its reference does not take such a call")


def _hint(case: Case) -> str:
    if case.is_varied_example:
        return _VARIED
    name = case.name
    return _GUESSED if name and (name.attrs or name.indices or len(name.shapes) > 1) else ""
