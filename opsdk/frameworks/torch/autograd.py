"""Giving outputs that have been computed their place in autograd's graph."""

from collections.abc import Sequence
from typing import Any

import torch

from opsdk.call.op import Op
from opsdk.errors import UnimplementedError
from opsdk.frameworks.backward import Backward, backward_of, no_grad_op
from opsdk.frameworks.form import Form, join, split

# A compiler traces the backward pass ahead of time, even if none will follow. So the refusal is an
# operator, which raises only when it runs.
_library = torch.library.Library("opsdk", "FRAGMENT")
_library.define("_no_grad_op(str name, Tensor grad, SymInt[] shape, ScalarType dtype) -> Tensor")


def _refuse(name: str, grad: Any, shape: Sequence[int], dtype: Any) -> Any:
    raise no_grad_op(name)


_library.impl("_no_grad_op", _refuse, "CPU")
torch.library.register_fake(
    "opsdk::_no_grad_op",
    lambda name, grad, shape, dtype: grad.new_empty(shape, dtype=dtype),
    lib=_library,
)


def save(
    ctx: Any, backward: Backward, attrs: Sequence[Any], inputs: Sequence[Any], outputs: Any
) -> None:
    ctx.pending = backward, attrs
    tensors = (*inputs, *outputs)
    ctx.save_for_backward(*[tensors[index] for index in backward.saved])
    if backward.constant:
        ctx.mark_non_differentiable(*[outputs[index] for index in backward.constant])
    if backward.gradient is None:
        ctx.likes = [(each.shape, each.dtype) for each in inputs]


def differentiate(ctx: Any, *grads: Any) -> tuple[Any, ...]:
    """The engine supplies zeros for unused outputs, and sums and casts what this returns."""
    backward, attrs = ctx.pending
    if backward.gradient is not None:
        from opsdk.frameworks.torch.adapter import ADAPTER  # It imports this module.

        return None, *backward(ADAPTER.apply, attrs, ctx.saved_tensors, grads)
    if type(grads[0]) is torch.Tensor:
        raise no_grad_op(backward.op.name)
    grad = torch.stack([each.sum().real.float() for each in grads]).sum()
    return None, *(torch.ops.opsdk._no_grad_op(backward.op.name, grad, *it) for it in ctx.likes)


def refuse_forward_mode(ctx: Any, *tangents: Any) -> Any:
    raise UnimplementedError(
        f"{ctx.pending[0].op.name}: a grad op gives reverse-mode derivatives only; "
        "use backward, grad, vjp or jacrev"
    )


class Opsdk(torch.autograd.Function):  # type: ignore[misc]
    """It has no `setup_context`, which would cost more than all the rest of a call."""

    @staticmethod
    def forward(ctx: Any, done: tuple[Backward, Sequence[Any], list[Any]], *inputs: Any) -> Any:
        backward, attrs, outputs = done
        save(ctx, backward, attrs, inputs, outputs)
        return tuple(outputs)

    backward = staticmethod(differentiate)
    jvp = staticmethod(refuse_forward_mode)


# Function.apply only prepares for torch.func, under which no call comes here.
_attach = super(torch.autograd.Function, Opsdk).apply


def record(
    op: Op, form: Form, attrs: Sequence[Any], tensors: Sequence[Any], outputs: Sequence[Any]
) -> Sequence[Any]:
    output_form, flat = split(outputs)
    backward = backward_of(op, form, output_form)
    attached: Sequence[Any] = _attach((backward, attrs, flat), *tensors)
    return attached if backward.is_flat else join(output_form, attached)


def record_result(op: Op, inputs: list[Any], attrs: list[Any], result: Any) -> Any:
    """For the bridge."""
    form, tensors = split(inputs)
    if type(result) is tuple:
        return tuple(record(op, form, attrs, tensors, result))
    return record(op, form, attrs, tensors, (result,))[0]
