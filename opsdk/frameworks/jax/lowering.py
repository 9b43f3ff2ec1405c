"""What a call becomes in an XLA program: its kernel, its kernel on each shard, or JAX's own ops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, TypeAlias

import jax
from jax.extend.mlir import ir
from jax.interpreters import mlir

from opsdk.errors import UnimplementedError
from opsdk.frameworks.jax import decomposed, kernel_call, partitioning
from opsdk.frameworks.jax.batches import run_batch
from opsdk.frameworks.jax.dtypes import enable_x64
from opsdk.frameworks.jax.layout import device_count, explicit_layout, loops_of, warn_of_gather
from opsdk.frameworks.jax.primitive import Arrays, bind
from opsdk.frameworks.jax.work import Work

Context: TypeAlias = mlir.LoweringRuleContext
Values: TypeAlias = Sequence[ir.Value]
Fallback: TypeAlias = Callable[[Context, Values, Work, str], Values]
"""What to do with an op that cannot be decomposed. It is told why."""


def lower(ctx: Context, *operands: ir.Value, work: Work) -> Values:
    if _accelerators(ctx):
        return _decomposed(ctx, operands, work, otherwise=_refuse_accelerators)
    if ctx.module_context.lowering_parameters.for_export:
        return _decomposed(ctx, operands, work, otherwise=_export_kernel)
    if _automatic_devices(ctx) == 1:
        with enable_x64(work.has_x64):
            return _whole(ctx, operands, work)
    if explicit_layout(work, ctx.avals_in):
        return _traced(ctx, operands, work, bind)
    return _partitioned(ctx, operands, work)


def _accelerators(ctx: Context) -> list[str]:
    return [each for each in ctx.platforms or ctx.module_context.platforms if each != "cpu"]


def _is_within_shard_map(ctx: Context) -> bool:
    return isinstance(ctx.module_context.axis_context, mlir.SPMDAxisContext)


def _automatic_devices(ctx: Context) -> int:
    """Return how many devices XLA may spread an array over, of itself."""
    context = ctx.module_context.axis_context
    if _is_within_shard_map(ctx):
        names = context.mesh.axis_names
        manual = context.manual_axes or names  # For a shard, older releases of JAX name none.
        return device_count(context.mesh, {*names} - {*manual})
    return int(context.num_devices) if isinstance(context, mlir.ShardingContext) else 1


def _whole(ctx: Context, operands: Values, work: Work) -> Values:
    if work.batches:
        return _traced(ctx, operands, work, run_batch)
    return kernel_call.lower(ctx, operands, work)


def _traced(ctx: Context, operands: Values, work: Work, function: Callable[..., Arrays]) -> Values:
    """Lower a JAX function. It need not know of explicit axes, as they are automatic within it."""
    run = partial(function, work)
    if layout := explicit_layout(work, ctx.avals_in):
        for at in layout.gathered:
            warn_of_gather(work, at)
        axes = tuple(layout.mesh.explicit_axes)
        run = jax.sharding.auto_axes(run, axes=axes, out_sharding=layout.output_shardings)
    return list(mlir.lower_fun(run)(ctx, *operands))


def _decomposed(ctx: Context, operands: Values, work: Work, *, otherwise: Fallback) -> Values:
    from opsdk.decomposition import NotDecomposableError

    try:
        return _traced(ctx, operands, work, decomposed.compute)
    except NotDecomposableError as error:
        obstacle = error.obstacle
    return otherwise(ctx, operands, work, obstacle)


def _refuse_accelerators(ctx: Context, operands: Values, work: Work, obstacle: str) -> NoReturn:
    raise decomposed.refusal(work, ", ".join(_accelerators(ctx)), obstacle)


def _export_kernel(ctx: Context, operands: Values, work: Work, obstacle: str) -> Values:
    call, types = work.call, ctx.avals_in
    message = f"{call.op.name}: cannot be exported, as {obstacle}"
    if work.is_symbolic(types) or not kernel_call.c_function(call, work.plan(types)):
        raise UnimplementedError(message)
    # A rule cannot see whether the caller has allowed this custom call, to run the program in this
    # process. If not, JAX refuses it, and quotes its location.
    with ir.Location.name(message):
        return _whole(ctx, operands, work)


def _partitioned(ctx: Context, operands: Values, work: Work) -> Values:
    """Give each shard to a C kernel that can take one, or else let XLA split JAX's own ops."""
    if _is_within_shard_map(ctx):
        return _decomposed(ctx, operands, work, otherwise=_gather_within_shard_map)
    is_in_python = not kernel_call.c_function(work.call, work.plan(ctx.avals_in))
    if work.call.uses_index or (is_in_python and not loops_of(work, ctx.avals_in).are_none):
        return _decomposed(ctx, operands, work, otherwise=_kernel_on_devices)
    return _kernel_on_devices(ctx, operands, work)


def _kernel_on_devices(ctx: Context, operands: Values, work: Work, obstacle: str = "") -> Values:
    call, types = work.call, ctx.avals_in
    loops = loops_of(work, types, over_rows=not call.uses_index)
    if kernel_call.c_function(call, work.plan(types)) and not loops.are_none:
        return partitioning.by_shards(ctx, operands, work, loops)
    return _whole(ctx, partitioning.gathered(ctx, operands, work), work)


def _gather_within_shard_map(ctx: Context, operands: Values, work: Work, obstacle: str) -> Values:
    work.call.op.declaration.warnings.give(
        "gather",
        "within shard_map, its inputs are gathered along any mesh axis that is not manual, "
        f"as {obstacle}. Or name all of the mesh's axes in axis_names",
    )
    return _whole(ctx, operands, work)
