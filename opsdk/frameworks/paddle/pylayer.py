"""A call's node as a PyLayer, for a machine with no C++ compiler. autograd.py has the protocol.

A PyLayer has three flaws that shape this file:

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
from paddle.base import core

from opsdk.errors import PreconditionNotMetError
from opsdk.frameworks.backward import Apply, Backward
from opsdk.frameworks.pure import PureCall


@dataclass(frozen=True)
class _Node:
    differentiate: Callable[..., Tensor]
    outputs: Sequence[Tensor]


class Opsdk(PyLayer):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: PyLayerContext, source: Tensor, node: _Node) -> tuple[Tensor, ...]:
        ctx.differentiate = node.differentiate
        return tuple(node.outputs)

    @staticmethod
    def backward(ctx: PyLayerContext, *grads: Tensor) -> Tensor:
        return ctx.differentiate(*grads)


def attach(
    differentiate: Callable[..., list[Tensor | None]],
    state: tuple[Apply, PureCall, Backward],
    inputs: list[Tensor],
    outputs: list[Tensor],
    saved: list[int],
    constant: list[int],
) -> None:
    tracked_dtypes = [each.dtype for each in inputs if not each.stop_gradient]
    varying = {
        at: output
        for at, output in enumerate(outputs)
        if at not in constant and (is_inexact(output) or output.dtype in tracked_dtypes)
    }
    if varying:
        kept = _Saved(inputs, outputs, saved)
        tape = _Tape(state[1].op.name, partial(differentiate, state), inputs, outputs, kept)
        tape.attach(inputs[tape.only] if tape.token is None else tape.token, varying)


def is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


class _Saved:
    """The tensors that the grad op reads, held so that saved-tensor hooks see them."""

    def __init__(self, inputs: list[Tensor], outputs: list[Tensor], saved: list[int]) -> None:
        own_inputs = [inputs[at] for at in saved if at < len(inputs)]
        self.read = [at - len(inputs) for at in saved if at >= len(inputs)]
        tensors = [it.detach() for it in (*own_inputs, *(outputs[at] for at in self.read))]
        self._box = core.eager.PyLayer()
        with paddle.set_grad_enabled(False):  # Paddle leaves it off after a hook that gives None.
            self._box.container = tuple(tensors)
        self._versions = [(weakref.ref(it), it.inplace_version) for it in tensors]
        # These hold the inputs' places in the graph, and none of their memory.
        self._places = [it._new_shared_tensor(False) for it in own_inputs]

    def is_modified(self) -> bool:
        pairs = ((reference(), version) for reference, version in self._versions)
        return any(it is not None and it.inplace_version != version for it, version in pairs)

    def unpack(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the inputs, in their places, and the outputs, detached."""
        tensors = list(self._box.container)
        inputs = [place._new_shared_tensor(False) for place in self._places]
        for placed, values in zip(inputs, tensors, strict=False):
            placed._set_impl(values)
        return inputs, tensors[len(inputs) :]


class _Tape:
    """What one call keeps for its backward pass."""

    def __init__(
        self,
        name: str,
        differentiate: Callable[..., list[Tensor | None]],
        inputs: list[Tensor],
        outputs: list[Tensor],
        saved: _Saved,
    ) -> None:
        self._name, self._find_grads, self._saved = name, differentiate, saved
        self._likes = [None if it.stop_gradient else (it.shape, int(it.dtype)) for it in inputs]
        self._likes += [(it.shape, int(it.dtype)) for it in outputs]
        self._outputs = list(map(weakref.ref, outputs))
        self._varying: set[int] = set()
        self._waiting: dict[int, Tensor] = {}
        tracked = {at: it for at, it in enumerate(inputs) if not it.stop_gradient}
        self.only, self.token = min(tracked), None
        if len(tracked) > 1 or saved.read:
            ready: dict[int, Tensor] = {}
            tokens = {at: paddle.zeros([]) for at in tracked}
            for at, token in tokens.items():
                Opsdk.apply(tracked[at], _Node(partial(_collect, ready, at), [token]))
            self.token = paddle.add_n(list(tokens.values()))
            self.token._register_grad_hook(partial(_hand_over, self._waiting, ready))

    def attach(self, source: Tensor, outputs: dict[int, Tensor]) -> None:
        self._varying.update(outputs)
        node = _Node(partial(self._differentiate, list(outputs)), list(outputs.values()))
        Opsdk.apply(source, node)
        guard = partial(_refuse_if_spent, self._name, weakref.ref(node.differentiate))
        for output in outputs.values():
            output._register_grad_hook(guard)

    def _in_graph(self, at: int, detached: Tensor) -> Tensor:
        """Return a saved output as the second order needs it: the caller's own, if that lives."""
        if (original := self._outputs[at]()) is not None:
            return original
        output = detached.detach()
        if at in self._varying:
            self.attach(self.token, {at: output})
        return output

    def _differentiate(self, positions: list[int], *grads: Tensor) -> Tensor:
        if self._saved.is_modified():
            raise PreconditionNotMetError(
                f"{self._name}: a tensor that its grad op needs has been modified in place "
                "since the call"
            )
        inputs, outputs = self._saved.unpack()
        if paddle.is_grad_enabled():
            outputs = list(map(self._in_graph, self._saved.read, outputs))
        given = dict(zip(positions, grads, strict=True))
        by_output = [given.get(at) for at in range(len(self._outputs))]
        found = self._find_grads(inputs + outputs, by_output, self._likes)
        if self.token is None:
            return found[self.only]
        for at, grad in enumerate(found):
            if grad is not None:
                earlier = self._waiting.get(at)
                self._waiting[at] = grad if earlier is None else earlier + grad
        return paddle.zeros([])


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
            f"{name}: without a C++ compiler, backward() can pass through a call only once; "
            "install one, add the losses up first, or use paddle.grad(..., retain_graph=True)"
        )
