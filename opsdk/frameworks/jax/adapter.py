"""Calls on JAX's arrays and tracers, and the rules by which JAX transforms them."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim
from jax.interpreters import ad, batching, mlir

from opsdk.call.op import Op
from opsdk.declare.attrs import Attr, AttrValue
from opsdk.dtypes import DType, HostArray, as_dtype
from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.functional import FunctionalAdapter
from opsdk.frameworks.jax import batches, eager, lowering, primitive, tangents
from opsdk.frameworks.jax.dtypes import check_constants, promoted
from opsdk.frameworks.jax.primitive import Arrays, opsdk_p
from opsdk.frameworks.jax.tangents import tangent_p
from opsdk.frameworks.jax.work import dtype_of
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat


class JaxAdapter(FunctionalAdapter):
    name = "jax"

    def accepts(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def dtype(self, tensor: jax.Array) -> DType:
        return dtype_of(tensor)

    def to_numpy(self, tensor: jax.Array) -> HostArray:
        return eager.to_numpy(tensor)

    def from_numpy(self, array: HostArray) -> jax.Array:
        return jnp.asarray(np.asarray(array, as_dtype(array.dtype)))

    def coerce(self, attr: Attr, value: object) -> AttrValue:
        """A symbolic size may stand for a number. A 1 takes its place while the attr is checked."""
        given = list(value) if isinstance(value, list | tuple) else [value]
        if attr.scalar not in (int, float) or not any(map(is_symbolic_dim, given)):
            return attr.coerce(value)
        if not isinstance(value, list | tuple):
            attr.coerce(1)
            return cast(AttrValue, value)
        checked = attr.coerce([1 if is_symbolic_dim(each) else each for each in given])
        pairs = zip(given, cast(list[object], checked), strict=True)
        return cast(AttrValue, [each if is_symbolic_dim(each) else plain for each, plain in pairs])

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        if out is not None:
            raise InvalidArgumentError(f"{op.name}: JAX's arrays are immutable; leave out out=")
        inputs = [jnp.asarray(each) if is_symbolic_dim(each) else each for each in inputs]
        call, arrays = self.split(op, inputs, attrs)
        check_constants(op, inputs)
        return self.apply(call, promoted(call, arrays)).result()

    def apply(self, call: PureCall, tensors: Arrays) -> Flat[jax.Array]:
        return primitive.apply(call, tensors)


ADAPTER = JaxAdapter()

opsdk_p.def_impl(eager.evaluate)
opsdk_p.def_abstract_eval(primitive.output_types)
batching.primitive_batchers[opsdk_p] = batches.add_batch
ad.primitive_jvps[opsdk_p] = tangents.call_jvp
mlir.register_lowering(opsdk_p, lowering.lower, cacheable=False)

tangent_p.def_impl(tangents.evaluate)
tangent_p.def_abstract_eval(tangents.output_types)
batching.primitive_batchers[tangent_p] = tangents.add_batch
ad.primitive_jvps[tangent_p] = tangents.jvp
ad.primitive_transposes[tangent_p] = tangents.transpose
mlir.register_lowering(tangent_p, mlir.lower_fun(tangents.evaluate), cacheable=False)
