"""What a dtype's rounding allows any result, however it was computed."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opsdk.debug.snapshot import changed, element_name
from opsdk.dtypes import DType, HostArray, traits

Positions: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

BLOCK = 1 << 16
"""How many elements are widened at a time, so that a large tensor needs no large temporaries."""


class Limits(NamedTuple):
    eps: float
    tiny: float
    most: float
    rtol: float
    """What a short, sound computation may lose. A double may have a constant of ten digits."""


SINGLE = Limits(2.0**-23, 2.0**-126, float(np.finfo(np.float32).max), 2e-5)
DOUBLE = Limits(2.0**-52, 2.0**-1022, float(np.finfo(np.float64).max), 1e-9)
_LIMITS = {
    "float16": Limits(2.0**-10, 2.0**-14, 65504.0, 4e-3),
    "bfloat16": Limits(2.0**-7, 2.0**-126, 2.0**128 - 2.0**120, 3e-2),
    "float32": SINGLE,
    "complex64": SINGLE,
    "float64": DOUBLE,
    "complex128": DOUBLE,
}


def limits(dtype: DType) -> Limits:
    return _LIMITS[traits(dtype).name]


def is_inexact(array: HostArray) -> bool:
    return traits(array.dtype).kind in ("float", "complex")


def coarsest(arrays: Iterable[HostArray]) -> Limits:
    return max((limits(array.dtype) for array in arrays if is_inexact(array)), default=DOUBLE)


def widened(array: HostArray) -> HostArray:
    """A copy in the widest dtype of its kind."""
    wide = {"float": np.float64, "complex": np.complex128, "int": np.int64}
    keep = array.dtype == np.uint64
    return array.astype(array.dtype if keep else wide.get(traits(array.dtype).kind, array.dtype))


def at_least(precision: Limits, array: HostArray) -> HostArray:
    """The array itself, unless its dtype is coarser than single or double precision."""
    if not is_inexact(array) or limits(array.dtype).eps <= precision.eps:
        return array
    return widened(array) if precision is DOUBLE else array.astype(np.float32)


def typical(array: HostArray) -> float:
    """The median magnitude of the elements that have one."""
    magnitudes = np.abs(widened(array.reshape(-1)[:: 1 + array.size // 1024]))
    magnitudes = np.sort(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)])
    return float(magnitudes[(magnitudes.size - 1) // 2]) if magnitudes.size else 0.0


def differing(actual: HostArray, expected: HostArray, precision: Limits) -> Positions:
    """Where two arrays differ by more than a part of the value itself. NaN matches only NaN."""
    ours, theirs = actual.reshape(-1), expected.reshape(-1)
    found = [np.zeros(0, np.intp)]
    for start in range(0, ours.size, BLOCK):
        block = slice(start, start + BLOCK)
        found.append(start + _differing(ours[block], theirs[block], precision))
    return np.concatenate(found)


def _differing(actual: HostArray, expected: HostArray, precision: Limits) -> Positions:
    rounded = expected.astype(actual.dtype)
    positions = np.unique(changed(np.ascontiguousarray(actual), rounded))
    if not positions.size:
        return positions
    if is_inexact(actual):
        a, b = widened(actual[positions]), widened(rounded[positions])
        allowed = precision.rtol * (np.abs(b) + limits(actual.dtype).tiny)
        is_close = np.isfinite(b) & (np.abs(a - b) <= allowed)
        return np.extract(~(is_close | (a == b) | (np.isnan(a) & np.isnan(b))), positions)
    if is_inexact(expected) and actual.dtype.kind != "b":  # A float holds a large integer roughly.
        exact, rough = actual[positions].astype(np.float64), widened(expected[positions])
        spacing = limits(expected.dtype).eps * np.abs(rough)
        return positions[~((spacing >= 1) & (np.abs(exact - rough) <= 4 * spacing))]
    return positions


class Difference(NamedTuple):
    """The first element at which an output is wrong."""

    text: str
    slot: str
    element: int | None = None

    @classmethod
    def first(
        cls, slot: str, wrong: Positions, actual: HostArray, expected: HostArray, source: str
    ) -> "Difference":
        element = int(wrong[0])
        text = (
            f"{element_name(slot, actual.shape, element)} is {actual.flat[element]!s}, "
            f"but {source} {expected.flat[element]!s} "
            f"({wrong.size} of {actual.size} elements differ)"
        )
        return cls(text, slot, element)
