"""NumPy, which also computes whatever is known before a framework's program runs."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import array_api_compat.numpy
import numpy as np

from opsdk.compiler.tensors import Kind
from opsdk.decomposition.libraries.portable import Array, Library
from opsdk.dtypes import DType

_FOLDS: dict[Kind, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class NumPy(Library):
    functions: ClassVar[Mapping[str, Callable[..., Array]]] = {
        name: getattr(np, name) for name in ("cbrt", "exp2", "fmax", "fmin", "fmod")
    }

    def __init__(self) -> None:
        super().__init__(array_api_compat.numpy, "cpu")

    def has(self, dtype: DType) -> bool:
        return True

    def native(self, dtype: DType) -> DType:
        return dtype

    def adopt(self, array: Array) -> Array:
        return np.asarray(array)

    def result(self, array: Array, dtype: DType) -> Array:
        return np.array(array, dtype, order="C")

    def scatter(self, kind: Kind, start: Array, index: Array, values: Array) -> Array:
        folded = start.copy()
        rows = np.indices(index.shape, sparse=True)[:-1]
        _FOLDS[kind].at(folded, (*rows, index), values)
        return folded
