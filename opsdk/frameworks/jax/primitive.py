"""The one JAX primitive, whose parameter is a flat call: its evaluation, types and batching."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from numpy.typing import NDArray

from opsdk.dtypes import ALL, DType, as_dtype
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import Form
from opsdk.frameworks.jax import lowering
from opsdk.runtime.call import Spec, flatten, members

opsdk_p = Primitive("opsdk")
opsdk_p.multiple_results = True


def dtype_of(array: Any) -> DType:
    if array.dtype not in ALL:
        raise InvalidTypeError(f"opsdk has no dtype {array.dtype}; it has {ALL}")
    return as_dtype(array.dtype)


def to_numpy(array: Any) -> NDArray[Any]:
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


def infer(call: FlatCall, arrays: Sequence[Any]) -> list[Any]:
    with named_errors(call.op.name):
        specs = [Spec(dtype_of(array), array.shape) for array in arrays]
    return call.infer(specs)


def output_form(call: FlatCall, arrays: Sequence[Any]) -> Form:
    return call.output_form(lambda: infer(call, arrays))


def _evaluate(*arrays: Any, call: FlatCall) -> list[Any]:
    """Outside `jit` nothing is compiled: a new attr costs nothing, and errors keep their types."""
    with named_errors(call.op.name):
        views = [to_numpy(it if isinstance(it, jax.Array) else jnp.asarray(it)) for it in arrays]
    if any(slot.optional for slot in call.op.schema.outputs):
        outputs = call.run_as_inferred(views, infer(call, views))
    else:
        outputs = flatten(call.run(views))
    placed = (it for it in arrays if getattr(it, "committed", False) and len(it.devices()) == 1)
    return list(jax.device_put(outputs, next((it.device for it in placed), None)))


def _abstract(*avals: Any, call: FlatCall) -> list[Any]:
    outputs = infer(call, avals)
    for slot, specs in zip(call.op.schema.outputs, outputs, strict=True):
        if any(-1 in spec.shape for spec in members(specs)):
            raise InvalidArgumentError(
                f"{call.op.name}: the size of output '{slot.name}' depends on the data, and "
                "jax.jit, vmap and scan need static shapes; call the op outside them"
            )
    whole = avals[0].sharding.update(spec=jax.sharding.PartitionSpec())
    like = partial(avals[0].update, weak_type=False, sharding=whole)
    return [
        like(shape=shape, dtype=jax.dtypes.canonicalize_dtype(dtype))
        for dtype, shape in flatten(outputs)
    ]


def _batch(arrays: Sequence[Any], dims: Sequence[int | None], *, call: FlatCall) -> Any:
    batches = {n: jnp.moveaxis(arrays[n], dim, 0) for n, dim in enumerate(dims) if dim is not None}

    def bind(replaced: dict[int, Any]) -> Any:
        return opsdk_p.bind(*(replaced.get(n, it) for n, it in enumerate(arrays)), call=call)

    if call.maps_elements:
        rank = max(jnp.ndim(it) - (n in batches) for n, it in enumerate(arrays))
        outputs = bind({n: it[:, *[None] * (rank + 1 - it.ndim)] for n, it in batches.items()})
    else:
        outputs = jax.lax.map(bind, batches)
    return outputs, [0] * len(outputs)


opsdk_p.def_impl(_evaluate)
opsdk_p.def_abstract_eval(_abstract)
batching.primitive_batchers[opsdk_p] = _batch
mlir.register_lowering(opsdk_p, lowering.refuse)
mlir.register_lowering(opsdk_p, lowering.lower, platform="cpu", cacheable=False)
