"""What a decomposition needs of an array library, in terms of the array API standard alone."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, ClassVar, TypeAlias

import array_api_compat
import numpy as np

from opsdk.compiler.c_types import BOOL, DOUBLE, FLOAT, INDEX, INT
from opsdk.compiler.tensors import Kind
from opsdk.dtypes import DType, as_dtype, traits
from opsdk.errors import InvalidArgumentError

Array: TypeAlias = Any
Size: TypeAlias = Any
"""An int, or a compiler's symbol for one. Ask `Library.is_natural`, and never compare it."""
Step: TypeAlias = Callable[[list[Array], int], list[Array]]


def is_one(size: Size) -> bool:
    """Compilers put no symbol for an axis that broadcasts."""
    return isinstance(size, int) and size == 1


class Library:
    """One library's arrays on one device."""

    functions: ClassVar[Mapping[str, Callable[..., Array]]] = {}
    """Its own versions of functions of C that the standard lacks."""
    lacks: Collection[str] = ()
    """The functions that have to be made of simpler ones."""

    def __init__(self, xp: Any, device: object) -> None:
        self.xp, self.device = xp, device

    # Dtypes

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.xp.__array_namespace_info__().dtypes(device=self.device))

    def has(self, dtype: DType) -> bool:
        """Whether the device has a type of 64 bits."""
        return dtype.name in self._names

    def stored(self, dtype: DType) -> DType:
        """Return the dtype that an array has here in place of this one."""
        is_wide = dtype.itemsize == 8 and dtype.kind != "c"
        if not is_wide or self.has(DOUBLE if dtype.kind == "f" else INDEX):
            return dtype
        return np.dtype(f"{dtype.kind}4")

    def held(self, dtype: DType) -> DType:
        """Return the dtype in which values of a C type are computed.

        Libraries and runtimes do little with integers that are narrow or unsigned. So the narrow
        are widened, and the others are kept as the signed integers that have their bits.
        """
        if dtype == BOOL or dtype.itemsize < 8:
            return {"bool": BOOL, "int": INT, "float": FLOAT}[traits(dtype).kind]
        return self.stored(DOUBLE if dtype.kind == "f" else INDEX)

    def native(self, dtype: DType) -> Any:
        return getattr(self.xp, traits(dtype).name)

    def dtype_of(self, array: Array) -> DType:
        own = array.dtype
        return as_dtype(own if isinstance(own, np.dtype) else str(own).rpartition(".")[2])

    def astype(self, array: Array, dtype: DType) -> Array:
        native = self.native(dtype)
        return array if array.dtype == native else self.xp.astype(array, native)

    # Making arrays

    def scalar(self, number: object, dtype: DType) -> Array:
        return self.xp.full((), number, dtype=self.native(dtype), device=self.device)

    def arithmetic(self, operator: Callable[..., Array], a: Array, b: Array) -> Array:
        return operator(a, b)

    def arange(self, count: Size) -> Array:
        return self.xp.arange(count, dtype=self.native(self.held(INDEX)), device=self.device)

    def adopt(self, array: Array) -> Array:
        """Return one of its own arrays, or one of NumPy's, as an array on the device."""
        if array_api_compat.is_numpy_array(array):
            host = np.array(array, self.stored(self.dtype_of(array)))
            return self.xp.asarray(host, device=self.device)
        if (other := array_api_compat.device(array)) != self.device:
            raise InvalidArgumentError(f"the inputs are on {self.device} and {other}; move one")
        return array

    def result(self, array: Array, dtype: DType) -> Array:
        """Return an array that shares no memory with an input, and repeats none of its own."""
        return self.xp.astype(array, self.native(self.stored(dtype)), copy=True)

    # Symbols and gradients

    def is_natural(self, size: Size) -> bool:
        """Whether a size is surely not negative."""
        return bool(size >= 0)

    def is_empty(self, size: Size) -> bool:
        """Whether a size is surely 0 or less."""
        return self.is_natural(-size)

    def larger(self, a: Size, b: Size) -> Size:
        return max(a, b)

    def number_type(self, value: object) -> type | None:
        """Return the type of the Python number for which a compiler has put this, if it has."""
        return None

    def plannable(self, shapes: Sequence[Sequence[Size]]) -> list[tuple[Size, ...]]:
        """Return a call's shapes as inference can take them."""
        return list(map(tuple, shapes))

    @property
    def may_differentiate(self) -> bool:
        return False

    def stop_gradient(self, array: Array) -> Array:
        return array

    # Moving elements along the last axis

    def with_rank(self, array: Array, rank: int) -> Array:
        """Put axes of size 1 first, until there are at least so many."""
        for _ in range(rank - array.ndim):
            array = self.xp.expand_dims(array, axis=0)
        return array

    def slice(self, array: Array, start: Size, stop: Size, step: int = 1) -> Array:
        return array[..., start:stop:step]

    def gather(self, array: Array, index: Array) -> Array:
        """Their other axes broadcast, and each index is in range."""
        return self.take_along(self.with_rank(array, index.ndim), self.with_rank(index, array.ndim))

    def take_along(self, array: Array, index: Array) -> Array:
        return self.xp.take_along_axis(array, index, axis=-1)

    def scatter(self, kind: Kind, start: Array, index: Array, values: Array) -> Array:
        """Fold each value into the element of `start` that its index names.

        The three agree on all other axes, and `start` is full of the fold's identity.
        """
        hits = index[..., None, :] == self.arange(start.shape[-1])[:, None]
        spread = self.xp.where(hits, values[..., None, :], start[..., None])
        return self.reduce(kind, spread, (-1,))

    def repeated(self, step: Step, arrays: list[Array], shifts: Sequence[int]) -> list[Array]:
        """Take a step for each shift. One that is as long as the last axis changes nothing."""
        return reduce(step, shifts, arrays)

    def reduce(self, kind: Kind, array: Array, axes: tuple[int, ...]) -> Array:
        if kind == "sum":
            return self.xp.sum(array, axis=axes, dtype=array.dtype)
        return getattr(self.xp, kind)(array, axis=axes)
