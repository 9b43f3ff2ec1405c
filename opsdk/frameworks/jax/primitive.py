"""The one JAX primitive, whose parameter is a pure call: its evaluation, types and batching."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from opsdk.dtypes import ALL, DType, HostArray, as_dtype
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.frameworks.batching import one_call, summed_tensors
from opsdk.frameworks.jax import lowering
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape, Spec

opsdk_p = Primitive("opsdk")
opsdk_p.multiple_results = True


def dtype_of(array: jax.Array) -> DType:
    if array.dtype not in ALL:
        raise InvalidTypeError(f"opsdk has no dtype {array.dtype}; it has {ALL}")
    return as_dtype(array.dtype)


def to_numpy(array: jax.Array) -> HostArray:
    if isinstance(array, jax.core.Tracer):
        raise InvalidArgumentError(
            "the values of a traced JAX array are not known; pass Python's own values or a NumPy "
            "array, or make it a static argument"
        )
    dtype_of(array)
    for device in array.devices():
        if device.platform != "cpu":
            raise InvalidArgumentError(
                f"the array is on {device}, for which opsdk has no backend; move it to the CPU"
            )
    return np.asarray(array)


def infer(call: PureCall, arrays: Sequence[jax.Array]) -> Flat[Spec]:
    with named_errors(call.op.name):
        specs = [Spec(dtype_of(array), array.shape) for array in arrays]
    return call.plan(specs).outputs


def _evaluate(*arrays: jax.Array, call: PureCall) -> list[jax.Array]:
    """Outside `jit` nothing is compiled: a new attr costs nothing, and errors keep their types."""
    with named_errors(call.op.name):
        views = [to_numpy(it if isinstance(it, jax.Array) else jnp.asarray(it)) for it in arrays]
    may_omit = any(slot.optional for slot in call.op.schema.outputs)
    outputs = (call.run_as_inferred if may_omit else call.run)(views).tensors
    placed = (it for it in arrays if getattr(it, "committed", False) and len(it.devices()) == 1)
    return list(jax.device_put(outputs, next((it.device for it in placed), None)))


def _abstract(*avals: jax.core.ShapedArray, call: PureCall) -> list[jax.core.ShapedArray]:
    outputs = infer(call, avals)
    for index, slot in enumerate(call.op.schema.outputs):
        if any(-1 in spec.shape for spec in outputs.slot(index)):
            raise InvalidArgumentError(
                f"{call.op.name}: the size of output '{slot.name}' depends on the data, and "
                "jax.jit, vmap and scan need static shapes; call the op outside them"
            )
    whole = avals[0].sharding.update(spec=jax.sharding.PartitionSpec())
    like = partial(avals[0].update, weak_type=False, sharding=whole)
    return [
        like(shape=shape, dtype=jax.dtypes.canonicalize_dtype(dtype))
        for dtype, shape in outputs.tensors
    ]


def _batch(
    arrays: Sequence[jax.Array], dims: Sequence[int | None], *, call: PureCall
) -> tuple[list[jax.Array], list[int]]:
    batches = {n: jnp.moveaxis(arrays[n], dim, 0) for n, dim in enumerate(dims) if dim is not None}

    def bind(replaced: dict[int, jax.Array]) -> list[jax.Array]:
        operands = (replaced.get(n, it) for n, it in enumerate(arrays))
        return list(opsdk_p.bind(*operands, call=call))

    def outputs_for(shapes: Sequence[Shape]) -> Sequence[Spec]:
        dtypes = (jax.typeof(it).dtype for it in arrays)
        return infer(call, list(map(jax.ShapeDtypeStruct, shapes, dtypes))).tensors

    size = len(next(iter(batches.values())))
    examples = [
        batches[n].shape[1:] if n in batches else jnp.shape(it) for n, it in enumerate(arrays)
    ]
    if whole := one_call(call, examples, size, outputs_for):
        shared = {*summed_tensors(call)} - {*batches}
        repeated = {n: jnp.broadcast_to(arrays[n], whole.inputs[n]) for n in shared}
        padded = {n: batch.reshape(whole.inputs[n]) for n, batch in batches.items()}
        outputs = whole.stacked(bind(repeated | padded))
    else:
        outputs = jax.lax.map(bind, batches)
    return outputs, [0] * len(outputs)


opsdk_p.def_impl(_evaluate)
opsdk_p.def_abstract_eval(_abstract)
batching.primitive_batchers[opsdk_p] = _batch
mlir.register_lowering(opsdk_p, lowering.refuse)
mlir.register_lowering(opsdk_p, lowering.lower, platform="cpu", cacheable=False)
