"""The 15 dtypes, and sets of them.

Importing `ml_dtypes` can take several times as long as importing NumPy, so sets go by name, and
bfloat16 is only loaded when a program asks for it.
"""

from collections.abc import Iterable, Iterator, Set
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from opsdk.errors import InvalidTypeError

__all__ = ["ALL", "COMPLEX", "FLOATING", "HALF", "INTEGRAL", "DType", "DTypeSet", "as_dtype"]

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = NDArray[Any]


class Traits(NamedTuple):
    """What opsdk knows of a dtype beyond NumPy, to which bfloat16 is opaque."""

    name: str
    kind: Literal["bool", "int", "float", "complex"]
    dlpack_code: int
    c_type: str


_TRAITS = {
    traits.name: traits
    for traits in (
        Traits("bool", "bool", 6, "_Bool"),
        *(Traits(f"int{bits}", "int", 0, f"int{bits}_t") for bits in (8, 16, 32, 64)),
        *(Traits(f"uint{bits}", "int", 1, f"uint{bits}_t") for bits in (8, 16, 32, 64)),
        Traits("float16", "float", 2, "opsdk_float16"),
        Traits("bfloat16", "float", 4, "opsdk_bfloat16"),
        Traits("float32", "float", 2, "float"),
        Traits("float64", "float", 2, "double"),
        Traits("complex64", "complex", 5, "float _Complex"),
        Traits("complex128", "complex", 5, "double _Complex"),
    )
}


@lru_cache(maxsize=64)
def traits(dtype: DType) -> Traits:
    """Describe a dtype of either byte order, or refuse one that opsdk does not have."""
    if dtype.name not in _TRAITS:
        raise InvalidTypeError(f"opsdk has no dtype {dtype}; it has {ALL}")
    return _TRAITS[dtype.name]


@lru_cache(maxsize=64)
def _named(name: str) -> DType:
    if name == "bfloat16":
        import ml_dtypes

        return cast(DType, np.dtype(ml_dtypes.bfloat16))
    return np.dtype(name)


def _name_of(like: object) -> str:
    if isinstance(like, str) and like in _TRAITS:
        return like
    if like is None:  # NumPy would take it for float64.
        raise InvalidTypeError("expected a dtype, received None")
    try:
        dtype = np.dtype(like)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise InvalidTypeError(f"{like!r} is not a dtype; opsdk has {ALL}") from None
    return traits(dtype).name


def as_dtype(like: object) -> DType:
    """Return the dtype, in native byte order, that a name, a scalar type or a dtype stands for."""
    return _named(_name_of(like))


@lru_cache(maxsize=64)
def from_dlpack_type(code: int, bits: int) -> DType:
    """Return the dtype that DLPack, and so the C ABI, describes by this code and width."""
    for candidate in _TRAITS.values():
        if candidate.dlpack_code == code and _named(candidate.name).itemsize * 8 == bits:
            return _named(candidate.name)
    raise InvalidTypeError(f"opsdk has no dtype with DLPack code {code} and {bits} bits")


class DTypeSet(Set[DType]):
    """An immutable set of dtypes, made from names, scalar types or dtypes.

    >>> np.float32 in DTypeSet(["float32", "bfloat16"])
    True
    """

    def __init__(self, dtypes: Iterable[object] = ()) -> None:
        chosen = set(dtypes.names if isinstance(dtypes, DTypeSet) else map(_name_of, dtypes))
        self.names: tuple[str, ...] = tuple(name for name in _TRAITS if name in chosen)

    def __contains__(self, dtype: object) -> bool:
        try:
            return _name_of(dtype) in self.names
        except InvalidTypeError:
            return False

    def __iter__(self) -> Iterator[DType]:
        return map(_named, self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __hash__(self) -> int:
        return hash(self.names)

    def __or__(self, other: Iterable[object]) -> "DTypeSet":
        return DTypeSet(self.names + DTypeSet(other).names)

    def __and__(self, other: Iterable[object]) -> "DTypeSet":
        return DTypeSet(set(self.names) & set(DTypeSet(other).names))

    def __sub__(self, other: Iterable[object]) -> "DTypeSet":
        return DTypeSet(set(self.names) - set(DTypeSet(other).names))

    def __str__(self) -> str:
        return ", ".join(self.names)

    def __repr__(self) -> str:
        return f"DTypeSet({list(self.names)})"


ALL = DTypeSet(_TRAITS)
FLOATING = DTypeSet(["float32", "float64"])
HALF = DTypeSet(["float16", "bfloat16"])
INTEGRAL = DTypeSet(["int8", "uint8", "int16", "int32", "int64"])
COMPLEX = DTypeSet(["complex64", "complex128"])
