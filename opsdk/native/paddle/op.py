"""Ops from Paddle sources, which follow Paddle's looser rules for a call."""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, TypeAlias

from opsdk.call.op import Op
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import select
from opsdk.native.paddle.plans import LoosePlan, PaddleKernel, StrictPlan

Reduction: TypeAlias = tuple[Callable[..., Op], tuple[object, ...]]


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
