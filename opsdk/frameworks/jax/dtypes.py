"""Keeping to a plan's rules for dtypes, though JAX traces Python's numbers and lacks 64 bits."""

from collections.abc import Sequence

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from opsdk.call.op import Op
from opsdk.call.plan import Plan
from opsdk.call.plugins import leaves
from opsdk.dtypes import DType, HostArray, as_dtype
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import kind_rank
from opsdk.runtime.shapes import Shaped, Spec

# Older releases of JAX keep it elsewhere.
enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def _fixed_dtypes(call: PureCall) -> list[DType | None]:
    """Return for each of a call's tensors the dtype that its input is declared with, if any."""
    return list(map(call.op.schema.fixed_dtypes.get, call.owners()))


def _is_number(array: jax.Array) -> bool:
    return isinstance(array, jax.core.Tracer) and array.weak_type and not array.shape


def promoted(call: PureCall, arrays: list[jax.Array]) -> list[jax.Array]:
    """`jit` turns a Python number into a weakly typed scalar, which must still act as one."""
    if not any(map(_is_number, arrays)):
        return arrays
    pairs = list(zip(arrays, _fixed_dtypes(call), strict=True))
    free = [array for array, fixed in pairs if fixed is None and not _is_number(array)]
    leads = free if call.op.schema.promotes else free[:1]

    def typed(number: jax.Array, fixed: DType | None) -> jax.Array:
        if fixed is None:
            return number.astype(jnp.result_type(number, *leads)) if leads else number
        fits = kind_rank(number.dtype) <= kind_rank(fixed)  # If not, the plan refuses it.
        return number.astype(jax.dtypes.canonicalize_dtype(fixed)) if fits else number

    return [typed(array, fixed) if _is_number(array) else array for array, fixed in pairs]


class _NarrowedCall(PureCall):
    """A call whose arrays have 32 bits where the op declares 64. The kernel gets them widened."""

    def plan(self, tensors: Sequence[Shaped], *, is_symbolic: bool = False) -> Plan:
        specs = map(Spec, self._widened(tensors), (each.shape for each in tensors))
        return super().plan(list(specs), is_symbolic=is_symbolic)

    def run(self, arrays: Sequence[HostArray]) -> Flat[HostArray]:
        pairs = zip(arrays, self._widened(arrays), strict=True)
        return super().run([array.astype(dtype, copy=False) for array, dtype in pairs])

    def _widened(self, tensors: Sequence[Shaped]) -> list[DType]:
        return [
            fixed if fixed is not None and tensor.dtype == _halved(fixed) else tensor.dtype
            for tensor, fixed in zip(tensors, _fixed_dtypes(self), strict=True)
        ]


def _halved(dtype: DType) -> DType:
    """What JAX has in its place. The setting is not asked, as XLA calls back on its own threads."""
    is_wide = dtype.itemsize == (16 if dtype.kind == "c" else 8)
    return np.dtype(f"{dtype.kind}{dtype.itemsize // 2}") if is_wide else dtype


def check_constants(op: Op, inputs: Sequence[object]) -> None:
    """Warn of NumPy's integers among a call's inputs, if JAX is about to wrap them to 32 bits."""
    for slot, given in zip(op.schema.inputs, inputs, strict=True):
        for each in leaves(given) if slot.vec else [given]:
            if not (isinstance(each, np.ndarray | np.generic) and each.dtype.kind in "iu"):
                continue
            narrow = jax.dtypes.canonicalize_dtype(as_dtype(each.dtype))
            if narrow != each.dtype and (each.astype(narrow) != each).any():
                op.declaration.warnings.give(
                    "number",
                    f"JAX converts the input '{slot.name}' to {narrow}, which cannot hold its "
                    "values. Turn on jax_enable_x64, or pass a Python number to an input that is "
                    "declared with SetInputDtypes, on the grad op too",
                )


def allowing_32_bits(call: PureCall) -> PureCall:
    """Unless x64 is on, no array could have the dtype of an input that is declared as int64."""
    if not call.op.schema.input_dtypes or jax.config.jax_enable_x64:
        return call
    return _NarrowedCall(call.op, call.slots, call.numbers, call.attrs)
