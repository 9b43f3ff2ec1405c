"""The tangents of a call's outputs, for PyTorch's forward mode."""

from collections.abc import Sequence

import torch
from torch import Tensor

from opsdk.call.op import Op
from opsdk.errors import UnimplementedError
from opsdk.frameworks.backward import Apply, backward_of
from opsdk.frameworks.forward import Library, push_forward
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.tensors import is_inexact, scalar
from opsdk.runtime.flat import Flat

_MOST_PASSES = 1 << 14


def _expand_like(value: Tensor, like: Tensor) -> Tensor:
    return (value if like.is_complex() else value.real).to(like).expand_as(like)


_TORCH = Library(torch.zeros_like, _expand_like, scalar)


def output_tangents(
    apply: Apply,
    call: PureCall,
    inputs: Sequence[Tensor],
    outputs: Flat[Tensor],
    tangents: Sequence[Tensor | None],
) -> list[Tensor | None]:
    if not _is_last_but_one(call.op):
        return push_forward(_TORCH, apply, call, inputs, outputs, tangents)
    if sum(each.numel() for each in outputs.tensors) > _MOST_PASSES:
        raise UnimplementedError(
            f"{call.op.name}: its grad op has no gradient, so forward mode would take a backward "
            f"pass for each of more than {_MOST_PASSES} elements; give that op a grad op with "
            "SetGradOp, or use reverse mode twice, as in vjp(grad(f), x)"
        )
    return [
        _by_reverse_passes(apply, call, inputs, outputs, tangents, at) if is_inexact(it) else None
        for at, it in enumerate(outputs.tensors)
    ]


def _is_last_but_one(op: Op) -> bool:
    """Whether it is a grad op that has a gradient, but only of the first order.

    `hessian` sends tangents through a grad op, and a second order is all that it should need.
    """
    is_grad_op = all(slot.grad_order for slot in op.schema.outputs)
    return is_grad_op and op.grad_op is not None and op.grad_op.grad_op is None


def _by_reverse_passes(
    apply: Apply,
    call: PureCall,
    inputs: Sequence[Tensor],
    outputs: Flat[Tensor],
    tangents: Sequence[Tensor | None],
    position: int,
) -> Tensor:
    """Return one output's tangent, from a backward pass for each of its elements."""
    backward, output = backward_of(call, outputs.slots), outputs.tensors[position]
    saved = [(*inputs, *outputs.tensors)[at] for at in backward.saved]
    seeds = list(map(torch.zeros_like, outputs.tensors))
    numbers = torch.arange(output.numel(), device=output.device).reshape(output.shape)

    def slope(element: int, unit: complex) -> Tensor:
        seeds[position] = (numbers == element).to(output.dtype) * unit
        pairs = zip(backward(apply, call, saved, seeds), tangents, strict=True)
        terms = [(a.conj() * b).real.sum() for a, b in pairs if a is not None and b is not None]
        return unit * sum(terms, output.new_zeros(()))

    units = (1, 1j) if output.is_complex() else (1,)
    slopes = [sum(slope(at, unit) for unit in units) for at in range(output.numel())]
    return torch.stack(slopes).to(output.dtype).reshape(output.shape) if slopes else seeds[position]
