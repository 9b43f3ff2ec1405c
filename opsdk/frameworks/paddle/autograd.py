"""Giving outputs that have been computed their place in Paddle's graph.

A PyLayer is the only way in, and has three flaws that shape this file:

- `paddle.grad` wants None for each input that it was not asked about, and does not say which those
  are. So a node has one input: several meet in a token, and collect their gradients later.
- One that saves its own output is never freed. So outputs are saved detached, and are attached
  again for a second order.
- `backward()` frees its context, even with retain_graph, and a second pass would crash on it.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import paddle
from paddle import Tensor
from paddle.autograd import PyLayer, PyLayerContext

from opsdk.errors import PreconditionNotMetError
from opsdk.frameworks.backward import Apply, backward_of, summed_axes
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat


@dataclass(frozen=True)
class _Node:
    differentiate: Callable[..., Tensor]
    outputs: Sequence[Tensor]
    constant: Sequence[Tensor] = ()


class Opsdk(PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: PyLayerContext, source: Tensor, node: _Node) -> tuple[Tensor, ...]:
        ctx.differentiate = node.differentiate
        ctx.mark_non_differentiable(*node.constant)
        return tuple(node.outputs)

    @staticmethod
    def backward(ctx: PyLayerContext, *grads: Tensor) -> Tensor:
        return ctx.differentiate(*grads)


def _attached(source: Tensor, node: _Node) -> Sequence[Tensor]:
    outputs = Opsdk.apply(source, node)
    return outputs if isinstance(outputs, tuple | list) else [outputs]


def record(
    apply: Apply, call: PureCall, tensors: list[Tensor], outputs: Flat[Tensor]
) -> Flat[Tensor]:
    tape = _Tape(apply, call, tensors, outputs)
    source = tensors[tape.only] if tape.token is None else tape.token
    return Flat(outputs.slots, tape.attach(source, outputs.tensors))


class _Tape:
    """What one call keeps for its backward pass."""

    def __init__(
        self, apply: Apply, call: PureCall, tensors: list[Tensor], outputs: Flat[Tensor]
    ) -> None:
        self._apply, self._call = apply, call
        self._backward = backward = backward_of(call, outputs.slots)
        if backward.constant:
            backward.warn_of_constants(outputs.tensors, _is_inexact)
        self._inputs = [tensors[index] for index in backward.saved if index < len(tensors)]
        self._read = [index - len(tensors) for index in backward.saved if index >= len(tensors)]
        self._outputs = [output.detach() for output in outputs.tensors] if self._read else []
        self._versions = [each.inplace_version for each in self._saved(self._outputs)]
        self._likes = {
            index: (tensor.shape, tensor.dtype)
            for index, tensor in enumerate(tensors)
            if not tensor.stop_gradient
        }
        self._waiting: dict[int, Tensor] = {}
        self._ready: dict[int, Tensor] = {}
        self.only = min(self._likes)
        self.token = None
        if len(self._likes) > 1 or self._read:
            nodes = {
                index: _Node(partial(_collect, self._ready, index), [paddle.zeros([])])
                for index in self._likes
            }
            self.token = paddle.add_n([_attached(tensors[n], it)[0] for n, it in nodes.items()])
            self.token._register_grad_hook(partial(_hand_over, self._waiting, self._ready))

    def attach(self, source: Tensor, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        constant = [
            output
            for index, output in enumerate(outputs)
            if index in self._backward.constant or not _is_inexact(output)
        ]
        node = _Node(self._differentiate, outputs, constant)
        guard = partial(_refuse_if_spent, self._call.op.name, weakref.ref(node.differentiate))
        attached = _attached(source, node)
        for output in attached:
            if not output.stop_gradient:
                output._register_grad_hook(guard)
        return attached

    def _saved(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        return [*self._inputs, *(outputs[index] for index in self._read)]

    def _differentiate(self, *grads: Tensor) -> Tensor:
        name, outputs = self._call.op.name, self._outputs
        if self._versions != [each.inplace_version for each in self._saved(outputs)]:
            raise PreconditionNotMetError(
                f"{name}: a tensor that its grad op needs has been modified in place since the call"
            )
        if outputs and paddle.is_grad_enabled():
            outputs = list(self.attach(self.token, [output.detach() for output in outputs]))
        found = self._backward(self._apply, self._call, self._saved(outputs), grads)
        fitted = {index: _fitted(name, found[index], *like) for index, like in self._likes.items()}
        if self.token is None:
            return fitted[self.only]
        for index, grad in fitted.items():
            if grad is not None:
                earlier = self._waiting.get(index)
                self._waiting[index] = grad if earlier is None else earlier + grad
        return paddle.zeros([])


def _is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _hand_over(waiting: dict[int, Tensor], ready: dict[int, Tensor], token_grad: Tensor) -> None:
    """A pass may leave some gradients uncollected, and those must not count in the next."""
    ready.clear()
    ready.update(waiting)
    waiting.clear()


def _collect(ready: dict[int, Tensor], index: int, token_grad: Tensor) -> Tensor:
    return ready.pop(index, None)


def _refuse_if_spent(name: str, context: Callable[[], object], grad: Tensor) -> None:
    if context() is None:
        raise PreconditionNotMetError(
            f"{name}: Paddle lets backward() pass through a call only once; add the losses up "
            "first, or use paddle.grad(..., retain_graph=True)"
        )


def _fitted(name: str, grad: Tensor, shape: list[int], dtype: paddle.dtype) -> Tensor:
    if grad is None:
        return None
    if grad.shape != shape:
        grad = grad.sum(summed_axes(name, tuple(shape), tuple(grad.shape))).reshape(shape)
    return grad if grad.dtype == dtype else grad.astype(dtype)
