"""Whether one call on a batch does the work of a call on each of its examples, in any framework."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape, Spec

Infer: TypeAlias = Callable[[Sequence[Shape]], Sequence[Spec]]
"""From the shape of each input tensor to the outputs."""


def batched_shapes(
    call: PureCall, examples: Sequence[Shape], size: int, infer: Infer
) -> list[Shape] | None:
    """Return the shape in which one call takes each tensor's batch, or None if it needs a loop.

    The batch goes before all the axes that broadcast. An output may have axes of 1 after it.
    """
    if (ranks := _row_ranks(call)) is None:
        return None
    outputs = infer(examples)  # It refuses an example that would take the batch for its row.
    leading = [len(shape) - rank for shape, rank in zip(examples, ranks, strict=True)]
    shapes = [
        (size, *[1] * (max(leading) - own), *shape)
        for shape, own in zip(examples, leading, strict=True)
    ]
    try:
        pairs = list(zip(infer(shapes), outputs, strict=True))
    except Exception:  # A shape function need not understand another axis.
        return None
    is_stacked = (
        whole.shape == (size, *[1] * (len(whole.shape) - len(one.shape) - 1), *one.shape)
        for whole, one in pairs
    )
    return shapes if all(is_stacked) else None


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
