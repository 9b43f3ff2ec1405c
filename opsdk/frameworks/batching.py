"""Whether one call on a batch does the work of a call on each of its examples, in any framework."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from opsdk.call.signature import dispatch_input, typed
from opsdk.dtypes import DType, HostArray
from opsdk.frameworks.backward import FrameworkTensor
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import number_as_array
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
    return [at for at, index in enumerate(call.owners()) if index in inputs]


def numbers_as_arrays(
    call: PureCall, dtypes: Sequence[DType]
) -> tuple[PureCall, dict[int, HostArray]]:
    """Restate a call with a tensor for each number whose gradient a batch would sum.

    `dtypes` are its tensors'. The arrays come by their positions among the new call's tensors.
    """
    schema, summed = call.op.schema, call.op.declaration.inference.gradients_of or ()
    operands = call.operands([Spec(dtype, ()) for dtype in dtypes])
    given = operands.map(lambda it: it if isinstance(it, Spec) else type(it))
    specs, owners = typed(schema, given).tensors, given.owners()
    kept = {at: number for at, number in call.numbers.items() if owners[at] not in summed}
    restated = [given.tensors[at] if at in kept else spec for at, spec in enumerate(specs)]

    def dispatch_dtypes(inputs: Flat[Spec | type]) -> list[DType]:
        lead = dispatch_input(schema, inputs)
        return [spec.dtype for spec, index in zip(specs, owners, strict=True) if index == lead]

    if dispatch_dtypes(Flat(call.slots, restated)) != dispatch_dtypes(given):
        return call, {}  # As a tensor, the number would choose another kernel.
    positions = [at for at in range(len(specs)) if at not in kept]
    return replace(call, numbers=kept), {
        position: number_as_array(call.numbers[at], specs[at].dtype)
        for position, at in enumerate(positions)
        if at in call.numbers
    }


def _row_ranks(call: PureCall) -> list[int] | None:
    """For each tensor, how many of its last axes do not broadcast."""
    schema, inference = call.op.schema, call.op.declaration.inference
    if schema.has_inplace or schema.lod_owners or call.uses_index:
        return None
    if inference.rows:
        return [len(inference.rows.inputs[index]) for index in call.owners()]
    return [0] * len(call.owners()) if inference.broadcasts and not inference.shape_fn else None
