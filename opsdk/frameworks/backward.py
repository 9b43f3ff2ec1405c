"""The backward pass of a pure call, in any framework."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from opsdk.call.op import Op, outputs_of
from opsdk.declare.attrs import AttrValue
from opsdk.declare.gradient import unread_outputs
from opsdk.dtypes import DType
from opsdk.errors import InferenceError, UnimplementedError, about
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import number_as_array
from opsdk.runtime.shapes import Shape, broadcast_axes

T = TypeVar("T")

FrameworkTensor: TypeAlias = Any
Apply: TypeAlias = Callable[[PureCall, list[FrameworkTensor]], Flat[FrameworkTensor]]


def no_grad_op(name: str) -> UnimplementedError:
    return about(
        name,
        UnimplementedError(
            "a gradient has to pass through it, but it has no grad op; "
            "add one with SetGradOp, or keep the gradient from reaching it"
        ),
    )


class Backward:
    """What calls of one form must save, and how the grad op turns that into gradients.

    It numbers the operands, then the outputs, and then the outputs' gradients.
    """

    def __init__(self, op: Op, inputs: Slots, numbers: tuple[int, ...], outputs: Slots) -> None:
        self.gradient = gradient = op.declaration.gradient
        self.outputs = outputs
        self._inputs = Flat.numbering(inputs)
        results = Flat.numbering(outputs, len(self._inputs.tensors))
        self._first_grad = len(self._inputs.tensors) + len(results.tensors)
        grads = Flat.numbering(outputs, self._first_grad)
        self._reads = gradient.gather(self._inputs, results, grads) if gradient else Flat((), ())
        self._wrt = gradient.wrt if gradient else ()
        tensors = [at for at in range(self._first_grad) if at not in numbers]
        self._saved_at = [at for at in tensors if at in self._reads.tensors]
        self.saved = list(map(tensors.index, self._saved_at))
        """Positions among the input tensors followed by the output tensors."""
        self.constant = [
            position
            for position, index in enumerate(results.owners())
            if index in op.schema.non_differentiable
            or (gradient and not gradient.differentiates(index))
        ]
        """The positions of the outputs that are not differentiable."""
        unread = unread_outputs(op.schema, gradient) if gradient else {}
        self._unread = {at: unread[n] for at, n in enumerate(results.owners()) if n in unread}
        self._warnings = op.declaration.warnings
        self._number_dtypes = _dtypes_to_carry(op, self._inputs, self._reads, numbers)

    def warn_of_constants(
        self, outputs: Sequence[FrameworkTensor], is_inexact: Callable[[FrameworkTensor], bool]
    ) -> None:
        """Warn of a floating output of a tracked call that nobody meant to be a constant."""
        if "constant" not in self._warnings.given:
            for position, message in self._unread.items():
                if is_inexact(outputs[position]):
                    self._warnings.give("constant", message)

    def __call__(
        self,
        apply: Apply,
        call: PureCall,
        saved: Sequence[FrameworkTensor],
        grads: Sequence[FrameworkTensor],
    ) -> list[FrameworkTensor | None]:
        """Return for each input tensor its gradient, which may be broadcast-shaped, or None."""
        op, inputs, attrs = self.grad_call(call, saved, grads)
        if op.schema.has_inplace:  # What it would overwrite is the framework's, and may be shared.
            return self.by_input(call, apply(*PureCall.split(op, inputs, attrs)))
        return self.by_input(call, outputs_of(op, op(*inputs.nested(), *attrs)))

    def grad_call(
        self, call: PureCall, saved: Sequence[FrameworkTensor], grads: Sequence[FrameworkTensor]
    ) -> tuple[Op, Flat[FrameworkTensor], list[AttrValue]]:
        """Return the grad op, with its inputs and attrs."""
        gradient, op = self.gradient, call.op.grad_op
        if gradient is None or op is None:
            raise no_grad_op(call.op.name)
        known = {**call.numbers, **dict(zip(self._saved_at, saved, strict=True))}
        known.update(enumerate(grads, self._first_grad))
        for at, dtype in self._number_dtypes.items():
            known[at] = number_as_array(call.numbers[at], dtype)
        return op, self._reads.map(known.__getitem__), gradient.gather_attrs(call.attrs)

    def by_input(self, call: PureCall, results: Flat[T]) -> list[T | None]:
        """Return for each input tensor the grad op's result that is its gradient, or None."""
        found: dict[int, T] = {}
        for index, primal in enumerate(self._wrt):
            found.update(zip(self._inputs.slot(primal), results.slot(index), strict=False))
        return [found.get(at) for at in self._inputs.tensors if at not in call.numbers]


def _dtypes_to_carry(
    op: Op, inputs: Flat[int], reads: Flat[int], numbers: tuple[int, ...]
) -> dict[int, DType]:
    """By position, the dtype of each number that the op has fixed and its grad op has left free."""
    if op.grad_op is None or op.grad_op.schema.has_inplace:  # That one takes no ndarrays.
        return {}
    free = [at for index in op.grad_op.schema.free_inputs for at in reads.slot(index)]
    return {
        at: dtype
        for index, dtype in op.schema.fixed_dtypes.items()
        for at in inputs.slot(index)
        if at in numbers and at in free
    }


_cached = lru_cache(maxsize=512)(Backward)


def backward_of(call: PureCall, outputs: Slots) -> Backward:
    return _cached(call.op, call.slots, tuple(call.numbers), outputs)


def summed_axes(name: str, shape: Shape, grad_shape: Shape) -> Shape:
    """Return the axes along which a gradient has to be summed to have its input's shape."""
    axes = broadcast_axes(shape, grad_shape)
    if axes is None:
        shapes = f"a gradient of shape {grad_shape} for an input of shape {shape}"
        raise about(name, InferenceError(f"its grad op gave {shapes}"))
    return axes
