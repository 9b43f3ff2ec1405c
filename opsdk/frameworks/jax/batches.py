"""`vmap`: noting its axis, and then running a batch with a kernel that knows nothing of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp

from opsdk.frameworks.batching import one_call, summed_tensors
from opsdk.frameworks.jax.manual import varying_alike
from opsdk.frameworks.jax.primitive import Arrays, bind
from opsdk.frameworks.jax.work import Batch, Work, in_axes
from opsdk.runtime.shapes import Shape, Spec


def axis_first(arrays: Sequence[jax.Array], dims: Sequence[int | None]) -> tuple[Arrays, Batch]:
    pairs = zip(arrays, dims, strict=True)
    moved = [array if dim is None else jnp.moveaxis(array, dim, 0) for array, dim in pairs]
    # With `spmd_axis_name`, the batch varies over a mesh axis that no example did.
    return varying_alike(moved), tuple(dim is not None for dim in dims)


def add_batch(
    arrays: Sequence[jax.Array], dims: Sequence[int | None], *, work: Work
) -> tuple[Arrays, list[int]]:
    moved, batch = axis_first(arrays, dims)
    outputs = bind(replace(work, batches=(batch, *work.batches)), *moved)
    return outputs, [0] * len(outputs)


def run_batch(work: Work, *arrays: jax.Array) -> Arrays:
    """Do away with the innermost batch, by one call on all of it or else by a loop."""
    batch, example = work.batches[0], work.example
    if example.batches:
        return list(jax.vmap(partial(run_batch, example), in_axes(batch))(*arrays))
    batched = {at: array for at, array in enumerate(arrays) if batch[at]}

    def run(replaced: dict[int, jax.Array]) -> Arrays:
        return bind(example, *(replaced.get(at, it) for at, it in enumerate(arrays)))

    def outputs_for(shapes: Sequence[Shape]) -> Sequence[Spec]:
        return example.outputs(list(map(Spec, (it.dtype for it in arrays), shapes)))

    size = len(arrays[batch.index(True)])
    shapes = [array.shape[1:] if at in batched else array.shape for at, array in enumerate(arrays)]
    if not (whole := one_call(work.call, shapes, size, outputs_for)):
        return list(jax.lax.map(run, batched))
    shared = {*summed_tensors(work.call)} - {*batched}
    repeated = {at: jnp.broadcast_to(arrays[at], whole.inputs[at]) for at in shared}
    padded = {at: array.reshape(whole.inputs[at]) for at, array in batched.items()}
    return whole.stacked(run(repeated | padded))
