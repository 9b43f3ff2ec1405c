"""One op on one device with one case: running it, and telling a refusal from a fault."""

import linecache
import re
import traceback
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from opsdk.debug.evidence import probing
from opsdk.debug.races import StreamRaceError
from opsdk.debug.rerun import Rerun
from opsdk.declare.kernel import MissingKernelError, Registration, select
from opsdk.dtypes import FLOATING, DType, HostArray
from opsdk.errors import CompileError, InferenceError, OpError, OutOfRangeError, SanitizerError
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.testing.op.cases import Case
from opsdk.testing.op.reference import Reference


class Flaw(Exception):
    """A check's verdict, which becomes a finding."""

    def __init__(
        self, kind: str, message: str, slot: str | None = None, element: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.slot = slot
        self.element = element


class Unchecked(Exception):
    """A check could not be made. The message says why."""

    def __init__(self, why: str, *, unsupported: bool = False, is_general: bool = False) -> None:
        super().__init__(why.partition("\n")[0])
        self.unsupported = unsupported
        self.is_general = is_general or unsupported
        """Whether it would be the same for any case."""


@dataclass(frozen=True, eq=False)
class OpTest(Rerun):
    case: Case
    dtype: DType
    reference: Reference | None
    baseline: Device | None = None
    """The device to compare with, for want of a reference."""
    probes: bool = False
    """Whether its first run is on instrumented code too, which repeats have no need of."""

    @cached_property
    def registration(self) -> Registration | None:
        return select(self.op.kernels, self.device, self.dtype)

    @property
    def is_speculative(self) -> bool:
        """Whether the dtype is only being tried because the kernel does not list its own."""
        is_unlisted = self.registration is not None and self.registration.kernel.dtypes is None
        return is_unlisted and self.dtype not in FLOATING and self.case.name is not None

    @cached_property
    def outputs(self) -> Flat[HostArray]:
        """What the op gives under the sanitizer. Only once it has passed is a plain run safe."""
        with probing(self.probes):
            return self.run(self.case.inputs, sanitized=True)

    @cached_property
    def expected(self) -> Flat[HostArray] | Exception | None:
        """The reference's outputs, or what it raised."""
        if self.reference is None:
            return None
        try:
            return self.reference.expected(self.case.inputs, self.case.attrs)
        except Exception as error:
            return error

    @property
    def is_known_valid(self) -> bool:
        """Whether the author gave the case, or the reference has been asked and took it."""
        return self.case.is_authors or isinstance(vars(self).get("expected"), Flat)

    def forget_expected(self) -> None:
        """Free the reference's outputs, which may be large."""
        vars(self).pop("expected", None)

    def run_directly(self, inputs: Flat[HostArray]) -> Flat[HostArray]:
        """Return the outputs with no more copies than are needed, once the sanitizer has passed."""
        if not self.device.is_host or self.op.schema.has_inplace:
            return self.run(inputs)
        return self.call(inputs).map(partial(np.asarray, order="C"))

    def verdict(self, error: Exception) -> Flaw | Unchecked:
        """What to make of an error from the op."""
        text = str(error)
        if isinstance(error, OpError):
            is_own = error.subject in (None, self.op.name)
            text = error.reason if is_own else f"{error.subject}: {error.reason}"
        if isinstance(error, StreamRaceError):
            return Flaw("nondeterministic", text)
        if isinstance(error, SanitizerError):
            return Flaw(_FINDING_KINDS.get(error.kind, error.kind), text, error.slot, error.element)
        if isinstance(error, OutOfRangeError) and self._has_no_index_to_blame():
            return Flaw("out_of_bounds", text)
        described = f"{type(error).__name__}: {text}"
        if isinstance(error, MissingKernelError):
            return Unchecked(f"{self.op.name} has no kernel there", unsupported=True)
        is_ours = isinstance(error, InferenceError | CompileError)
        if not is_ours and self._is_refusal(error):
            unsupported = isinstance(error, NotImplementedError)
            return Unchecked(f"refused with {described}", unsupported=unsupported)
        # An unexpected dtype may well come out as another, but not in another shape.
        is_misshapen = isinstance(error, InferenceError) and error.aspect == "shape"
        if self.is_speculative and not is_misshapen:
            failure = "does not compile" if isinstance(error, CompileError) else "fails"
            why = f"the kernel lists no dtypes, and {failure} with this one"
            return Unchecked(why, unsupported=True)
        if is_misshapen and self.case.name and len(self.case.name.shapes) > 1:
            return Unchecked(f"refused with {described}")  # It is no silent fault.
        if isinstance(error, InferenceError):
            return Flaw("inference", text)
        is_guessed = self.case.name is not None and self.case.name.example is None
        is_guessed &= len(self.op.schema.inputs) > 1
        return Flaw("crash", f"the kernel raised {described}{_ONE_DTYPE * is_guessed}")

    def _has_no_index_to_blame(self) -> bool:
        """A row kernel checks its subscripts. On a valid call, the body is to blame."""
        is_of_rows = self.registration is not None and self.registration.kernel.rows is not None
        return is_of_rows and not self.case.is_guess and isinstance(self.expected, Flat)

    def _is_refusal(self, error: Exception) -> bool:
        """Whether the op turned its input down, as opposed to tripping over it."""
        if isinstance(error, OpError | ValueError | MemoryError) or _was_raised_on_purpose(error):
            return True
        # Indexing an axis that is not there is fair, if nothing says that this input is valid.
        is_valid = self.case.is_authors or isinstance(self.expected, Flat)
        slips = LookupError | ArithmeticError if self.case.is_guess else IndexError
        return isinstance(error, slips | TypeError) and not is_valid


_ONE_DTYPE = (
    "\nEach generated input has this dtype. If one needs another, as an index does, "
    "give args or SetExamplesFn."
)
_FINDING_KINDS = {"use_after_free": "out_of_bounds"}


def _was_raised_on_purpose(error: Exception) -> bool:
    """Whether it came from a `raise` or an `assert` statement.

    Code with no source, as at a prompt, is trusted unless the error is one that slips give.
    """
    *_, last = traceback.extract_tb(error.__traceback__)
    line = linecache.getline(last.filename, last.lineno or 0).encode()
    if not line:
        return not isinstance(error, LookupError | AttributeError | NameError | ArithmeticError)
    return isinstance(error, AssertionError) or bool(re.match(rb"\s*raise\b", line[last.colno :]))
