"""Calls within `shard_map`, where the program itself has split the arrays."""

import traceback
from collections.abc import Sequence
from functools import partial

import jax

from opsdk.errors import UnimplementedError
from opsdk.frameworks.pure import PureCall


def varying_alike(arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """An output varies over each mesh axis that any input varies over.

    The transpose of saying so sums the gradient of a weight that the shards share.
    """
    axes = list(map(_varying_axes, arrays))
    union = frozenset[str]().union(*axes)
    return [
        _vary(array, tuple(sorted(union - own))) if own != union else array
        for array, own in zip(arrays, axes, strict=True)
    ]


def check_index(call: PureCall, arrays: Sequence[jax.Array]) -> None:
    axes = jax.sharding.get_abstract_mesh().manual_axes
    if axes and call.uses_index and (any(map(_varying_axes, arrays)) or _may_hide_shards(axes)):
        raise UnimplementedError(
            f"{call.op.name}: within shard_map, its OPSDK_INDEX would start again in each "
            "shard; call it on the whole array, or pass the positions as an input"
        )


def _may_hide_shards(axes: Sequence[str]) -> bool:
    """With `check_vma=False`, no type says whether an array is a shard.

    `pmap` is made of such a `shard_map`, but it gives each device a whole example, as `vmap` does.
    """
    if _varying_axes(jax.lax.axis_index(axes[0])):
        return False
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "jax._src.pmap" not in modules


# Older releases of JAX have other names for these two.
def _varying_axes(array: jax.Array) -> frozenset[str]:
    aval = jax.typeof(array)
    return frozenset(
        aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma
    )


_vary = partial(jax.lax.pcast, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary
