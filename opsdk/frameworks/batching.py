"""Whether one call on a batch does the work of a call on each of its examples, in any framework."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from opsdk.frameworks.backward import FrameworkTensor
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape, Spec

Infer: TypeAlias = Callable[[Sequence[Shape]], Sequence[Spec]]
"""From the shape of each input tensor to the outputs."""


class OneCall(NamedTuple):
    inputs: list[Shape]
    """The shape in which each tensor's batch goes in: the batch is before all that broadcasts."""
    padded: dict[int, Shape]
    """The right shape for each output that comes back with axes of 1 after the batch."""

    def stacked(self, outputs: Sequence[FrameworkTensor]) -> list[FrameworkTensor]:
        return [
            it.reshape(self.padded[n]) if n in self.padded else it for n, it in enumerate(outputs)
        ]


def one_call(call: PureCall, examples: Sequence[Shape], size: int, infer: Infer) -> OneCall | None:
    """Return how to run a batch of examples of these shapes at once, or None if it needs a loop."""
    if (ranks := _row_ranks(call)) is None:
        return None
    leading = [len(shape) - rank for shape, rank in zip(examples, ranks, strict=True)]
    inputs = [
        (size, *[1] * (max(leading) - own), *shape)
        for shape, own in zip(examples, leading, strict=True)
    ]
    if not call.op.declaration.inference.rows:
        return OneCall(inputs, {})
    outputs = infer(examples)  # It refuses an example that would take the batch for its row.
    try:
        pairs = list(zip(infer(inputs), outputs, strict=True))
    except Exception:  # A shape function need not understand another axis.
        return None
    padded = {}
    for position, (whole, one) in enumerate(pairs):
        ones = [1] * (len(whole.shape) - len(one.shape) - 1)
        if whole.shape != (size, *ones, *one.shape):
            return None
        if ones:
            padded[position] = (size, *one.shape)
    return OneCall(inputs, padded)


def summed_tensors(call: PureCall) -> list[int]:
    """Return the tensors whose gradients would be summed over a batch that shared them."""
    inputs = call.op.declaration.inference.gradients_of or ()
    return [at for at, index in enumerate(_owners(call)) if index in inputs]


def _row_ranks(call: PureCall) -> list[int] | None:
    """For each tensor, how many of its last axes do not broadcast."""
    schema, inference = call.op.schema, call.op.declaration.inference
    if schema.has_inplace or schema.lod_owners or call.uses_index:
        return None
    if inference.rows:
        return [len(inference.rows.inputs[index]) for index in _owners(call)]
    return [0] * len(_owners(call)) if inference.broadcasts and not inference.shape_fn else None


def _owners(call: PureCall) -> list[int]:
    owners = Flat.numbering(call.slots).owners()
    return [index for at, index in enumerate(owners) if at not in call.numbers]
