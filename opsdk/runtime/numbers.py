"""Python's own numbers as inputs. They have a kind, and take their dtype from a tensor."""

from collections.abc import Collection
from typing import TypeAlias, TypeGuard

import numpy as np

from opsdk.dtypes import DType, HostArray, as_dtype, traits
from opsdk.errors import InvalidArgumentError

Number: TypeAlias = bool | int | float | complex

NUMBER_TYPES = (bool, int, float, complex)
_KINDS = ("bool", "int", "float", "complex")


def is_number(value: object) -> TypeGuard[Number]:
    """NumPy's scalars are none, although two of them derive from Python's."""
    return isinstance(value, NUMBER_TYPES) and not isinstance(value, np.generic)


def number_type(number: object) -> type:
    """Return which of Python's four it is, even for an instance of a subclass."""
    return next(kind for kind in NUMBER_TYPES if isinstance(number, kind))


def kind_rank(dtype: DType) -> int:
    """Return where it stands among bool, int, float and complex. Each holds those before it."""
    return _KINDS.index(traits(dtype).kind)


def common_dtype(dtypes: Collection[DType]) -> DType:
    """Return the dtype in which a ufunc would add arrays of these dtypes."""
    others = [each for each in dtypes if traits(each).name != "bfloat16"]
    if len(others) == len(dtypes):
        return as_dtype(np.result_type(*dtypes))
    # np.result_type knows few of the pairs that bfloat16's own ufuncs take.
    if all(each.itemsize == 1 for each in others):
        return as_dtype("bfloat16")
    return as_dtype(np.result_type(np.float32, *others))


def promote(kind: type, against: DType) -> DType:
    """Return the dtype that NumPy 2 gives a Python number of this type beside an array."""
    own: DType = np.dtype(kind)
    if kind_rank(own) <= kind_rank(against):
        return as_dtype(against)
    narrow = traits(against).kind == "float" and against.itemsize < 8
    return np.dtype(np.complex64) if narrow else own


def number_as_array(number: Number, dtype: DType) -> HostArray:
    try:
        with np.errstate(over="ignore"):
            is_float = traits(dtype).kind == "float"
            return np.asarray(float(number.real) if is_float else number, dtype)
    except OverflowError:
        raise InvalidArgumentError(f"the number {number} does not fit in {dtype}") from None
