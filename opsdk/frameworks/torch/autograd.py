"""Giving outputs that have been computed their place in autograd's graph."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx

from opsdk.frameworks.backward import Apply, Backward, backward_of, no_grad_op
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.tangents import output_tangents
from opsdk.frameworks.torch.tensors import beside, is_inexact
from opsdk.runtime.flat import Flat

# A compiler traces the backward pass ahead of time, even if none will follow. So the refusal is an
# operator, which raises only when it runs.
_library = torch.library.Library("opsdk", "FRAGMENT")
_library.define("_no_grad_op(str name, Tensor grad, SymInt[] shape, ScalarType dtype) -> Tensor")


def _refuse(name: str, grad: Tensor, shape: Sequence[int], dtype: torch.dtype) -> NoReturn:
    raise no_grad_op(name)


_library.impl("_no_grad_op", _refuse, "CompositeExplicitAutograd")
torch.library.register_fake(
    "opsdk::_no_grad_op",
    lambda name, grad, shape, dtype: grad.new_empty(shape, dtype=dtype),
    lib=_library,
)


Pending: TypeAlias = tuple[Apply, PureCall, Backward]
"""What a derivative needs besides tensors."""


def _adopt(
    ctx: FunctionCtx, done: tuple[Pending, Sequence[Tensor]], *inputs: Tensor
) -> tuple[Tensor, ...]:
    """The node's forward pass. A `setup_context` would cost more than all the rest of a call."""
    ctx.pending, outputs = done
    _, call, backward = ctx.pending
    ctx.saved_for_forward = tensors = (*inputs, *outputs)  # PyTorch drops these after the call.
    ctx.save_for_backward(*map(tensors.__getitem__, backward.saved))
    if backward.constant:
        if any(ctx.needs_input_grad):
            backward.warn_of_constants(outputs, is_inexact)
        ctx.mark_non_differentiable(*[outputs[position] for position in backward.constant])
    if backward.gradient is None or call.op.schema.promotes:
        ctx.likes = [(each.shape, each.dtype) for each in inputs]
    return tuple(outputs)


def _pull_back(ctx: FunctionCtx, *grads: Tensor) -> tuple[Tensor | None, ...]:
    """The engine supplies zeros for unused outputs, and sums and casts what this returns."""
    apply, call, backward = ctx.pending
    if len(grads) > 1 and len(set(map(type, grads))) > 1:  # Its zeros are never DTensors.
        grads = tuple(beside(grad, grads) for grad in grads)
    if backward.gradient is not None or type(grads[0]) is Tensor:
        found = backward(apply, call, ctx.saved_tensors, grads)
        if call.op.schema.promotes:  # The engine does not cast from complex to real.
            pairs = zip(found, ctx.likes, strict=True)
            found = [it if it is None or dtype.is_complex else it.real for it, (_, dtype) in pairs]
        return None, *found
    grad = torch.stack([each.sum().real.float() for each in grads]).sum()
    return None, *(torch.ops.opsdk._no_grad_op(call.op.name, grad, *it) for it in ctx.likes)


def _push_forward(ctx: FunctionCtx, _: None, *given: Tensor) -> tuple[Tensor | None, ...]:
    """PyTorch turns forward mode off here, which would hide this from an outer `jvp`."""
    apply, call, backward = ctx.pending
    count = len(given)
    with forward_ad._set_fwd_grad_enabled(True):
        duals = [forward_ad.unpack_dual(each, level=0) for each in ctx.saved_tensors]
        inputs, outputs = [it.primal for it in duals[:count]], [it.primal for it in duals[count:]]
        varying = [
            at for at, it in enumerate(outputs) if is_inexact(it) and at not in backward.constant
        ]
        backward.warn_of_constants(outputs, is_inexact)
        if not varying:
            return (None,) * len(outputs)
        tangents = [it.tangent for it in duals[:count]]  # `given` has zeros for those with none.
        found = output_tangents(apply, call, inputs, Flat(backward.outputs, outputs), tangents)
    return tuple(
        None if at not in varying else torch.zeros_like(outputs[at]) if it is None else it
        for at, it in enumerate(found)
    )


@lru_cache(maxsize=512)
def _attacher(name: str) -> Callable[..., tuple[Tensor, ...]]:
    """The profiler, anomaly mode and `grad_fn` call a node by the name of its class."""
    methods = {"forward": _adopt, "backward": _pull_back, "jvp": _push_forward}
    node: Any = type(
        name, (torch.autograd.Function,), {key: staticmethod(it) for key, it in methods.items()}
    )
    # Function.apply would go through every level of torch.func. Each level comes here by itself.
    return super(torch.autograd.Function, node).apply  # type: ignore[no-any-return]


def record(
    apply: Apply, call: PureCall, tensors: Sequence[Tensor], outputs: Flat[Tensor]
) -> Flat[Tensor]:
    pending = apply, call, backward_of(call, outputs.slots)
    return Flat(outputs.slots, _attacher(call.op.name)((pending, outputs.tensors), *tensors))
