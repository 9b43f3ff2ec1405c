"""A kernel in a program for several devices, whose shardings XLA settles as it compiles."""

import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import jax
import numpy as np
from jax.experimental.custom_partitioning import ArrayMapping, SdyShardingRule, custom_partitioning
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import (
    AbstractMesh,
    Mesh,
    NamedSharding,
    PartitionSpec,
    Sharding,
    use_abstract_mesh,
)

from opsdk.frameworks.jax.dtypes import enable_x64
from opsdk.frameworks.jax.layout import Layout, Loops, Split, lay_out, warn_of_gather
from opsdk.frameworks.jax.primitive import Arrays, bind
from opsdk.frameworks.jax.work import Work

Placed: TypeAlias = Sequence[jax.ShapeDtypeStruct]
Function: TypeAlias = Callable[..., Arrays]
Partition: TypeAlias = tuple[Mesh, Function, list[NamedSharding], tuple[NamedSharding, ...]]
"""A mesh, what each device runs, and the shardings of its outputs and of its inputs."""


def by_shards(
    ctx: mlir.LoweringRuleContext, operands: Sequence[ir.Value], work: Work, loops: Loops
) -> list[ir.Value]:
    """Return the outputs, of which each device computes its own part."""

    def partition(placed: Placed) -> Partition:
        layout = _settled(work, loops, placed)
        function = partial(_on_shard, replace(work, is_shard=bool(layout.used_axes)), layout)
        return layout.mesh, function, layout.output_shardings, tuple(layout.input_shardings)

    return _lower(ctx, operands, partial(bind, work), loops, partition)


def gathered(
    ctx: mlir.LoweringRuleContext, operands: Sequence[ir.Value], work: Work
) -> list[ir.Value]:
    """Return the operands whole. XLA would gather them too, but without a word."""
    whole = [(None,) * each.ndim for each in ctx.avals_in]

    def unchanged(*arrays: jax.Array) -> Arrays:
        return list(arrays)

    def partition(placed: Placed) -> Partition:
        for at, each in enumerate(placed):
            if not each.sharding.is_fully_replicated:
                warn_of_gather(work, at)
        mesh = next(_meshes(_devices(len(placed[0].sharding.device_set))))
        shardings = [NamedSharding(mesh, PartitionSpec())] * len(placed)
        return mesh, unchanged, shardings, tuple(shardings)

    own = ctx.replace(avals_out=ctx.avals_in)
    return _lower(own, operands, unchanged, Loops(whole, whole), partition)


def _on_shard(work: Work, layout: Layout, *shards: jax.Array) -> Arrays:
    """XLA may have this traced on any thread, whose settings need not be the caller's."""
    with enable_x64(work.has_x64), use_abstract_mesh(AbstractMesh((), ())):
        pairs = zip(bind(work, *shards), layout.sums, strict=True)
        return [jax.lax.psum(output, axes) if axes else output for output, axes in pairs]


def _lower(
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[ir.Value],
    function: Function,
    loops: Loops,
    partition: Callable[[Placed], Partition],
) -> list[ir.Value]:
    partitioned = custom_partitioning(lambda *arrays: function(*arrays))
    partitioned.def_partition(
        lambda mesh, placed, results: partition(placed),
        infer_sharding_from_operands=lambda mesh, placed, results: partition(placed)[2],
        decode_shardings=False,
        sharding_rule=_rule(loops),
    )
    # JAX tells its own primitives the devices. They serve only to name positions, so any will do.
    devices = _devices(ctx.module_context.axis_context.num_devices)
    named = ctx.module_context.replace(axis_context=mlir.ShardingContext(len(devices), devices))
    results = mlir.lower_fun(partitioned)(ctx.replace(module_context=named), *operands)
    # The program names `partition` by its address, by which the persistent cache must not find it.
    nonce = ir.StringAttr.get(secrets.token_hex(8))
    ctx.module_context.module.operation.attributes["opsdk.nonce"] = nonce
    return list(results)


def _rule(loops: Loops) -> SdyShardingRule:
    """A sharding passes between the axes of one loop. Any other axis has a factor to itself."""
    fresh = (f"whole{number}" for number in itertools.count())
    inputs, outputs = (
        tuple(
            ArrayMapping(*(next(fresh) if loop is None else f"loop{loop}" for loop in axes))
            for axes in side
        )
        for side in loops
    )
    return SdyShardingRule(inputs, outputs)


def _devices(count: int) -> tuple[jax.Device, ...]:
    return tuple(jax.devices("cpu")[:count])


def _settled(work: Work, loops: Loops, placed: Placed) -> Layout:
    """XLA says only which device has which block, so find a mesh on which the inputs lie so."""
    for mesh in _meshes(_devices(len(placed[0].sharding.device_set))):
        given = [_split_on(mesh, each.sharding, each.ndim) for each in placed]
        if None not in given:
            break
    splits = [split or ((),) * each.ndim for split, each in zip(given, placed, strict=True)]
    layout = lay_out(work, loops, placed, mesh, splits)
    for at, split in enumerate(given):
        if split is None or at in layout.gathered:
            warn_of_gather(work, at)
    return layout


def _meshes(devices: Sequence[jax.Device]) -> Iterator[Mesh]:
    """Yield each mesh whose sizes are primes. Any other mesh is one of them with axes merged."""
    for shape in _factorisations(len(devices)):
        names = [f"opsdk{axis}" for axis in range(len(shape))]
        yield Mesh(np.reshape(devices, shape), names)


def _factorisations(number: int) -> Iterator[tuple[int, ...]]:
    if number == 1:
        yield ()
    for factor in range(2, number + 1):
        if number % factor == 0 and all(factor % each for each in range(2, factor)):
            yield from ((factor, *rest) for rest in _factorisations(number // factor))


def _split_on(mesh: Mesh, sharding: Sharding, rank: int) -> Split | None:
    """A step along a mesh axis moves a device's block along the array axis that it splits."""
    shape = (mesh.size,) * rank
    blocks = sharding.devices_indices_map(shape)
    steps = np.eye(len(mesh.axis_names), dtype=int)
    moved = {
        name: [each.start or 0 for each in blocks[mesh.devices[tuple(step)]]]
        for name, step in zip(mesh.axis_names, steps, strict=True)
    }
    split = tuple(
        tuple(sorted((it for it in moved if moved[it][axis]), key=lambda it: -moved[it][axis]))
        for axis in range(rank)
    )
    names = [name for each in split for name in each]
    if len(names) != len(set(names)):
        return None
    found = NamedSharding(mesh, PartitionSpec(*split))
    return split if found.devices_indices_map(shape) == blocks else None
