"""One op on one device with one case: running it, and telling a refusal from a fault."""

import dis
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from opsdk.call.op import Op
from opsdk.call.plan import MissingKernelError
from opsdk.call.views import as_outputs
from opsdk.debug.sanitizer import sanitize
from opsdk.debug.snapshot import host_copies, named
from opsdk.debug.tolerance import Array, Difference, Tolerance, is_inexact
from opsdk.declare.kernel import Registration, select
from opsdk.dtypes import FLOATING, DType
from opsdk.errors import CompileError, InferenceError, OpError, SanitizerError
from opsdk.runtime.call import map_slot
from opsdk.runtime.device import Device
from opsdk.runtime.tensor import upload
from opsdk.runtime.watch import quietly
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

    def __init__(self, why: str, *, unsupported: bool = False) -> None:
        super().__init__(why.partition("\n")[0])
        self.unsupported = unsupported


@dataclass(frozen=True, eq=False)
class Trial:
    op: Op
    device: Device
    dtype: DType
    case: Case
    reference: Reference | None
    baseline: Device | None = None
    """The device to compare with, for want of a reference."""

    @cached_property
    def registration(self) -> Registration | None:
        return select(self.op.kernels, self.device, self.dtype)

    @property
    def is_speculative(self) -> bool:
        """Whether the dtype is only being tried because the kernel does not list its own."""
        is_unlisted = self.registration is not None and self.registration.kernel.dtypes is None
        return is_unlisted and self.dtype not in FLOATING and self.case.name != "args"

    @cached_property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.case.inputs)

    @cached_property
    def outputs(self) -> list[Any]:
        """What the op gives under the sanitizer. Only once it has passed is a plain run safe."""
        return self.run(self.case.inputs, sanitized=True)

    @cached_property
    def expected(self) -> list[Any] | Exception | None:
        """The reference's outputs, or what it raised."""
        try:
            return self.reference(self.case.inputs, self.case.attrs) if self.reference else None
        except Exception as error:
            return error

    def by_name(self, outputs: Sequence[Any]) -> dict[str, Array]:
        return dict(named(self.op.schema.outputs, outputs))

    def place(self, array: Array) -> Any:
        """A copy on the device."""
        return array.copy() if self.device.is_host else upload(array, self.device, array.dtype)

    def placed(
        self, inputs: Sequence[Any], place: Callable[[Array], Any] | None = None
    ) -> list[Any]:
        return [
            value if slot.lod else map_slot(place or self.place, value)
            for slot, value in zip(self.op.schema.inputs, inputs, strict=True)
        ]

    def call(self, arguments: Sequence[Any], **keywords: Any) -> list[Any]:
        """The op's own outputs, a slot each, once they are ready."""
        result = self.op(*arguments, *self.case.attrs, **keywords)
        self.device.current_stream().synchronize()
        return as_outputs(self.op, result)

    def run(
        self,
        inputs: Sequence[Any],
        place: Callable[[Array], Any] | None = None,
        *,
        sanitized: bool = False,
    ) -> list[Any]:
        """Host copies of the outputs."""
        if not sanitized:
            return host_copies(self.call(self.placed(inputs, place)))
        with quietly(False), sanitize():
            return self.run(inputs, place)

    def difference(
        self, actual: Sequence[Any], expected: Sequence[Any], source: str
    ) -> Difference | None:
        """Compare the outputs of two runs of this case. `source` is such as "cpu gives"."""
        ours, theirs = self.by_name(actual), self.by_name(expected)
        if ours.keys() != theirs.keys():
            slot = min(ours.keys() ^ theirs.keys())
            return Difference(f"the outputs are {list(ours)}, but {source} {list(theirs)}", slot)
        for slot, array in ours.items():
            other = theirs[slot]
            if array.shape != other.shape:
                return Difference(
                    f"'{slot}' has shape {array.shape}, but {source} {other.shape}", slot
                )
            wrong = self.tolerance.exceeded(array, other)
            if wrong.any() and is_inexact(array):
                slack = self.tolerance.sensitivity(partial(self._output_for, slot), array)
                wrong = self.tolerance.exceeded(array, other, slack)
            if wrong.any():
                return Difference.first(slot, wrong, array, other, source)
        return None

    def _output_for(self, slot: str, inputs: Sequence[Any]) -> Array | None:
        try:
            return self.by_name(self.run(inputs, sanitized=True))[slot]
        except Exception:  # It need not take values that have been nudged.
            return None

    def verdict(self, error: Exception) -> Flaw | Unchecked:
        """What to make of an error from the op."""
        text = str(error).removeprefix(f"{self.op.name}: ").split("\nThe work was queued")[0]
        if isinstance(error, SanitizerError):
            return Flaw(_FINDING_KINDS.get(error.kind, error.kind), text, error.slot, error.element)
        described = f"{type(error).__name__}: {text}"
        if isinstance(error, MissingKernelError):
            return Unchecked(f"{self.op.name} has no kernel there", unsupported=True)
        is_ours = isinstance(error, InferenceError | CompileError)
        if not is_ours and self._is_refusal(error):
            unsupported = isinstance(error, NotImplementedError)
            return Unchecked(f"refused with {described}", unsupported=unsupported)
        # An unexpected dtype may well come out as another, but not in another shape.
        if self.is_speculative and "SetInferShapeFn" not in text:
            failure = "does not compile" if isinstance(error, CompileError) else "fails"
            why = f"the kernel lists no dtypes, and {failure} with this one"
            return Unchecked(why, unsupported=True)
        if isinstance(error, InferenceError):
            return Flaw("inference", text)
        is_guessed = self.case.flavours is not None and len(self.op.schema.inputs) > 1
        return Flaw("crash", f"the kernel raised {described}{_ONE_DTYPE * is_guessed}")

    def _is_refusal(self, error: Exception) -> bool:
        """Whether the op turned its input down, as opposed to tripping over it."""
        if isinstance(error, OpError | ValueError | MemoryError) or _was_raised_on_purpose(error):
            return True
        # Indexing an axis that is not there is fair, if nothing says that this input is valid.
        is_valid = self.case.flavours is None or isinstance(self.expected, list)
        return isinstance(error, IndexError | TypeError) and not is_valid


_ONE_DTYPE = (
    "\nEach generated input has this dtype. If one needs another, as an index does, "
    "give args or SetExamplesFn."
)
# The two kinds that only the sanitizer has.
_FINDING_KINDS = {"use_after_free": "out_of_bounds", "race": "nondeterministic"}


def _was_raised_on_purpose(error: Exception) -> bool:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
