"""Calls on JAX's arrays and tracers, with their reverse-mode derivatives."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from opsdk.call.op import Op
from opsdk.call.wrapping import as_result
from opsdk.dtypes import DType, as_dtype
from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.backward import Backward, backward_of, summed_axes
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import join
from opsdk.frameworks.functional import FunctionalAdapter
from opsdk.frameworks.jax import primitive
from opsdk.frameworks.jax.primitive import opsdk_p
from opsdk.runtime.call import flatten


class JaxAdapter(FunctionalAdapter):
    name = "jax"

    def accepts(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def dtype(self, tensor: Any) -> DType:
        return primitive.dtype_of(tensor)

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return primitive.to_numpy(tensor)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return jnp.asarray(np.asarray(array, as_dtype(array.dtype)))

    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        if out is not None:
            raise InvalidArgumentError(f"{op.name}: JAX's arrays are immutable; leave out out=")
        call, arrays = self.flatten(op, inputs, attrs)
        return as_result(self.apply(call, _promoted(arrays)))

    def apply(self, call: FlatCall, tensors: list[Any]) -> list[Any]:
        form = primitive.output_form(call, tensors)
        if not any(isinstance(each, jax.core.Tracer) for each in tensors):
            return join(form, opsdk_p.bind(*tensors, call=call))
        tensors = _varying_alike(tensors)
        outputs = flatten(primitive.infer(call, tensors))
        if not any(jnp.issubdtype(spec.dtype, jnp.inexact) for spec in outputs):
            return join(form, opsdk_p.bind(*jax.lax.stop_gradient(tensors), call=call))
        backward = backward_of(call.op, call.form, form)
        likes = tuple(map(jax.typeof, tensors))
        results = list(_differentiable(call, backward, likes, *tensors))
        for index in backward.constant:
            results[index] = jax.lax.stop_gradient(results[index])
        return join(form, results)


ADAPTER = JaxAdapter()


def _promoted(arrays: list[Any]) -> list[Any]:
    """`jit` turns a Python number into a weakly typed scalar, which must still act as one."""

    def is_number(array: Any) -> bool:
        return isinstance(array, jax.core.Tracer) and array.weak_type and not array.shape

    lead = next((each for each in arrays if not is_number(each)), None)
    if lead is None:
        return arrays
    return [it.astype(jnp.result_type(it, lead)) if is_number(it) else it for it in arrays]


def _varying_alike(arrays: list[Any]) -> list[Any]:
    """Within `shard_map`, an output varies over each mesh axis that any input varies over."""
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    union = frozenset().union(*axes)
    return [
        jax.lax.pcast(array, tuple(sorted(union - own)), to="varying") if own != union else array
        for array, own in zip(arrays, axes, strict=True)
    ]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _differentiable(call: FlatCall, backward: Backward, likes: Any, *arrays: Any) -> Any:
    return opsdk_p.bind(*arrays, call=call)


def _forward(call: FlatCall, backward: Backward, likes: Any, *arrays: Any) -> Any:
    outputs = _differentiable(call, backward, likes, *arrays)  # A second order differentiates this.
    return outputs, [(*arrays, *outputs)[index] for index in backward.saved]


def _backward(
    call: FlatCall, backward: Backward, likes: Sequence[Any], saved: Any, cotangents: Any
) -> tuple[Any, ...]:
    """JAX's cotangents are the conjugates of the gradients that a grad op deals in."""
    saved = list(map(jnp.asarray, saved))  # JAX may have kept a scalar as Python's own.
    grads = backward(ADAPTER.apply, call.attrs, saved, list(map(_as_gradient, cotangents)))
    return tuple(_as_cotangent(call.op.name, *pair) for pair in zip(grads, likes, strict=True))


_differentiable.defvjp(_forward, _backward)


def _as_gradient(cotangent: Any) -> Any:
    if cotangent.dtype == jax.dtypes.float0:  # That of an output which holds integers.
        return jnp.zeros(cotangent.shape, int)
    return jnp.conj(cotangent)


def _as_cotangent(name: str, grad: Any, like: Any) -> Any:
    if grad is None or not jnp.issubdtype(like.dtype, jnp.inexact):
        return None
    if grad.shape != like.shape:
        grad = grad.sum(summed_axes(name, like.shape, grad.shape)).reshape(like.shape)
    if any(like.sharding.spec):
        grad = jax.sharding.reshard(grad, like.sharding)
    return (jnp.conj(grad) if like.dtype.kind == "c" else grad.real).astype(like.dtype)
