"""Tensors' values: ordinary ones, and the flavours that make ordinary ones awkward."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opsdk.debug.conditioning import as_number
from opsdk.debug.tolerance import Limits, limits
from opsdk.dtypes import DType, HostArray, traits
from opsdk.runtime.shapes import Shape

_MOST_PLANTED = 4  # Copies of each unusual value.


def sample(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    """Values of both signs, which keep clear of zero."""
    kind, size = traits(dtype).kind, math.prod(shape)

    def signed() -> HostArray:
        shares = rng.random(size, np.float64 if limits(dtype).eps < 1e-9 else np.float32) - 0.5
        shares *= 5.5
        shares += np.copysign(0.25, shares)
        return shares

    values: HostArray
    if kind == "bool":
        values = rng.random(size) < 0.5
    elif kind == "int":
        values = rng.integers(1, 10, size) * rng.choice([1, 1 if dtype.kind == "u" else -1], size)
    else:
        values = signed() + 1j * signed() if kind == "complex" else signed()
    return values.astype(dtype, copy=False).reshape(shape)


@dataclass(frozen=True)
class _Draw:
    """One tensor on its way to a flavour. `x` holds its values in doubles."""

    x: HostArray
    limits: Limits
    rng: np.random.Generator
    thresholds: Sequence[float]

    def uniform(self, low: float, high: float) -> HostArray:
        return np.asarray(self.rng.uniform(low, high, self.x.shape))

    def signs(self) -> HostArray:
        return np.sign(self.uniform(-1, 1))

    def rows(self, values: Callable[[int], HostArray]) -> HostArray:
        """A value for each row, or for each element of a vector."""
        shape = (*self.x.shape[:-1], 1) if self.x.ndim > 1 else self.x.shape
        return values(math.prod(shape)).reshape(shape)

    def spread(self, first: float, last: float) -> HostArray:
        """Rows of magnitudes from one to the other. A single row has the last."""
        scales = self.rows(lambda count: np.geomspace(last, first, count))
        return np.asarray(self.unit() * scales)

    def unit(self) -> HostArray:
        """The values, scaled so that the largest magnitude is about 1."""
        most = np.max(np.abs(self.x), where=np.isfinite(self.x), initial=0)
        return np.asarray(self.x / (most or 1) * self.rng.uniform(0.9, 1))

    def planted(self, values: Sequence[float]) -> HostArray:
        return _planted(self.x, np.array(values), self.rng)

    @property
    def root(self) -> float:
        """A sum of the squares of many numbers up to this does not overflow."""
        return float(self.limits.most ** (7 / 16))


def _planted(x: HostArray, values: HostArray, rng: np.random.Generator) -> HostArray:
    """The values in place of some elements, but of no more than two thirds of a long tensor."""
    x = np.array(x, order="C")
    count = min(_MOST_PLANTED * values.size, max(2 * x.size // 3, min(x.size, 1)))
    x.reshape(-1)[rng.permutation(x.size)[:count]] = np.resize(values, count)
    return x


def _around_thresholds(draw: _Draw) -> HostArray:
    within = [each for each in draw.thresholds if 1 / draw.root < abs(each) < draw.root] or [1.0]
    factors = (1, -1, 1.5, -1.5, 0.75, -0.75, 1.01, -1.01, 0.99, -0.99)
    values = np.outer(factors, within).reshape(-1)
    return draw.rng.permutation(np.resize(values, draw.x.size)).reshape(draw.x.shape)


def _zero_rows(draw: _Draw) -> HostArray:
    is_kept = draw.rows(lambda count: np.arange(count) % 2 == 1) if draw.x.ndim > 1 else False
    return np.where(is_kept, draw.x, 0)


def _masked(draw: _Draw) -> HostArray:
    """As attention masks its logits. A row keeps its last element, and loses its first."""
    is_masked = np.atleast_1d(draw.uniform(0, 1) < 0.25)
    is_masked[..., :1], is_masked[..., -1:] = True, False
    return np.where(is_masked.reshape(draw.x.shape), -np.inf, draw.x)


_FLOATS: dict[str, Callable[[_Draw], HostArray]] = {
    "wide": lambda it: it.uniform(0, 12) * np.sign(it.x),
    "special": lambda it: it.planted(
        [0.0, -0.0, 1.0, -1.0, 0.5, 100.0, -100.0, it.limits.tiny, -it.limits.tiny / 4]
    ),
    "infinite": lambda it: it.planted([math.inf, -math.inf]),
    "nan": lambda it: it.planted([math.nan]),
    "signed": lambda it: it.x * it.signs(),
    "halves": lambda it: np.rint(it.uniform(-7.5, 7.5)) / 2,
    "thresholds": _around_thresholds,
    "zeros": _zero_rows,
    "zero": lambda it: np.zeros_like(it.x),
    "holes": lambda it: it.planted([0.0]),
    "equal": lambda it: np.full_like(it.x, it.rng.uniform(1, 2)),
    "masked": _masked,
    "hundreds": lambda it: it.spread(20, min(1200, it.root)),
    "sunken": lambda it: it.x - min(1000, it.root),
    "offset": lambda it: it.x + 4 / math.sqrt(it.limits.eps),
    "large": lambda it: it.spread(min(1e4, it.root / 4), it.root),
    "huge": lambda it: it.spread(4 * math.sqrt(it.limits.most), it.limits.most),
    "small": lambda it: it.unit() * it.limits.eps ** (2 / 3),
    "tiny": lambda it: it.spread(1e-2, min(it.limits.tiny**0.25, 1e-3)),
    "vanishing": lambda it: it.spread(math.sqrt(it.limits.tiny) / 4, it.limits.tiny),
    "positive": lambda it: np.abs(it.x),
    "negative": lambda it: -np.abs(it.x),
}


def _integers(flavour: str, x: HostArray, draw: _Draw) -> HostArray:
    """Through doubles, large integers would lose the low bits that matter."""
    least, most = int(np.iinfo(x.dtype).min), int(np.iinfo(x.dtype).max)
    if flavour == "special":
        return _planted(x, np.array([0, 1, least, most], x.dtype), draw.rng)
    if flavour in ("large", "huge"):
        anywhere = draw.rng.integers(least, most, x.shape, x.dtype, endpoint=True)
        shifts = draw.rng.integers(0, 4 * x.itemsize, x.shape, x.dtype) * (draw.signs() > 0)
        return np.asarray(anywhere >> shifts)
    if flavour in ("positive", "negative"):
        return np.asarray(np.abs(x) if flavour == "positive" or not least else -np.abs(x))
    if flavour not in INTEGER_FLAVOURS:
        return x
    values = np.clip(np.rint(_FLOATS[flavour](draw)), least, min(most, 2**62))
    return np.asarray(values).astype(x.dtype)


FLAVOURS = tuple(_FLOATS)
INTEGER_FLAVOURS = ("special", "large", "hundreds", "thresholds", "negative", "zeros", "equal")
COMPLEX_FLAVOURS = ("special", "zeros", "halves", "hundreds", "large", "tiny")
NOT_FINITE = frozenset({"infinite", "nan", "masked"})
BEYOND_THE_ROOT = frozenset({"huge", "vanishing"})
"""The square of such a value is beyond the dtype's range."""


def flavoured(
    x: HostArray, words: Sequence[str], rng: np.random.Generator, thresholds: Sequence[float]
) -> HostArray:
    """Apply the flavours among `words`, and those that only set the sign last."""
    kind = traits(x.dtype).kind
    for flavour in (each for each in FLAVOURS if each in words):
        if kind == "bool":
            if flavour in ("zero", "equal"):
                x = np.full(x.shape, flavour == "equal")
        elif kind == "int":
            x = _integers(flavour, x, _Draw(as_number(x), limits(np.dtype(float)), rng, thresholds))
        else:
            x = _floats(flavour, x, rng, thresholds)
    return x


def _floats(
    flavour: str, x: HostArray, rng: np.random.Generator, thresholds: Sequence[float]
) -> HostArray:
    def part(values: HostArray) -> HostArray:
        draw = _Draw(np.asarray(values, np.float64), limits(x.dtype), rng, thresholds)
        return _FLOATS[flavour](draw)

    result = np.array(part(x.real if x.dtype.kind == "c" else x), x.dtype, order="C")
    if x.dtype.kind == "c":
        result.imag = part(x.imag)
    return result
