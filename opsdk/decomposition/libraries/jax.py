"""JAX. A new array is on no device of its own, and so follows those that it meets."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from opsdk.compiler.tensors import Kind
from opsdk.decomposition.libraries.portable import Array, Library, Size, Step
from opsdk.dtypes import DType

_NUMBERS = {"b": bool, "i": int, "f": float, "c": complex}
_UPDATES: dict[Kind, str] = {"sum": "add", "max": "max", "min": "min"}


class Jax(Library):
    functions: ClassVar[Mapping[str, Callable[..., Array]]] = {
        **{name: getattr(jax.lax, name) for name in ("cbrt", "erf", "erfc", "lgamma")},
        "fmod": jnp.fmod,
        "sigmoid": jax.lax.logistic,
    }

    def __init__(self, xp: Any, arrays: Sequence[jax.Array]) -> None:
        super().__init__(xp, None)
        self._arrays = arrays

    def has(self, dtype: DType) -> bool:
        return bool(jax.dtypes.canonicalize_dtype(dtype) == dtype)

    def native(self, dtype: DType) -> DType:
        return dtype

    def astype(self, array: Array, dtype: DType) -> Array:
        return jax.lax.convert_element_type(array, dtype)  # Its type is then not weak.

    def scalar(self, number: object, dtype: DType) -> Array:
        return jnp.asarray(number, dtype)

    def adopt(self, array: Array) -> Array:
        return array if isinstance(array, jax.Array) else super().adopt(array)

    def result(self, array: Array, dtype: DType) -> Array:
        return self.astype(array, jax.dtypes.canonicalize_dtype(dtype))

    def is_natural(self, size: Size) -> bool:
        try:
            return bool(size >= 0)
        except jax.errors.InconclusiveDimensionOperation:
            return False

    def larger(self, a: Size, b: Size) -> Size:
        return jax.core.max_dim(a, b)

    def number_type(self, value: Any) -> type | None:
        if jax.export.is_symbolic_dim(value):
            return int
        is_number = isinstance(value, jax.core.Tracer) and value.weak_type and not value.shape
        return _NUMBERS.get(value.dtype.kind) if is_number else None

    @property
    def may_differentiate(self) -> bool:
        """What `jit` traces may be differentiated later. If not, XLA drops what was added."""
        return any(isinstance(each, jax.core.Tracer) for each in self._arrays)

    def stop_gradient(self, array: Array) -> Array:
        return jax.lax.stop_gradient(array)

    def take_along(self, array: Array, index: Array) -> Array:
        return jnp.take_along_axis(array, index, axis=-1, mode="promise_in_bounds")

    def scatter(self, kind: Kind, start: Array, index: Array, values: Array) -> Array:
        def one_row(row: Array, at: Array, own: Array) -> Array:
            return getattr(row.at[at], _UPDATES[kind])(own, mode="promise_in_bounds")

        return jnp.vectorize(one_row, signature="(n),(k),(k)->(n)")(start, index, values)

    def repeated(self, step: Step, arrays: list[Array], shifts: Sequence[int]) -> list[Array]:
        """A loop compiles quickly, and skips the steps that a call's length does not need."""

        def body(state: list[Array], shift: Array) -> tuple[list[Array], None]:
            is_needed = shift < jnp.asarray(state[0].shape[-1])
            return jax.lax.cond(is_needed, step, lambda same, _: same, state, shift), None

        return list(jax.lax.scan(body, arrays, jnp.asarray(shifts, jnp.int32))[0])
