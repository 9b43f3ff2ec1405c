"""One case, put through every check: the op first, then its grad op, and so on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opsdk.call.op import DerivedOp, Op
from opsdk.debug.tolerance import is_inexact
from opsdk.declare.gradient import Gradient, unread_outputs
from opsdk.declare.slots import Grad
from opsdk.errors import CompileError
from opsdk.testing.op import gradients, purity
from opsdk.testing.op.checks import CHECKS, PREREQUISITES
from opsdk.testing.op.optest import Flaw, OpTest, Unchecked
from opsdk.testing.op.report import Note, Skip
from opsdk.testing.op.values import BEYOND_THE_ROOT

_DERIVED_ORDERS = 2
_TITLES = {
    "nvcc": "the real build",
    "nondeterministic": "repeatability",
    "mismatch": "values",
    "alias": "aliasing",
}
_OF_VALUES = ("mismatch", "gradient")


class Blamed(Exception):
    def __init__(self, op: Op, flaw: Flaw) -> None:
        super().__init__(op, flaw)
        self.op, self.flaw = op, flaw


@dataclass(frozen=True)
class Trial:
    skip: frozenset[str]
    start: Callable[[Op], None]
    """It is told of each op that is about to run."""
    unbuildable: dict[Op, Exception]
    """Trials share it, so that each build fails only once."""
    remarks: list[Skip | Note] = field(default_factory=list)

    def run(self, test: OpTest) -> None:
        """Raise `Blamed` for a fault, or `Unchecked` if the case cannot be run at all."""
        self.start(test.op)
        with self.blaming(test):
            if test.op in self.unbuildable:
                raise self.unbuildable[test.op]
            for prerequisite in PREREQUISITES:
                prerequisite(test)
        for kind, check in CHECKS.items():
            if kind not in self.skip and (test.case.is_routine or kind in _OF_VALUES):
                with self._noting(test, _TITLES.get(kind, kind)), self.blaming(test):
                    check(test)
        if "nondeterministic" not in self.skip:
            self.remarks.extend(_note(test, "impure", text) for text in purity.suspicions(test))
        gradient = test.op.declaration.gradient
        if gradient and test.dtype.kind not in "biu" and _order(test.op) < _DERIVED_ORDERS:
            with self._noting(test, "gradient"):
                self._backward(test, gradient)

    def _backward(self, test: OpTest, gradient: Gradient) -> None:
        for index, why in unread_outputs(test.op.schema, gradient).items():
            if any(map(is_inexact, test.outputs.slot(index))):
                name = test.op.schema.outputs[index].name
                self.remarks.append(Skip(f"gradient through '{name}' in {test.op.name}", why))
        test.forget_expected()
        weights = gradients.output_gradients(test, gradient)
        backward = gradients.backward_test(test, gradient, weights)
        deeper: Blamed | None = None
        try:
            self.run(backward)
        except Blamed as blamed:
            # If the first order is wrong, a second that is right would look wrong too.
            if blamed.flaw.kind != "gradient":
                raise
            deeper = blamed
        if "gradient" not in self.skip:
            self.start(test.op)
            with self._noting(test, "gradient"), self.blaming(backward):
                gradients.check_gradient(test, backward, weights)
            for slot in gradients.constants_that_matter(test, weights):
                why = (
                    f"it changes the result, but {backward.op.name} has no output "
                    f"{Grad(slot)}, so frameworks take it for a constant"
                )
                self.remarks.append(Skip(f"gradient of '{slot.name}' in {test.op.name}", why))
        if deeper is not None:
            raise deeper

    @contextmanager
    def blaming(self, test: OpTest) -> Iterator[None]:
        try:
            yield
        except Unchecked:
            raise
        except Exception as error:
            if isinstance(error, CompileError):
                self.unbuildable[test.op] = error
            verdict = error if isinstance(error, Flaw) else test.verdict(error)
            if isinstance(verdict, Unchecked):
                raise verdict from None
            if not (verdict.kind in _OF_VALUES and test.case.flavours & BEYOND_THE_ROOT):
                raise Blamed(test.op, verdict) from None
            text = f"for inputs whose squares are beyond the dtype's range, {verdict}"
            self.remarks.append(_note(test, "range", f"{text} (case {test.case})"))
        finally:
            if test.case.is_bulky:
                for device in {test.device, test.baseline or test.device}:
                    device.empty_cache()

    @contextmanager
    def _noting(self, test: OpTest, title: str) -> Iterator[None]:
        try:
            yield
        except Unchecked as reason:
            is_general = reason.is_general or test.case.is_authors
            what = f"{title} of {test.op.name}" + f" in case {test.case}" * (not is_general)
            self.remarks.append(skip_of(test, what, reason))


def skip_of(test: OpTest, what: str, reason: Unchecked) -> Skip:
    return Skip(what, str(reason), str(test.device), test.dtype.name, reason.unsupported)


def _note(test: OpTest, kind: str, text: str) -> Note:
    return Note(kind, test.op.name, text, str(test.device), test.dtype.name)


def _order(op: Op) -> int:
    """How many times it has been derived. Such a chain has no end of its own."""
    return 1 + _order(op.primal) if isinstance(op, DerivedOp) else 0
