"""Plans for a Paddle kernel, which allocates its own outputs: by opsdk's rules, or by Paddle's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from opsdk.call.plan import LoadedKernel, Plan
from opsdk.call.signature import Signature
from opsdk.call.targets import check_writable, deliver
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import ProgramKernel, Registration, Request
from opsdk.declare.schema import Schema
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.backend import Program
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import Number
from opsdk.runtime.shapes import Spec

_UNKNOWN = Spec(np.dtype(np.float32), (-1,))


@dataclass(frozen=True, eq=False)
class PaddleKernel(ProgramKernel):
    compiled: Program
    sources: object = field(repr=False)
    """Their contents when it was loaded."""

    formats: ClassVar[tuple[str, ...]] = ("c",)

    def __str__(self) -> str:
        return "the Paddle kernel"

    def fingerprint(self) -> object:
        return "paddle", self.sources

    @property
    def fills_outputs(self) -> bool:
        return False

    def check(self, schema: Schema) -> None:
        """The schema came from the same source, so there is nothing to check."""

    def program(self, request: Request) -> Program:
        return self.compiled


@dataclass(frozen=True, eq=False)
class PaddleCudaKernel(PaddleKernel):
    """One whose sources have a `.cu` file."""

    on_gpu: Callable[[], Program] = field(repr=False)
    """It builds the CUDA if need be."""

    formats = ("cu", "c")

    def program(self, request: Request) -> Program:
        return self.on_gpu() if request.format == "cu" else self.compiled


class StrictPlan(Plan):
    """The kernel is handed no memory for its outputs, and what it returns must be as inferred."""

    def __init__(
        self, declaration: Declaration, kernels: Sequence[Registration], signature: Signature
    ) -> None:
        super().__init__(declaration, kernels, signature)
        specs = [
            Spec(spec.dtype, (-1,)) if self.schema.inplace[index] is None else spec
            for spec, index in zip(self.outputs.tensors, self.outputs.owners(), strict=True)
        ]
        self.allocations = Flat(self.outputs.slots, specs)

    def prepare(self, chosen: Registration) -> LoadedKernel:
        """Even an op that works wholly in place runs on empty tensors, and is waited for."""
        return replace(super().prepare(chosen), has_unsized=True, is_skipped=False)


class LoosePlan(StrictPlan):
    """Whatever the kernel returns stands, and it may write to any input without saying so."""

    checks_allocations = False

    def infer(self, declaration: Declaration, signature: Signature, lead: int | None) -> Flat[Spec]:
        inputs = self.inputs.nested()
        return Flat.of(
            inputs[source] if source is not None else [_UNKNOWN] if slot.vec else _UNKNOWN
            for slot, source in zip(self.schema.outputs, self.schema.inplace, strict=True)
        )

    def check_targets(self, wanted: Flat[Array], operands: Flat[Array | Number]) -> None:
        """Only the result can tell whether `out` fits."""
        check_writable(self.schema, wanted, operands)

    def takes(self, array: Array) -> bool:
        return arrays.is_contiguous(array) and arrays.is_writable(array)

    def run(
        self, inputs: Sequence[Array], attrs: Sequence[AttrValue], wanted: Flat[Array] | None = None
    ) -> Flat[Array]:
        """The kernel gets a copy of an input that it cannot take. Changes reach a writable one."""
        staged = [each if self.takes(each) else arrays.clone(each) for each in inputs]
        outputs = super().run(staged, attrs)
        # They are all compared first, because one array may have been passed twice.
        changed = [
            (given, copy)
            for given, copy in zip(inputs, staged, strict=True)
            if given is not copy and arrays.is_writable(given) and _bytes(given) != _bytes(copy)
        ]
        for given, copy in changed:
            arrays.copy_into(given, copy)
        return outputs if wanted is None else deliver(self.schema, outputs, wanted)


def _bytes(array: Array) -> bytes:
    return arrays.native_copy(np.asarray(array)).tobytes()
