"""Forward-mode derivatives of a pure call, in any framework.

A grad op is linear in the outputs' gradients: it multiplies them by the transposed Jacobian. So its
own gradient with respect to them multiplies by the Jacobian, and forward mode needs no more rules.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from opsdk.call.op import Op
from opsdk.declare.gradient import Origin
from opsdk.declare.slots import Grad
from opsdk.dtypes import HostArray
from opsdk.errors import UnimplementedError, about
from opsdk.frameworks.backward import Apply, FrameworkTensor, backward_of, no_grad_op, summed_axes
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat


class Library(NamedTuple):
    """What forward mode needs of a framework's own functions."""

    zeros_like: Callable[[FrameworkTensor], FrameworkTensor]
    expand_like: Callable[[FrameworkTensor, FrameworkTensor], FrameworkTensor]
    """Broadcasts the first to the shape of the second, and converts it to that one's dtype."""
    scalar: Callable[[HostArray], FrameworkTensor]
    """Makes a tensor of a 0-d array."""


def check_forward_mode(op: Op, moving: Collection[int]) -> None:
    """Refuse an op through which the tangents of these inputs cannot pass, and say what to add."""
    gradient, grad_op = op.declaration.gradient, op.grad_op
    if gradient is None or grad_op is None:
        raise no_grad_op(op.name)
    schema, second = grad_op.schema, grad_op.declaration.gradient
    seeds = [at for at, origin in enumerate(gradient.reads) if origin.side == "output_grad"]
    results = [at for at, index in enumerate(gradient.wrt) if index in moving]
    if second is not None:
        seeds = [at for at in seeds if at not in second.wrt]
        results = [at for at in results if Origin("output_grad", at) not in second.reads]
    inputs = [Grad(schema.outputs[at]) for at in results]
    outputs = [Grad(schema.inputs[at]) for at in seeds]
    if grad_op.grad_op is None:
        cure = (
            f"give {grad_op.name} a grad op with SetGradOp, from {inputs} to {outputs}, or "
            "use DeriveGrad if a kernel is elementwise or rowwise"
        )
    elif inputs or outputs:
        sides = {"inputs": inputs, "outputs": outputs}
        lacks = " and ".join(f"{slots} to the {side}" for side, slots in sides.items() if slots)
        cure = f"add {lacks} of {grad_op.grad_op.name}"
    else:
        return
    reason = "a grad op gives reverse-mode derivatives, and forward mode needs its gradient too"
    raise about(op.name, UnimplementedError(f"{reason}; {cure}"))


def push_forward(
    library: Library,
    apply: Apply,
    call: PureCall,
    inputs: Sequence[FrameworkTensor],
    outputs: Flat[FrameworkTensor],
    tangents: Sequence[FrameworkTensor | None],
) -> list[FrameworkTensor | None]:
    """From a tangent or None for each input tensor, return one or None for each output tensor."""
    op, gradient = call.op, call.op.declaration.gradient
    moving = {index for index, it in zip(call.owners(), tangents, strict=True) if it is not None}
    if gradient is not None and moving.isdisjoint(gradient.wrt):
        return [None] * len(outputs.tensors)
    check_forward_mode(op, moving)

    backward = backward_of(call, outputs.slots)
    seeds = list(map(library.zeros_like, outputs.tensors))
    saved = [(*inputs, *outputs.tensors)[at] for at in backward.saved]
    grad_op, grad_inputs, attrs = backward.grad_call(call, saved, seeds)
    grad_call, given = PureCall.split(grad_op, grad_inputs, attrs)
    given = [library.scalar(it) if isinstance(it, np.ndarray) else it for it in given]
    grads = apply(grad_call, given)

    positions = backward.by_input(call, Flat.numbering(grads.slots))
    tangent_at = dict(zip(positions, tangents, strict=True))
    cotangents = [
        library.zeros_like(grad)
        if tangent_at.get(at) is None
        else library.expand_like(tangent_at[at], grad)
        for at, grad in enumerate(grads.tensors)
    ]
    second = backward_of(grad_call, grads.slots)
    saved = [(*given, *grads.tensors)[at] for at in second.saved]
    found = second(apply, grad_call, saved, cotangents)
    by_seed = dict(zip(map(id, given), found, strict=True))
    return [_fitted(library, grad_op, by_seed.get(id(seed)), seed) for seed in seeds]


def _fitted(
    library: Library, grad_op: Op, grad: FrameworkTensor | None, seed: FrameworkTensor
) -> FrameworkTensor | None:
    if grad is None:
        return None
    if axes := summed_axes(grad_op.name, tuple(seed.shape), tuple(grad.shape)):
        grad = grad.sum(axes)
    return library.expand_like(grad.reshape(seed.shape), seed)
