"""Calls outside `jit`.

On the CPU nothing is compiled: a new attr costs nothing, and errors keep their types.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.xla import apply_primitive
from jax.sharding import NamedSharding, SingleDeviceSharding

from opsdk.dtypes import HostArray
from opsdk.errors import InvalidArgumentError, named_errors
from opsdk.frameworks.jax import decomposed
from opsdk.frameworks.jax.batches import run_batch
from opsdk.frameworks.jax.layout import (
    Layout,
    MeshAxes,
    Split,
    device_count,
    lay_out,
    loops_of,
    split_of,
    warn_of_gather,
)
from opsdk.frameworks.jax.primitive import Arrays, opsdk_p
from opsdk.frameworks.jax.work import Work, dtype_of
from opsdk.frameworks.pure import PureCall


def to_numpy(array: jax.Array) -> HostArray:
    if isinstance(array, jax.core.Tracer):
        raise InvalidArgumentError(
            "the values of a traced JAX array are not known; pass Python's own values or a NumPy "
            "array, or make it a static argument"
        )
    dtype_of(array)
    if device := _accelerator(array):
        raise InvalidArgumentError(
            f"the array is on {device}, for which opsdk has no backend; move it to the CPU"
        )
    return np.asarray(array)


def evaluate(*operands: jax.Array, work: Work) -> Arrays:
    arrays = [it if isinstance(it, jax.Array) else jnp.asarray(it) for it in operands]
    committed = [it for it in arrays if it.committed]
    for array in committed or arrays:  # As in JAX, those that were put nowhere follow the others.
        if device := _accelerator(array):
            decomposed.require(work, arrays, str(device))
            return list(apply_primitive(opsdk_p, *operands, work=work))
    if not all(isinstance(it.sharding, SingleDeviceSharding) for it in arrays):
        return _on_mesh(work, arrays)
    if work.batches:
        return run_batch(work, *arrays)
    return list(jax.device_put(_run(work.call, arrays), committed[0].device if committed else None))


def _accelerator(array: jax.Array) -> jax.Device | None:
    device = next(iter(array.devices()))
    return None if device.platform == "cpu" else device


def _run(call: PureCall, arrays: Sequence[jax.Array]) -> Sequence[HostArray]:
    with named_errors(call.op.name):
        for array in arrays:
            dtype_of(array)
    may_omit = any(slot.optional for slot in call.op.schema.outputs)
    return (call.run_as_inferred if may_omit else call.run)(list(map(np.asarray, arrays))).tensors


def _on_mesh(work: Work, arrays: Arrays) -> Arrays:
    call = work.call
    is_split = any(not it.is_fully_replicated for it in arrays)
    if work.batches or (is_split and call.uses_index):
        return list(apply_primitive(opsdk_p, *arrays, work=work))
    shardings = enumerate(array.sharding for array in arrays)
    named = {at: each for at, each in shardings if isinstance(each, NamedSharding)}
    mesh = next((sharding.mesh for sharding in named.values()), None)
    specs = {at: sharding.spec for at, sharding in named.items() if sharding.mesh == mesh}
    for at, array in enumerate(arrays):
        if at not in specs and not array.is_fully_replicated:
            warn_of_gather(work, at)
    if mesh is None:
        return list(jax.device_put(_run(call, arrays)))
    given = [split_of(specs.get(at, ()), array.ndim) for at, array in enumerate(arrays)]
    layout = lay_out(work, loops_of(work, arrays), arrays, mesh, given)
    for at in layout.gathered:
        warn_of_gather(work, at)
    return _by_shards(call, jax.device_put(arrays, layout.input_shardings), layout)


def _by_shards(call: PureCall, arrays: Arrays, layout: Layout) -> Arrays:
    """Run the kernel once for each different shard, and put the results on all that have it."""
    results: dict[str, Sequence[HostArray]] = {}
    by_device = {}
    for shards in zip(*(array.addressable_shards for array in arrays), strict=True):
        where = repr([shard.index for shard in shards])
        if where not in results:
            results[where] = _run(call, [shard.data for shard in shards])
        by_device[shards[0].device] = results[where]
    return [
        _joined({device: made[at] for device, made in by_device.items()}, layout, split, summed)
        for at, (split, summed) in enumerate(zip(layout.outputs, layout.sums, strict=True))
    ]


def _joined(
    parts: dict[jax.Device, HostArray], layout: Layout, split: Split, summed: MeshAxes
) -> jax.Array:
    if summed:
        terms = {device: part[None] for device, part in parts.items()}
        total = _joined(terms, layout, (summed, *split), ()).sum(0)
        return jax.device_put(total, layout.sharding(split))
    shards = jax.device_put(list(parts.values()), list(parts))
    counts = (device_count(layout.mesh, names) for names in split)
    shape = tuple(size * count for size, count in zip(shards[0].shape, counts, strict=True))
    return jax.make_array_from_single_device_arrays(shape, layout.sharding(split), shards)
