"""Giving outputs that have been computed their place in Paddle's dynamic graph.

Their node is one of Paddle's own, from the host library, or else a PyLayer. Either is made by

    attach(differentiate, state, inputs, outputs, saved, constant)

where the last two are a `Backward`'s lists of positions. In a backward pass the node calls

    differentiate(state, saved tensors, the outputs' gradients or None, likes)

with a `Like` for each input that needs a gradient, None for any other, and one for each output.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import paddle
from paddle import Tensor
from paddle.base import core

from opsdk.errors import CompileError, OpWarning
from opsdk.frameworks.backward import Apply, Backward, backward_of, summed_axes
from opsdk.frameworks.paddle import host, pylayer
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat

Like: TypeAlias = tuple[list[int], int]
"""A tensor's shape, and the number of its dtype."""

_DTYPES = {int(dtype): dtype for dtype in core.DataType.__members__.values()}


def record(
    apply: Apply, call: PureCall, tensors: list[Tensor], outputs: Flat[Tensor]
) -> Flat[Tensor]:
    backward = backward_of(call, outputs.slots)
    if backward.constant:
        backward.warn_of_constants(outputs.tensors, pylayer.is_inexact)
    state = apply, call, backward
    _attacher()(state, tensors, outputs.tensors, backward.saved, backward.constant)
    return outputs


@cache
def _attacher() -> Callable[..., object]:
    library = host.attempt()
    if isinstance(library, host.Host):
        run = partial(core.eager._run_custom_op, "opsdk", None, None, False)
        return partial(library.attach, run, _differentiate_in_engine)
    if isinstance(library, CompileError):
        message = f"Paddle's gradients go through PyLayers, as opsdk's operator failed: {library}"
        warnings.warn(message, OpWarning, stacklevel=4)
    return partial(pylayer.attach, _differentiate)


def _differentiate_in_engine(*args: Any) -> list[Tensor | None]:
    """Record the pass only for `create_graph`.

    Paddle does not tell an operator's kernel of it. But the kernel runs on the thread that started
    the pass, so the frame below this one is that of `paddle.grad` or of `backward`.
    """
    engine_caller = sys._getframe(1)
    was_enabled = core._has_grad()
    core._set_has_grad(was_enabled and engine_caller.f_locals.get("create_graph") is True)
    try:
        return _differentiate(*args)
    finally:
        core._set_has_grad(was_enabled)


def _differentiate(
    state: tuple[Apply, PureCall, Backward],
    saved: Sequence[Tensor],
    grads: Sequence[Tensor | None],
    likes: Sequence[Like | None],
) -> list[Tensor | None]:
    apply, call, backward = state
    input_count = len(likes) - len(grads)
    filled = [
        _zeros(like) if grad is None and like and at not in backward.constant else grad
        for at, (grad, like) in enumerate(zip(grads, likes[input_count:], strict=True))
    ]
    found = backward(apply, call, saved, filled)
    return [
        None if grad is None or like is None else _fitted(call.op.name, grad, like)
        for grad, like in zip(found, likes, strict=False)
    ]


def _zeros(like: Like) -> Tensor:
    return paddle.zeros(like[0], _DTYPES[like[1]], device="cpu")


def _fitted(name: str, grad: Tensor, like: Like) -> Tensor:
    shape, dtype = like[0], _DTYPES[like[1]]
    if grad.shape != shape:
        axes = summed_axes(name, tuple(shape), tuple(grad.shape))
        grad = (grad.sum(axes) if axes else grad).reshape(shape)  # No axes would mean all.
    return grad if grad.dtype == dtype else grad.astype(dtype)
