"""The primitive that stands for an op's derivative, in both modes.

It is linear in the tangents. Reverse mode transposes it, and so calls only the grad op. Forward
mode evaluates it, and only then is the grad op's own gradient needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad

from opsdk.frameworks.backward import backward_of
from opsdk.frameworks.jax.batches import axis_first
from opsdk.frameworks.jax.forward import push
from opsdk.frameworks.jax.primitive import Arrays, Type, bind
from opsdk.frameworks.jax.pullbacks import OfCall, OfDerivative, Pullback
from opsdk.frameworks.jax.work import Batch, Work, in_axes

Tangents: TypeAlias = Sequence[jax.Array | None]
"""None stands for JAX's symbolic zero."""

tangent_p = Primitive("opsdk_tangent")
tangent_p.multiple_results = True


@dataclass(frozen=True, repr=False)
class Linear:
    """A derivative for each example of a batch. It takes the saved tensors, then the tangents."""

    pullback: Pullback
    batches: tuple[Batch, ...] = ()

    def __repr__(self) -> str:
        return "vmap(" * len(self.batches) + repr(self.pullback) + ")" * len(self.batches)

    @property
    def example(self) -> Self:
        return replace(self, batches=self.batches[1:])


def call_jvp(primals: Arrays, tangents: Arrays, *, work: Work) -> tuple[Arrays, Arrays]:
    outputs = bind(work, *primals)
    found = _call_tangents(work, list(primals), _without_zeros(tangents), outputs)
    return outputs, _with_zeros(found, outputs)


def _call_tangents(work: Work, primals: Arrays, tangents: Tangents, outputs: Arrays) -> Tangents:
    if work.batches:
        axes = in_axes(work.batches[0])
        each = jax.vmap(partial(_call_tangents, work.example), (axes, axes, 0))
        return list(each(primals, tangents, outputs))
    call = work.call
    backward = backward_of(call, call.output_slots(lambda: work.plan(primals).outputs))
    backward.warn_of_constants(outputs, _is_inexact)
    if backward.gradient is not None:  # An input that it has no gradient for is a constant.
        pairs = zip(tangents, call.owners(), strict=True)
        tangents = [it if index in backward.gradient.wrt else None for it, index in pairs]
    given = [each for each in tangents if each is not None]
    varied = [n for n, it in enumerate(outputs) if _is_inexact(it) and n not in backward.constant]
    if not (given and varied):
        return [None] * len(outputs)
    pullback = OfCall(
        call,
        backward,
        inputs=tuple(None if each is None else jax.typeof(each) for each in tangents),
        results=tuple(map(jax.typeof, outputs)),
        varied=tuple(varied),
    )
    saved = [(*primals, *outputs)[at] for at in backward.saved]
    found = dict(zip(varied, tangent_p.bind(*saved, *given, linear=Linear(pullback)), strict=True))
    return list(map(found.get, range(len(outputs))))


def evaluate(*operands: jax.Array, linear: Linear) -> Arrays:
    if linear.batches:
        each = jax.vmap(partial(evaluate, linear=linear.example), in_axes(linear.batches[0]))
        return list(each(*operands))
    count = linear.pullback.saved_count
    return push(linear.pullback, list(operands[:count]), list(operands[count:]))


def output_types(*types: Type, linear: Linear) -> list[Type]:
    if not linear.batches:
        return linear.pullback.outputs
    batch = linear.batches[0]
    first = types[batch.index(True)]
    examples = (_without_axis(it) if batch[at] else it for at, it in enumerate(types))
    return [_with_axis(it, first) for it in output_types(*examples, linear=linear.example)]


def add_batch(
    operands: Arrays, dims: Sequence[int | None], *, linear: Linear
) -> tuple[Arrays, list[int]]:
    moved, batch = axis_first(operands, dims)
    outputs = tangent_p.bind(*moved, linear=replace(linear, batches=(batch, *linear.batches)))
    return outputs, [0] * len(outputs)


def transpose(cotangents: Arrays, *operands: jax.Array, linear: Linear) -> Tangents:
    if all(each is None for each in _without_zeros(cotangents)):
        return [None] * len(operands)
    count = linear.pullback.saved_count
    grads = _pull(linear, list(operands[:count]), list(map(ad.instantiate_zeros, cotangents)))
    pairs = zip(operands, [None] * count + grads, strict=True)
    return [grad if ad.is_undefined_primal(operand) else None for operand, grad in pairs]


def _pull(linear: Linear, saved: Arrays, cotangents: Arrays) -> Arrays:
    if not linear.batches:
        return linear.pullback(saved, cotangents)
    batch, count = linear.batches[0], len(saved)
    each = jax.vmap(partial(_pull, linear.example), (in_axes(batch[:count]), 0))
    pairs = zip(each(saved, cotangents), batch[count:], strict=True)
    return [grad if has_axis else grad.sum(0) for grad, has_axis in pairs]


def jvp(operands: Arrays, dots: Arrays, *, linear: Linear) -> tuple[Arrays, Arrays]:
    outputs = tangent_p.bind(*operands, linear=linear)
    return outputs, _second_tangents(linear, list(operands), _without_zeros(dots))


def _second_tangents(linear: Linear, operands: Arrays, dots: Tangents) -> Arrays:
    """By the product rule, one term is for the tangents' change and one for the point's."""
    if linear.batches:
        axes = in_axes(linear.batches[0])
        return list(
            jax.vmap(partial(_second_tangents, linear.example), (axes, axes))(operands, dots)
        )
    count, terms = linear.pullback.saved_count, []
    if any(dot is not None for dot in dots[count:]):
        pairs = zip(dots[count:], operands[count:], strict=True)
        filled = [jnp.zeros_like(tangent) if dot is None else dot for dot, tangent in pairs]
        terms.append(tangent_p.bind(*operands[:count], *filled, linear=linear))
    if moved := {at: dot for at, dot in enumerate(dots[:count]) if dot is not None}:
        second = Linear(OfDerivative(linear.pullback, tuple(moved), len(operands)))
        terms.append(tangent_p.bind(*operands, *moved.values(), linear=second))
    return [sum(rest, first) for first, *rest in zip(*terms, strict=True)]


def _is_inexact(array: jax.Array) -> bool:
    return bool(jnp.issubdtype(jax.typeof(array).dtype, jnp.inexact))


def _without_zeros(tangents: Arrays) -> Tangents:
    return [None if isinstance(it, ad.Zero) or not _is_inexact(it) else it for it in tangents]


def _with_zeros(tangents: Tangents, primals: Arrays) -> Arrays:
    return [
        ad.Zero(jax.typeof(primal).to_tangent_aval()) if tangent is None else tangent
        for tangent, primal in zip(tangents, primals, strict=True)
    ]


def _without_axis(like: Type) -> Type:
    spec = jax.sharding.PartitionSpec(*like.sharding.spec[1:])
    return like.update(shape=like.shape[1:], sharding=like.sharding.update(spec=spec))


def _with_axis(like: Type, batched: Type) -> Type:
    """Return `like` with the first axis of `batched` before its own."""
    spec = jax.sharding.PartitionSpec(batched.sharding.spec[0], *like.sharding.spec)
    sharding = (batched if like.sharding.mesh.empty else like).sharding.update(spec=spec)
    shape = (batched.shape[0], *like.shape)
    return batched.update(shape=shape, dtype=like.dtype, weak_type=False, sharding=sharding)
