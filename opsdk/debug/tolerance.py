"""When two results agree, allowing for rounding and for nothing else."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from opsdk.debug.snapshot import changed, element_name
from opsdk.dtypes import DType, HostArray, traits
from opsdk.runtime.flat import Flat


class Limits(NamedTuple):
    eps: float
    tiny: float
    rtol: float
    """What a short, sound computation may lose. A double may have a float among its constants."""


_SINGLE, _DOUBLE = Limits(2.0**-23, 2.0**-126, 2e-5), Limits(2.0**-52, 2.0**-1022, 1e-7)
_LIMITS = {
    "float16": Limits(2.0**-10, 2.0**-14, 4e-3),
    "bfloat16": Limits(2.0**-7, 2.0**-126, 3e-2),
    "float32": _SINGLE,
    "complex64": _SINGLE,
    "float64": _DOUBLE,
    "complex128": _DOUBLE,
}


def limits(dtype: DType) -> Limits:
    return _LIMITS[traits(dtype).name]


def is_inexact(array: HostArray) -> bool:
    return traits(array.dtype).kind in ("float", "complex")


def widened(array: HostArray) -> HostArray:
    """A copy in the widest dtype of its kind."""
    wide = {"float": np.float64, "complex": np.complex128, "int": np.int64}
    keep = array.dtype == np.uint64
    return array.astype(array.dtype if keep else wide.get(traits(array.dtype).kind, array.dtype))


def typical(array: HostArray) -> float:
    """The median magnitude of the elements that have one."""
    magnitudes = np.abs(widened(array.reshape(-1)[:: 1 + array.size // 1024]))
    magnitudes = np.sort(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)])
    return float(magnitudes[(magnitudes.size - 1) // 2]) if magnitudes.size else 0.0


class Tolerance:
    """For the outputs of a call with these inputs."""

    def __init__(self, inputs: Flat[HostArray]) -> None:
        self._inputs = inputs
        self._inexact = [array for array in inputs.tensors if is_inexact(array)]

    def _precision(self, dtype: DType) -> tuple[float, float]:
        """The epsilon and the relative tolerance, by the coarsest dtype that took part."""
        coarsest = max(map(limits, [dtype, *(array.dtype for array in self._inexact)]))
        terms = max((array.size for array in self._inputs.tensors), default=1)
        summing = 4 * min(coarsest.eps, _SINGLE.eps) * math.sqrt(terms)  # Halves add in float32.
        return coarsest.eps + summing, coarsest.rtol + summing

    def exceeded(
        self, actual: HostArray, expected: HostArray, slack: HostArray | float = 0.0
    ) -> HostArray:
        """For each element, whether it is wrong. NaN matches only NaN."""
        expected = expected.astype(actual.dtype, order="C")
        if not is_inexact(actual):
            return np.asarray(
                actual.view(f"u{actual.itemsize}") != expected.view(f"u{actual.itemsize}")
            )
        if not changed(actual, expected).size:
            return np.zeros(actual.shape, bool)
        eps, rtol = self._precision(actual.dtype)
        # Where terms cancel, the error is relative to their size, and not to what is left.
        operands = min(1.0, max(map(typical, self._inexact), default=0.0))
        atol = rtol * (typical(expected) + limits(actual.dtype).tiny) + 4 * eps * operands
        a, b = widened(actual), widened(expected)
        close = np.isfinite(b) & (np.abs(a - b) <= atol + rtol * np.abs(b) + slack)
        return np.asarray(~(close | (a == b) | (np.isnan(a) & np.isnan(b))))

    def sensitivity(
        self, function: Callable[[Flat[HostArray]], HostArray | None], output: HostArray
    ) -> HostArray:
        """How far an output moves when the inputs move by a rounding error.

        This is what a long sum that happens to come to almost nothing may be off by.
        """
        rng, (eps, _) = np.random.default_rng(0), self._precision(output.dtype)

        def nudged(by: float, array: HostArray) -> HostArray:
            if not is_inexact(array):
                return array.copy()
            return np.asarray(
                widened(array) * (1 + by * rng.choice([-1, 1], array.shape)), array.dtype
            )

        def moved(by: float) -> HostArray:
            result = function(self._inputs.map(partial(nudged, by)))
            if result is None or result.shape != output.shape:
                return np.full(output.shape, np.nan)
            return widened(result)

        base = moved(0.0)
        shifts = np.abs([moved(2 * eps) - base for _ in range(4)])
        return np.asarray(2 * np.where(np.isfinite(shifts), shifts, 0).max(axis=0))


class Difference(NamedTuple):
    """The first element at which an output is wrong."""

    text: str
    slot: str
    element: int | None = None

    @classmethod
    def first(
        cls, slot: str, wrong: HostArray, actual: HostArray, expected: HostArray, source: str
    ) -> "Difference":
        element = int(np.argmax(wrong))
        text = (
            f"{element_name(slot, actual.shape, element)} is {actual.flat[element]!s}, "
            f"but {source} {expected.flat[element]!s} "
            f"({np.count_nonzero(wrong)} of {wrong.size} elements differ)"
        )
        return cls(text, slot, element)
