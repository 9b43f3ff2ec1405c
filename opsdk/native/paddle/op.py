"""Ops from Paddle sources, and their plans: by Paddle's looser rules, or by opsdk's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np

from opsdk.call.op import Op
from opsdk.call.plan import LoadedKernel, Plan
from opsdk.call.signature import Signature
from opsdk.call.targets import check_writable, deliver
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import ProgramKernel, Registration, Request, select
from opsdk.declare.schema import Schema
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.backend import Program
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import Number
from opsdk.runtime.shapes import Spec

Reduction: TypeAlias = tuple[Callable[..., Op], tuple[object, ...]]

_UNKNOWN = Spec(np.dtype(np.float32), (-1,))


@dataclass(frozen=True, eq=False)
class PaddleKernel(ProgramKernel):
    compiled: Program

    formats = ("c",)

    def __str__(self) -> str:
        return "the Paddle kernel"

    def check(self, schema: Schema) -> None:
        """The schema came from the same source, so there is nothing to check."""

    def program(self, request: Request) -> Program:
        return self.compiled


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


class _LoadedOp(Op):
    """An operator from a Paddle source. `op(*inputs, *attrs)` returns one output, or a tuple."""

    _plan_type: ClassVar[type[Plan]] = StrictPlan

    def __init__(self, declaration: Declaration, grad_op: Op | None, reduction: Reduction) -> None:
        super().__init__(declaration, grad_op)
        self._reduction = reduction

    def __reduce__(self) -> Reduction:
        return self._reduction

    def make_plan(self, signature: Signature) -> Plan:
        """A kernel that a plugin has added to the op keeps the ordinary rules."""
        plan = self._plan_type(self.declaration, self.kernels, signature)
        chosen = select(self.kernels, plan.device, plan.dtype)
        is_paddles = chosen is not None and isinstance(chosen.kernel, PaddleKernel)
        return plan if is_paddles else super().make_plan(signature)


class PaddleOp(_LoadedOp):
    _plan_type = LoosePlan

    @cached_property
    def _strict(self) -> Op:
        return _LoadedOp(self.declaration, self.grad_op and strict(self.grad_op), (strict, (self,)))


def strict(op: Op) -> Op:
    """Return the same op under opsdk's ordinary rules, or the op itself if it follows them already.

    A result that contradicts the source's shape or dtype function is then an `InferenceError`.
    Pickles name this function, so it keeps its name and its module.
    """
    return op._strict if isinstance(op, PaddleOp) else op
