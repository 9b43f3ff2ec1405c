"""Handing outputs back in the kind that the caller used."""

from opsdk.call.binding import Arguments
from opsdk.call.plan import Plan
from opsdk.runtime.arrays import Array
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.lod import Offsets
from opsdk.runtime.tensor import Tensor, with_lod, wrap


def as_given(plan: Plan, arguments: Arguments, outputs: Flat[Array]) -> Flat[object]:
    """Return the caller's own objects for targets, and Tensors to a caller who passed them."""
    results: Flat[object] = outputs
    if arguments.has_tensors:
        results = as_tensors(outputs, arguments.signature.device)
    if arguments.given_targets is not None:
        results = arguments.given_targets.over(results)
    if arguments.has_tensors:
        # They are all read first, because `out=` may be one of the inputs.
        inputs = plan.kept.map(arguments.given.tensors.__getitem__)
        lods = [lod for n in range(len(results.slots)) for lod in _lods(plan, n, inputs, outputs)]
        for result, lod in zip(results.tensors, lods, strict=True):
            if isinstance(result, Tensor):
                with_lod(result, lod)
    return results


def as_tensors(outputs: Flat[Array], device: Device) -> Flat[Tensor]:
    return outputs.map(lambda each: each if isinstance(each, Tensor) else wrap(each, device))


def _lods(plan: Plan, index: int, inputs: Flat[object], outputs: Flat[Array]) -> list[Offsets]:
    """Return the LoD for each tensor of one output. A Vec lends its first, or one to each."""
    tensors = outputs.slot(index)
    source = plan.schema.lod_sources[index]
    source = plan.schema.inplace[index] if source is None else source
    lenders = [] if source is None else list(inputs.slot(source))
    if len(lenders) != len(tensors):
        lenders = (lenders[:1] or [None]) * len(tensors)
    return [
        lender.lod if isinstance(lender, Tensor) and lender.shape[:1] == tensor.shape[:1] else ()
        for lender, tensor in zip(lenders, tensors, strict=True)
    ]
