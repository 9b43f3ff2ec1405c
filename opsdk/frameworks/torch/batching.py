"""An op under `torch.vmap`."""

import itertools
from collections.abc import Sequence

import torch

from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.batching import numbers_as_arrays, one_call
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.inference import infer
from opsdk.frameworks.torch.overloads import Run
from opsdk.frameworks.torch.tensors import device_of, dtype_of, scalar, torch_dtype
from opsdk.runtime.shapes import Shape, Spec


def map_batch(
    operator: Run,
    call: PureCall,
    tensors: Sequence[torch.Tensor],
    dims: Sequence[int | None],
    size: int,
) -> list[torch.Tensor]:
    """The output tensors, each with the batch as its first axis."""
    if call.numbers:
        call, arrays = numbers_as_arrays(call, list(map(dtype_of, tensors)))
        tensors, dims, device = list(tensors), list(dims), device_of(tensors)
        for position, array in arrays.items():
            tensors.insert(position, scalar(array).to(device))
            dims.insert(position, None)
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
        return [batches[0].new_empty(0, *it.shape, dtype=torch_dtype(it.dtype)) for it in specs]
    results = [operator(call, example) for example in zip(*map(torch.unbind, batches), strict=True)]
    return [torch.stack(column) for column in zip(*results, strict=True)]


def map_legacy_batch(
    operator: Run, call: PureCall, tensors: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """The same for the older vmap, behind `vectorize=True` and `is_grads_batched`.

    It does not tell which tensors it has batched, but any other takes whatever size it is asked to.
    """

    def unwrapped(tensor: torch.Tensor, level: int) -> tuple[torch.Tensor, int | None]:
        one, two = (torch._remove_batch_dim(tensor, level, size, 0) for size in (1, 2))
        return (one, 0) if len(one) == len(two) else (tensor, None)

    for level in itertools.count():
        pairs = [unwrapped(tensor, level) for tensor in tensors]
        if sizes := [len(tensor) for tensor, dim in pairs if dim is not None]:
            break
    given, dims = zip(*pairs, strict=True)
    outputs = map_batch(operator, call, given, dims, sizes[0])
    return [torch._add_batch_dim(output, 0, level) for output in outputs]
