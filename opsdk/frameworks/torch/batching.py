"""An op under `torch.vmap`."""

from collections.abc import Callable, Sequence

import torch

from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.batching import one_call
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.inference import infer
from opsdk.frameworks.torch.tensors import torch_dtype
from opsdk.runtime.shapes import Shape, Spec


def map_batch(
    operator: Callable[[PureCall, Sequence[torch.Tensor]], list[torch.Tensor]],
    call: PureCall,
    tensors: Sequence[torch.Tensor],
    dims: Sequence[int | None],
    size: int,
) -> list[torch.Tensor]:
    """The output tensors, each with the batch as its first axis."""
    batches = [
        tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]

    def outputs_for(shapes: Sequence[Shape]) -> Sequence[Spec]:
        pairs = zip(tensors, shapes, strict=True)
        return infer(call, [it.new_empty(shape, device="meta") for it, shape in pairs]).tensors

    examples = [tuple(batch.shape[1:]) for batch in batches]
    if whole := one_call(call, examples, size, outputs_for):
        return whole.stacked(operator(call, list(map(torch.reshape, batches, whole.inputs))))

    specs = outputs_for(examples)
    if any(-1 in spec.shape for spec in specs):
        raise InvalidArgumentError(
            f"{call.op.name}: an output's size depends on the data, so vmap cannot stack them"
        )
    if size == 0:
        return [torch.empty(0, *spec.shape, dtype=torch_dtype(spec.dtype)) for spec in specs]
    results = [operator(call, example) for example in zip(*map(torch.unbind, batches), strict=True)]
    return [torch.stack(column) for column in zip(*results, strict=True)]
