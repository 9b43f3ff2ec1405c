"""All the cases of one op for one device and dtype. This is what runs in the child process."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from opsdk.call.op import DerivedOp, Op
from opsdk.debug.tolerance import is_inexact
from opsdk.declare.attrs import AttrValue
from opsdk.declare.gradient import unread_outputs
from opsdk.declare.slots import Grad
from opsdk.dtypes import DType
from opsdk.errors import CompileError, InvalidArgumentError, OutOfRangeError
from opsdk.runtime.device import Device
from opsdk.runtime.hooks import quietly
from opsdk.runtime.shapes import Shape
from opsdk.testing.isolation import Emit
from opsdk.testing.op import cases, gradients
from opsdk.testing.op.cases import Case
from opsdk.testing.op.checks import CHECKS, PREREQUISITES
from opsdk.testing.op.optest import Flaw, OpTest, Unchecked
from opsdk.testing.op.reference import Reference
from opsdk.testing.op.report import Finding, Skip
from opsdk.testing.op.rows import Relation, relations

_SCANNED = 40  # Sizes up to this are tried one by one, since failing need not grow with size.
_DERIVED_ORDERS = 2
_PROBES = "2x5 positive", "2x12 positive"
_ANY_DTYPE = "\nThe kernel lists no dtypes, so it takes this one; see opsdk.dispatch_types."
_TITLES = {"nondeterministic": "repeatability", "mismatch": "values", "alias": "aliasing"}


class Started(NamedTuple):
    """An op is about to run, so any death that follows is its doing."""

    op: str
    case: str
    shape: Shape
    is_large: bool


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
    names: Sequence[str] | None
    skip: frozenset[str]
    repro: Callable[[str], str]
    """The line that reproduces a case, from its name."""
    _unbuildable: dict[Op, Exception] = field(default_factory=dict)
    _relation: dict[str, Callable[[int], int]] = field(default_factory=dict)

    def __call__(self, emit: Emit) -> None:
        with quietly(), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            seen: set[tuple[str, str]] = set()
            for case in self._cases(emit):
                events = self._with_positive_values_if_refused(case, emit)
                for event in events:
                    if not isinstance(event, _Found):
                        emit(event)
                    elif event.key not in seen:
                        seen.add(event.key)
                        emit(event.finding)  # First, in case shrinking it ends the process.
                        emit(self._shrunk(event, emit).finding)

    def _cases(self, emit: Emit) -> Iterator[Case]:
        if self.given is not None:
            yield self.given
        elif self.op.declaration.examples is None:
            self._relation.update(self._accepted_relation(emit))
            names = self.names or cases.generated_names(self.op, self.dtype)
            yield from map(self._generated, names)
        else:
            try:
                examples = cases.example_cases(self.op, self.dtype)
            except Exception as error:
                why = f"the examples raised {type(error).__name__}: {error}"
                emit(self._skip("every case", Unchecked(why, unsupported=True)))
                return
            chosen = [case for case in examples if not self.names or case.name in self.names]
            if self.names and len(chosen) < len(set(self.names)):
                raise InvalidArgumentError(
                    f"{self.op.name}: its cases are 'example 1' to 'example {len(examples)}', "
                    f"received {list(self.names)}"
                )
            yield from chosen

    def _generated(self, name: str) -> Case:
        return cases.generated_case(self.op, name, self.dtype, self.attrs, self._relation)

    def _accepted_relation(self, emit: Emit) -> Relation:
        """The first way to size a row kernel's inputs that its own checks let through."""
        if (rows := self.op.declaration.inference.rows) is None:
            return {}

        def accepts(relation: Relation, name: str) -> bool:
            case = cases.generated_case(self.op, name, self.dtype, self.attrs, relation)
            self._start(case, emit, self.op)
            try:
                _ = OpTest(self.op, self.device, case, self.dtype, None).outputs
            except Exception as error:  # Any other error is for the cases to report.
                return not isinstance(error, InvalidArgumentError | OutOfRangeError)
            return True

        accepted = (it for it in relations(rows) if all(accepts(it, name) for name in _PROBES))
        return next(accepted, next(relations(rows)))

    def _skip(self, what: str, reason: Unchecked) -> Skip:
        return Skip(what, str(reason), str(self.device), self.dtype.name, reason.unsupported)

    def _with_positive_values_if_refused(self, case: Case, emit: Emit) -> list[object]:
        """So that an op that turns down negative numbers is still tried at every size."""
        events = self._try(case, emit)
        ran = any(not isinstance(event, Skip) for event in events)
        if ran or case.flavours is None or case.is_unusual or "positive" in case.flavours:
            return events
        retried = self._try(self._generated(f"{case.name} positive"), emit)
        return retried if any(not isinstance(event, Skip) for event in retried) else events

    def _try(self, case: Case, emit: Emit) -> list[object]:
        """Try a case, and return its skips followed by `Passed` or what was found, if it ran."""
        skips: list[Skip] = []
        test = OpTest(self.op, self.device, case, self.dtype, self.reference, self.baseline)
        try:
            self._put_through(test, partial(self._start, case, emit), skips)
        except Unchecked as reason:
            return [self._skip("cases" if reason.unsupported else f"case {case.name}", reason)]
        except _Blamed as blamed:
            op, flaw = blamed.args
            where = str(self.device), self.dtype.name, case.shape
            hint = _ANY_DTYPE if test.is_speculative else ""
            details = f"{flaw}{hint}", self.repro(case.name), flaw.slot, flaw.element
            return [*skips, _Found(Finding(flaw.kind, op.name, *where, *details), case)]
        is_empty = not any(output.size for output in test.outputs.tensors)
        return [*skips, Passed(is_empty and not case.size and self.given is None)]

    def _start(self, case: Case, emit: Emit, op: Op) -> None:
        is_large = case.flavours is not None and case.size >= cases.THREADED_SIZE
        emit(Started(op.name, case.name, case.shape, is_large))

    def _put_through(self, test: OpTest, start: Callable[[Op], None], skips: list[Skip]) -> None:
        """Check an op, and then its grad op in the same way, and so on."""
        start(test.op)
        with self._blaming(test):
            if test.op in self._unbuildable:
                raise self._unbuildable[test.op]
            for prerequisite in PREREQUISITES:
                prerequisite(test)
        for kind, check in CHECKS.items():
            if kind not in self.skip:
                with (
                    self._noting(skips, f"{_TITLES.get(kind, kind)} of {test.op.name}"),
                    self._blaming(test),
                ):
                    check(test)

        gradient = test.op.declaration.gradient
        if gradient is None or self.dtype.kind in "biu" or _order(test.op) == _DERIVED_ORDERS:
            return
        for index, why in unread_outputs(test.op.schema, gradient).items():
            if any(map(is_inexact, test.outputs.slot(index))):
                name = test.op.schema.outputs[index].name
                skips.append(Skip(f"gradient through '{name}' in {test.op.name}", why))
        with self._noting(skips, f"gradient of {test.op.name}"):
            weights = gradients.output_gradients(test, gradient)
            backward = gradients.backward_test(test, gradient, weights)
            deeper: _Blamed | None = None
            try:
                self._put_through(backward, start, skips)
            except _Blamed as blamed:
                # If the first order is wrong, a second that is right would look wrong too.
                if blamed.args[1].kind != "gradient":
                    raise
                deeper = blamed
            if "gradient" not in self.skip:
                start(test.op)
                with self._blaming(backward):
                    gradients.check_gradient(test, backward, weights)
                for slot in gradients.constants_that_matter(test, weights):
                    why = (
                        f"it changes the result, but {backward.op.name} has no output "
                        f"{Grad(slot)}, so frameworks take it for a constant"
                    )
                    skips.append(Skip(f"gradient of '{slot.name}' in {test.op.name}", why))
            if deeper is not None:
                raise deeper

    @contextmanager
    def _blaming(self, test: OpTest) -> Iterator[None]:
        try:
            yield
        except Unchecked:
            raise
        except Exception as error:
            if isinstance(error, CompileError):
                self._unbuildable[test.op] = error
            verdict = error if isinstance(error, Flaw) else test.verdict(error)
            raise (_Blamed(test.op, verdict) if isinstance(verdict, Flaw) else verdict) from None

    @contextmanager
    def _noting(self, skips: list[Skip], what: str) -> Iterator[None]:
        try:
            yield
        except Unchecked as reason:
            skips.append(self._skip(what, reason))

    def _shrunk(self, found: "_Found", emit: Emit) -> "_Found":
        """The same fault with as few elements as will show it."""
        case, flavours = found.case, found.case.flavours
        if flavours is None or self.names or case.size <= 1 or "broadcast" in flavours:
            return found

        def at(size: int) -> _Found | None:
            last = self._try(self._generated(" ".join([str(size), *flavours])), emit)[-1]
            return last if isinstance(last, _Found) and last.key == found.key else None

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


def _order(op: Op) -> int:
    """How many times it has been derived. Such a chain has no end of its own."""
    return 1 + _order(op.primal) if isinstance(op, DerivedOp) else 0


class _Blamed(Exception):
    """Its arguments are an op and that op's flaw."""


class _Found(NamedTuple):
    finding: Finding
    case: Case

    @property
    def key(self) -> tuple[str, str]:
        return self.finding.op, self.finding.kind
