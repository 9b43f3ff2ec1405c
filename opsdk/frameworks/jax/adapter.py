"""Calls on JAX's arrays and tracers, with their reverse-mode derivatives."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from opsdk.call.op import Op
from opsdk.dtypes import DType, HostArray, as_dtype
from opsdk.errors import InvalidArgumentError, UnimplementedError
from opsdk.frameworks.backward import Backward, backward_of, summed_axes
from opsdk.frameworks.functional import FunctionalAdapter
from opsdk.frameworks.jax import primitive
from opsdk.frameworks.jax.dtypes import allowing_32_bits, check_constants, promoted
from opsdk.frameworks.jax.primitive import opsdk_p
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat

Arrays: TypeAlias = list[jax.Array]
Types: TypeAlias = Sequence[jax.core.ShapedArray]


class JaxAdapter(FunctionalAdapter):
    name = "jax"

    def accepts(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def dtype(self, tensor: jax.Array) -> DType:
        return primitive.dtype_of(tensor)

    def to_numpy(self, tensor: jax.Array) -> HostArray:
        return primitive.to_numpy(tensor)

    def from_numpy(self, array: HostArray) -> jax.Array:
        return jnp.asarray(np.asarray(array, as_dtype(array.dtype)))

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        if out is not None:
            raise InvalidArgumentError(f"{op.name}: JAX's arrays are immutable; leave out out=")
        call, arrays = self.split(op, inputs, attrs)
        check_constants(op, inputs)
        return self.apply(call, promoted(call, arrays)).result()

    def apply(self, call: PureCall, tensors: Arrays) -> Flat[jax.Array]:
        call = allowing_32_bits(call)
        if not any(isinstance(each, jax.core.Tracer) for each in tensors):
            slots = call.output_slots(lambda: primitive.infer(call, tensors))
            return Flat(slots, opsdk_p.bind(*tensors, call=call))
        if any(map(_varying_axes, tensors)) and call.uses_index:
            raise UnimplementedError(
                f"{call.op.name}: within shard_map, its OPSDK_INDEX would start again in each "
                "shard; call it on the whole array, or pass the positions as an input"
            )
        tensors = _varying_alike(tensors)
        inferred = primitive.infer(call, tensors)
        if not any(jnp.issubdtype(spec.dtype, jnp.inexact) for spec in inferred.tensors):
            return Flat(inferred.slots, opsdk_p.bind(*jax.lax.stop_gradient(tensors), call=call))
        backward = backward_of(call, inferred.slots)
        likes = tuple(map(jax.typeof, tensors))
        results = list(_differentiable(call, backward, likes, *tensors))
        for position in backward.constant:
            results[position] = jax.lax.stop_gradient(results[position])
        return Flat(inferred.slots, results)


ADAPTER = JaxAdapter()


def _varying_alike(arrays: Arrays) -> Arrays:
    """Within `shard_map`, an output varies over each mesh axis that any input varies over."""
    axes = list(map(_varying_axes, arrays))
    union = frozenset().union(*axes)
    return [
        _vary(array, tuple(sorted(union - own))) if own != union else array
        for array, own in zip(arrays, axes, strict=True)
    ]


# Older releases of JAX have other names for these two.
def _varying_axes(array: jax.Array) -> Any:
    aval = jax.typeof(array)
    return aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma


_vary = partial(jax.lax.pcast, to="varying") if hasattr(jax.lax, "pcast") else jax.lax.pvary


@partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _differentiable(call: PureCall, backward: Backward, likes: Types, *arrays: jax.Array) -> Arrays:
    return list(opsdk_p.bind(*arrays, call=call))


def _forward(
    call: PureCall, backward: Backward, likes: Types, *arrays: jax.Array
) -> tuple[Arrays, Arrays]:
    outputs = _differentiable(call, backward, likes, *arrays)  # A second order differentiates this.
    backward.warn_of_constants(outputs, lambda it: jnp.issubdtype(it.dtype, jnp.inexact))
    return outputs, [(*arrays, *outputs)[index] for index in backward.saved]


def _backward(
    call: PureCall, backward: Backward, likes: Types, saved: Arrays, cotangents: Arrays
) -> tuple[jax.Array, ...]:
    """JAX's cotangents are the conjugates of the gradients that a grad op deals in."""
    saved = list(map(jnp.asarray, saved))  # JAX may have kept a scalar as Python's own.
    grads = backward(ADAPTER.apply, call, saved, list(map(_as_gradient, cotangents)))
    return tuple(_as_cotangent(call.op.name, *pair) for pair in zip(grads, likes, strict=True))


_differentiable.defvjp(_forward, _backward)


def _as_gradient(cotangent: jax.Array) -> jax.Array:
    if cotangent.dtype == jax.dtypes.float0:  # That of an output which holds integers.
        return jnp.zeros(cotangent.shape, int)
    return jnp.conj(cotangent)


def _as_cotangent(name: str, grad: jax.Array, like: jax.core.ShapedArray) -> jax.Array:
    if grad is None or not jnp.issubdtype(like.dtype, jnp.inexact):
        return None
    if grad.shape != like.shape:
        grad = grad.sum(summed_axes(name, like.shape, grad.shape)).reshape(like.shape)
    if any(like.sharding.spec):
        grad = jax.sharding.reshard(grad, like.sharding)
    return (jnp.conj(grad) if like.dtype.kind == "c" else grad.real).astype(like.dtype)
