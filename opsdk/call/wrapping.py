"""Handing outputs back in the kind that the caller used."""

from collections.abc import Sequence
from typing import Any

from opsdk.call.arguments import Arguments
from opsdk.declare.schema import Schema
from opsdk.runtime.call import members
from opsdk.runtime.device import Device
from opsdk.runtime.lod import Offsets
from opsdk.runtime.tensor import Tensor, wrap


def wrap_outputs(
    schema: Schema,
    arguments: Arguments,
    outputs: Sequence[Any],
    given: Sequence[Any],
    targets: Sequence[Any] | None,
) -> Any:
    """The result of a call. `given` and `targets` hold the caller's own objects."""
    results = []
    for index, output in enumerate(outputs):
        if targets is not None and targets[index] is not None:
            results.append(targets[index])
        elif arguments.has_tensors:
            results.append(as_tensors(output, arguments.device))
        else:
            results.append(output)

    if arguments.has_tensors:
        # Read them all first: `out=` may be one of the inputs.
        lods = [_shared_lods(schema, index, given, results) for index in range(len(results))]
        for result, shared in zip(results, lods, strict=True):
            for tensor, lod in zip(members(result), shared, strict=True):
                if isinstance(tensor, Tensor):
                    tensor._lod = lod
    return as_result(results)


def as_result(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def as_tensors(slot: Any, device: Device) -> Any:
    """One output as Tensors with no LoD."""
    if type(slot) is list:
        return [as_tensors(member, device) for member in slot]
    if type(slot) is Tensor:
        return slot.reshape(slot.shape) if slot._lod else slot
    return None if slot is None else wrap(slot, device)


def _shared_lods(
    schema: Schema, index: int, given: Sequence[Any], results: Sequence[Any]
) -> list[Offsets]:
    """The LoD for each tensor of one output. A Vec lends its first, or one to each."""
    tensors = members(results[index])
    source = schema.lod_sources[index]
    source = schema.inplace[index] if source is None else source
    if source is None or given[source] is None:
        return [()] * len(tensors)
    lenders = list(given[source]) if schema.inputs[source].vec else [given[source]]
    if len(lenders) != len(tensors):
        lenders = (lenders[:1] or [None]) * len(tensors)
    return [
        lender.lod if isinstance(lender, Tensor) and lender.shape[:1] == tensor.shape[:1] else ()
        for lender, tensor in zip(lenders, tensors, strict=True)
    ]
