"""The JAX primitive that stands for a call of any op, and the types of its results."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import jax
from jax.extend.core import Primitive

from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.jax import manual
from opsdk.frameworks.jax.dtypes import allowing_32_bits
from opsdk.frameworks.jax.layout import explicit_layout
from opsdk.frameworks.jax.work import Work
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat

Arrays: TypeAlias = list[jax.Array]
Type: TypeAlias = jax.core.ShapedArray

opsdk_p = Primitive("opsdk")
opsdk_p.multiple_results = True


def bind(work: Work, *arrays: jax.Array) -> Arrays:
    return list(opsdk_p.bind(*arrays, work=work))


def apply(call: PureCall, arrays: Arrays) -> Flat[jax.Array]:
    work = Work(allowing_32_bits(call))
    if any(isinstance(each, jax.core.Tracer) for each in arrays):
        manual.check_index(call, arrays)
        arrays = manual.varying_alike(arrays)
    return Flat(call.output_slots(lambda: work.plan(arrays).outputs), bind(work, *arrays))


def output_types(*types: Type, work: Work) -> list[Type]:
    _check_static(work, types)
    outputs = work.outputs(types)
    if work.is_shard:  # It lies on one device, whatever mesh the thread that traces it has set.
        shardings = [None] * len(outputs)
    elif layout := explicit_layout(work, types):
        shardings = layout.output_shardings
    else:
        shardings = [types[0].sharding.update(spec=jax.sharding.PartitionSpec())] * len(outputs)
    like = partial(types[0].update, weak_type=False)
    return [
        like(shape=shape, dtype=jax.dtypes.canonicalize_dtype(dtype), sharding=sharding)
        for (dtype, shape), sharding in zip(outputs, shardings, strict=True)
    ]


def _check_static(work: Work, types: Sequence[Type]) -> None:
    op, outputs = work.call.op, work.plan(types).outputs
    for index, slot in enumerate(op.schema.outputs):
        if any(-1 in spec.shape for spec in outputs.slot(index)):
            raise InvalidArgumentError(
                f"{op.name}: the size of output '{slot.name}' depends on the data, and "
                "jax.jit, vmap and scan need static shapes; call the op outside them"
            )
