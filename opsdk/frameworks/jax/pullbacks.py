"""Derivatives as a grad op gives them: maps from the outputs' cotangents to the inputs'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.interpreters.ad import zeros_like_aval

from opsdk.call.op import Op
from opsdk.frameworks.backward import Backward, no_grad_op, summed_axes
from opsdk.frameworks.jax.primitive import Arrays, Type, apply
from opsdk.frameworks.pure import PureCall


@dataclass(frozen=True, repr=False)
class OfCall:
    """The derivative of a call, at the tensors that its backward pass saves."""

    call: PureCall
    backward: Backward
    inputs: tuple[Type | None, ...]
    """The type of each input tensor that has a tangent."""
    results: tuple[Type, ...]
    """The types of all the outputs."""
    varied: tuple[int, ...]
    """The positions of the outputs that get a tangent."""

    def __repr__(self) -> str:
        return repr(self.call)

    @property
    def op(self) -> Op:
        return self.call.op

    @property
    def saved_count(self) -> int:
        return len(self.backward.saved)

    @property
    def outputs(self) -> list[Type]:
        return [self.results[at] for at in self.varied]

    @property
    def moving(self) -> set[int]:
        """The indices of the op's inputs that have a tangent."""
        pairs = zip(self.call.owners(), self.inputs, strict=True)
        return {index for index, like in pairs if like is not None}

    def __call__(self, saved: Arrays, cotangents: Arrays) -> Arrays:
        """JAX's cotangents are the conjugates of the gradients that a grad op deals in."""
        given = dict(zip(self.varied, map(jnp.conj, cotangents), strict=True))
        seeds = [given[at] if at in given else _zeros(it) for at, it in enumerate(self.results)]
        saved = list(map(jnp.asarray, saved))  # JAX may have kept a scalar as Python's own.
        grads = self.backward(apply, self.call, saved, seeds)
        pairs = zip(grads, self.inputs, strict=True)
        return [_as_cotangent(self.op.name, grad, like) for grad, like in pairs if like is not None]


@dataclass(frozen=True, repr=False)
class OfDerivative:
    """How the tangents that a derivative gives change with the point at which it is taken.

    It saves what that derivative saves, and then the tangents that were passed to it.
    """

    inner: "Pullback"
    moved: tuple[int, ...]
    """The positions of the saved tensors that have a tangent."""
    saved_count: int

    def __repr__(self) -> str:
        return f"jvp({self.inner})"

    @property
    def op(self) -> Op:
        """The op whose grad op it calls last."""
        if (grad_op := self.inner.op.grad_op) is None:
            raise no_grad_op(self.inner.op.name)
        return grad_op

    @property
    def outputs(self) -> list[Type]:
        return self.inner.outputs

    @property
    def moving(self) -> set[int]:
        return set(range(len(self.op.schema.inputs)))

    def __call__(self, saved: Arrays, cotangents: Arrays) -> Arrays:
        point, tangents = saved[: self.inner.saved_count], saved[self.inner.saved_count :]

        def pull(moved: Sequence[jax.Array]) -> Arrays:
            replaced = dict(zip(self.moved, moved, strict=True))
            return self.inner([replaced.get(at, it) for at, it in enumerate(point)], cotangents)

        _, transposed = jax.vjp(pull, [point[at] for at in self.moved])
        return list(transposed(tangents)[0])


Pullback: TypeAlias = OfCall | OfDerivative


def _zeros(like: Type) -> jax.Array:
    """The gradient of a constant output, which a grad op may read all the same."""
    is_inexact = jnp.issubdtype(like.dtype, jnp.inexact)
    return zeros_like_aval(like if is_inexact else like.update(dtype=jnp.result_type(int)))


def _as_cotangent(name: str, grad: jax.Array | None, like: Type) -> jax.Array:
    if grad is None:
        return zeros_like_aval(like)
    if grad.shape != like.shape:
        grad = grad.sum(summed_axes(name, like.shape, grad.shape)).reshape(like.shape)
    grad = sharded_as(grad, like)
    return (jnp.conj(grad) if like.dtype.kind == "c" else grad.real).astype(like.dtype)


def sharded_as(array: jax.Array, like: Type) -> jax.Array:
    if jax.typeof(array).sharding.spec == like.sharding.spec:
        return array
    if like.sharding.mesh.empty:  # It was on no mesh, and met an array that is.
        return jax.sharding.reshard(
            array, jax.typeof(array).sharding.update(spec=like.sharding.spec)
        )
    return jax.sharding.reshard(array, like.sharding)
