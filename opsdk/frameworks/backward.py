"""The backward pass of a flat call, in any framework."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from opsdk.call.op import Op
from opsdk.call.views import as_outputs
from opsdk.errors import InferenceError, UnimplementedError
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import TENSOR, Form, join, owners, split
from opsdk.runtime.call import members
from opsdk.runtime.shapes import Shape, broadcast_axes

Apply = Callable[[FlatCall, list[Any]], list[Any]]


def no_grad_op(name: str) -> UnimplementedError:
    return UnimplementedError(
        f"{name}: a gradient has to pass through it, but it has no grad op; "
        "add one with SetGradOp, or keep the gradient from reaching it"
    )


class Backward:
    """What a call of one form must save, and how the grad op turns that into gradients."""

    def __init__(self, op: Op, inputs: Form, outputs: Form) -> None:
        self.op, self.inputs, self.outputs = op, inputs, outputs
        self.gradient = gradient = op.declaration.gradient
        sources = gradient.sources if gradient else ()
        slots = [
            *(("input", slot) for slot in owners(inputs)),
            *(("output", slot) for slot in owners(outputs)),
        ]
        self._count = len(slots)
        self.saved = [index for index, slot in enumerate(slots) if slot in sources]
        """Positions among the input tensors followed by the output tensors."""
        self.constant = [
            index
            for index, slot in enumerate(owners(outputs))
            if gradient and ("output_grad", slot) not in sources
        ]
        """The output tensors that are not differentiable."""
        self.is_flat = all(entry == TENSOR for entry in outputs)
        """Whether each output is just one tensor."""

    def __call__(
        self, apply: Apply, attrs: Sequence[Any], saved: Sequence[Any], grads: Sequence[Any]
    ) -> list[Any]:
        """For each input tensor its gradient, which may be broadcast-shaped, or None."""
        gradient = self.gradient
        if gradient is None:
            raise no_grad_op(self.op.name)
        found = dict(zip(self.saved, saved, strict=True))
        tensors = map(found.get, range(self._count))
        sides = {
            "input": join(self.inputs, tensors),
            "output": join(self.outputs, tensors),
            "output_grad": join(self.outputs, grads),
        }
        op, own_attrs = gradient.op, [attrs[index] for index in gradient.attrs]
        inputs = [sides[side][slot] for side, slot in gradient.sources]
        if op.schema.has_inplace:  # What it would overwrite is the framework's, and may be shared.
            form, arguments = split(inputs)
            results = apply(FlatCall(op, form, own_attrs), arguments)
        else:
            results = as_outputs(op, op(*inputs, *own_attrs))
        by_slot = dict(zip(gradient.targets, results, strict=True))

        input_grads = []
        for slot, entry in enumerate(self.inputs):
            entries = entry if type(entry) is tuple else [entry]
            pairs = zip_longest(entries, members(by_slot.get(slot)))
            input_grads += [grad for each, grad in pairs if each == TENSOR]
        return input_grads


backward_of = lru_cache(maxsize=512)(Backward)


def summed_axes(name: str, shape: Shape, grad_shape: Shape) -> Shape:
    """The axes along which a gradient has to be summed to have its input's shape."""
    axes = broadcast_axes(shape, grad_shape)
    if axes is None:
        raise InferenceError(
            f"{name}: its grad op gave a gradient of shape {grad_shape} "
            f"for an input of shape {shape}"
        )
    return axes
