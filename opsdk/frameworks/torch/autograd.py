"""Giving outputs that have been computed their place in autograd's graph."""

from collections.abc import Sequence
from typing import NoReturn, TypeAlias

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from opsdk.errors import UnimplementedError
from opsdk.frameworks.backward import Apply, Backward, backward_of, no_grad_op
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat

# A compiler traces the backward pass ahead of time, even if none will follow. So the refusal is an
# operator, which raises only when it runs.
_library = torch.library.Library("opsdk", "FRAGMENT")
_library.define("_no_grad_op(str name, Tensor grad, SymInt[] shape, ScalarType dtype) -> Tensor")


def _refuse(name: str, grad: Tensor, shape: Sequence[int], dtype: torch.dtype) -> NoReturn:
    raise no_grad_op(name)


_library.impl("_no_grad_op", _refuse, "CPU")
torch.library.register_fake(
    "opsdk::_no_grad_op",
    lambda name, grad, shape, dtype: grad.new_empty(shape, dtype=dtype),
    lib=_library,
)


Pending: TypeAlias = tuple[Apply, PureCall, Backward]
"""What a backward pass needs besides tensors."""


def save(
    ctx: FunctionCtx, pending: Pending, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    ctx.pending, backward = pending, pending[2]
    tensors = (*inputs, *outputs)
    ctx.save_for_backward(*map(tensors.__getitem__, backward.saved))
    if backward.constant:
        backward.warn_of_constants(outputs, lambda it: it.is_floating_point() or it.is_complex())
        ctx.mark_non_differentiable(*[outputs[position] for position in backward.constant])
    if backward.gradient is None or pending[1].op.schema.promotes:
        ctx.likes = [(each.shape, each.dtype) for each in inputs]


def differentiate(ctx: FunctionCtx, *grads: Tensor) -> tuple[Tensor | None, ...]:
    """The engine supplies zeros for unused outputs, and sums and casts what this returns."""
    apply, call, backward = ctx.pending
    if backward.gradient is not None or type(grads[0]) is Tensor:
        found = backward(apply, call, ctx.saved_tensors, grads)
        if call.op.schema.promotes:  # The engine does not cast from complex to real.
            pairs = zip(found, ctx.likes, strict=True)
            found = [it if it is None or dtype.is_complex else it.real for it, (_, dtype) in pairs]
        return None, *found
    grad = torch.stack([each.sum().real.float() for each in grads]).sum()
    return None, *(torch.ops.opsdk._no_grad_op(call.op.name, grad, *it) for it in ctx.likes)


def refuse_forward_mode(ctx: FunctionCtx, *tangents: Tensor) -> NoReturn:
    raise UnimplementedError(
        f"{ctx.pending[1].op.name}: a grad op gives reverse-mode derivatives only; "
        "use backward, grad, vjp or jacrev"
    )


class Opsdk(torch.autograd.Function):  # type: ignore[misc]
    """It has no `setup_context`, which would cost more than all the rest of a call."""

    @staticmethod
    def forward(
        ctx: FunctionCtx, done: tuple[Pending, Sequence[Tensor]], *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        pending, outputs = done
        save(ctx, pending, inputs, outputs)
        return tuple(outputs)

    backward = staticmethod(differentiate)
    jvp = staticmethod(refuse_forward_mode)


# Function.apply only prepares for torch.func, under which no call comes here.
_attach = super(torch.autograd.Function, Opsdk).apply


def record(
    apply: Apply, call: PureCall, tensors: Sequence[Tensor], outputs: Flat[Tensor]
) -> Flat[Tensor]:
    pending = apply, call, backward_of(call, outputs.slots)
    return Flat(outputs.slots, _attach((pending, outputs.tensors), *tensors))
