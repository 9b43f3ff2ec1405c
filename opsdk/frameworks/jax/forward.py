"""Forward mode. A pullback is linear in its cotangents, so its own vjp is the jvp."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.interpreters.ad import zeros_like_aval

from opsdk.errors import UnimplementedError, continued
from opsdk.frameworks.forward import check_forward_mode
from opsdk.frameworks.jax.manual import varying_alike
from opsdk.frameworks.jax.primitive import Arrays
from opsdk.frameworks.jax.pullbacks import Pullback, sharded_as

_MOST_PROBES = 1 << 14


def push(pullback: Pullback, saved: Arrays, tangents: Arrays) -> Arrays:
    """Return the outputs' tangents."""
    op, zeros = pullback.op, list(map(zeros_like_aval, pullback.outputs))
    zeros = varying_alike([*zeros, *tangents])[: len(zeros)]
    try:
        check_forward_mode(op, pullback.moving)
    except UnimplementedError as lack:
        is_grad_op = all(slot.grad_order for slot in op.schema.outputs)
        if not (is_grad_op and op.grad_op):
            raise
        count = sum(each.size for each in zeros)
        if jax.export.is_symbolic_dim(count) or count > _MOST_PROBES:
            cost = (
                f"each of {count} elements takes a backward pass, and the limit is {_MOST_PROBES}"
            )
            raise continued(lack, f", or use reverse mode twice. Otherwise {cost}") from None
        return [_probed(pullback, saved, tangents, zeros, at) for at in range(len(zeros))]
    _, transposed = jax.vjp(partial(pullback, saved), zeros)
    return list(transposed(tangents)[0])


def _probed(
    pullback: Pullback, saved: Arrays, tangents: Arrays, zeros: Arrays, output: int
) -> jax.Array:
    """Return one output's tangent by a backward pass for each of its elements.

    `jax.hessian` is forward mode through a grad op, which would otherwise need a third order. The
    passes do not depend on the tangents, so it makes them once, as `jacrev(jacrev(f))` does.
    """
    zero = zeros[output]
    positions = jnp.arange(zero.size)

    def slope(unit: complex, position: jax.Array) -> jax.Array:
        seed = zero + unit * (positions == position).reshape(zero.shape).astype(zero.dtype)
        grads = pullback(saved, [*zeros[:output], seed, *zeros[output + 1 :]])
        return sum(map(_dot, grads, tangents))

    slopes = jax.lax.map(partial(slope, 1), positions)
    if zero.dtype.kind == "c":
        slopes = slopes - 1j * jax.lax.map(partial(slope, 1j), positions)
    return sharded_as(slopes.reshape(zero.shape).astype(zero.dtype), pullback.outputs[output])


def _dot(grad: jax.Array, tangent: jax.Array) -> jax.Array:
    wide = jnp.promote_types(grad.dtype, jnp.float32)
    return (grad.astype(wide) * tangent.astype(wide)).sum().real
