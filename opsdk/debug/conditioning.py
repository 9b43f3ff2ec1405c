"""How far rounding may move each element of one result, found by trying the computation.

An element that is close to its expected value needs none of this. For the others, a function that
computes the result is called on inputs near the real ones, and each experiment allows for one way
in which a sound kernel loses digits.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from opsdk.debug.noise import is_short
from opsdk.debug.tolerance import (
    SINGLE,
    Limits,
    Positions,
    coarsest,
    differing,
    is_inexact,
)
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import HostArray
from opsdk.runtime.flat import Flat

Oracle: TypeAlias = Callable[[Flat[HostArray], Sequence[AttrValue]], HostArray]
"""It computes one output from a call's inputs and attrs, or raises if it does not take them."""

_ORDINARY = 0.75
_TRIALS = 6
_MOST_INPUTS = 6


def as_number(array: HostArray) -> HostArray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def finite_or_zero(values: HostArray) -> HostArray:
    return np.where(np.isfinite(values), values, 0)


@dataclass(frozen=True, eq=False)
class Conditioning:
    oracle: Oracle
    inputs: Flat[HostArray]
    attrs: Sequence[AttrValue]
    actual: HostArray
    """The result that is being judged."""
    nearby: Flat[HostArray] | None = None
    """The inputs in a wider dtype, if the experiments are to be made in that."""
    sees_formula: bool = False
    """Whether the caller measures what the oracle loses on tiny inputs, as `exp(x) - 1` does."""
    amplification: float = 128
    """How much the factors beside a cancellation may magnify its error, as x**3 does in GELU."""

    @cached_property
    def precision(self) -> Limits:
        """That of the coarsest dtype that took part."""
        return coarsest([self.actual, *self.inputs.tensors])

    @property
    def _inner_eps(self) -> float:
        """Half types are computed in float32."""
        return min(self.precision.eps, SINGLE.eps)

    @property
    def _start(self) -> Flat[HostArray]:
        return self.inputs if self.nearby is None else self.nearby

    @cached_property
    def _inexact(self) -> list[int]:
        return [at for at, array in enumerate(self.inputs.tensors) if is_inexact(array)]

    def wrong(self, expected: HostArray) -> Positions:
        """The elements that differ from `expected` by more than rounding explains."""
        with np.errstate(all="ignore"):
            positions = differing(self.actual, expected, self.precision)
            return self.unexplained(positions, as_number(expected.reshape(-1)[positions]))

    def unexplained(
        self, positions: Positions, expected: HostArray, slack: HostArray | float = 0.0
    ) -> Positions:
        """Those of `positions` at which no experiment accounts for the distance to `expected`."""
        distance = np.abs(as_number(self.actual.reshape(-1)[positions]) - expected)
        if is_inexact(self.actual):
            slack = slack + self.precision.rtol * np.abs(expected)
        is_wrong = ~(distance < slack)
        if np.isfinite(distance[is_wrong]).any():
            for allowance in self.allowances(positions):
                if not (is_wrong := ~(distance < slack + allowance)).any():
                    break
        return np.extract(is_wrong, positions)

    def allowances(self, positions: Positions) -> Iterator[HostArray]:
        """Yield ever larger bounds on these elements' errors. Each takes more calls to find."""
        if not (self._inexact or is_inexact(self.actual)):
            return
        rng, at = np.random.default_rng(0), partial(self.evaluate, positions)
        bound = np.zeros(positions.size)
        if is_inexact(self.actual):
            yield (bound := self.cancellation(positions, self._inner_eps))
        base = at(self._start)
        terms = self._terms(at, base, rng)
        errors = 2 * self.precision.eps + 4 * self._inner_eps * np.sqrt(terms)
        step = float(errors.max())
        if is_inexact(self.actual):
            # Terms that are alike round the same way, so their errors do not average out.
            drift = self._inner_eps * np.minimum(terms / 4, 64 * np.sqrt(terms))
            bound = bound + (errors + drift) * finite_or_zero(np.abs(base))
            for shift in self._slopes(at, base, step, rng):
                yield (sloped := bound + 2 * shift * errors / step)
            bound = sloped
        for shift in self._jumps(at, base, step, rng):
            yield bound + 2 * shift

    def evaluate(
        self,
        positions: Positions,
        inputs: Flat[HostArray],
        attrs: Sequence[AttrValue] | None = None,
    ) -> HostArray:
        """The oracle's values at some positions, or NaN if it has none."""
        try:
            result = self.oracle(inputs, self.attrs if attrs is None else attrs)
        except Exception:  # It need not take values that have been moved.
            return np.full(positions.size, np.nan)
        if result.shape != self.actual.shape:
            return np.full(positions.size, np.nan)
        return as_number(result.reshape(-1)[positions])

    def cancellation(self, positions: Positions, eps: float, *, lifts: bool = False) -> HostArray:
        """A result that dies away for large inputs, as `1 + tanh(x)` does, may keep the rounding
        error that it has for ordinary ones. One that is small because its inputs are may not."""
        size = np.zeros(positions.size)
        for position in self._inexact[:_MOST_INPUTS]:
            x = self._start.tensors[position]
            ordinary = x / np.maximum(np.abs(x) / _ORDINARY, 1)
            if lifts or not self.sees_formula:
                ordinary = np.sign(x + (x == 0)) * _ORDINARY
            for sign in 1, -1:
                moved = replaced(self._start, position, np.asarray(sign * ordinary, x.dtype))
                size = np.maximum(size, finite_or_zero(np.abs(self.evaluate(positions, moved))))
        is_half = self.precision.eps > SINGLE.eps
        underflow = math.sqrt(min(self.precision.tiny, SINGLE.tiny))  # Of a square on the way.
        return (self.amplification * eps + 2 * self.precision.eps * is_half) * size + underflow

    def _terms(
        self, at: Callable[[Flat[HostArray]], HostArray], base: HostArray, rng: np.random.Generator
    ) -> HostArray:
        """Roughly how many input elements each result depends on.

        One that moves when only one element in k is changed depends on about k of them.
        """

        def changed(share: int, x: HostArray) -> HostArray:
            if x.size < share:
                return x
            x = x.copy()
            flat, chosen = x.reshape(-1), rng.integers(0, x.size, x.size // share)
            flat[chosen] = (flat[chosen] * _ORDINARY).astype(x.dtype)
            return x

        terms, share = np.ones(base.size), 4
        while share <= max((x.size for x in self.inputs.tensors), default=0):
            change = partial(changed, share)
            moved = at(self._moved(change) if self._inexact else self._start.map(change))
            terms[np.abs(moved - base) > 0] = 2 * share
            share *= 4
        return terms

    def _moved(self, move: Callable[[HostArray], HostArray]) -> Flat[HostArray]:
        tensors = [
            np.asarray(move(x), x.dtype) if at in self._inexact else x
            for at, x in enumerate(self._start.tensors)
        ]
        return Flat(self._start.slots, tensors)

    def _slopes(
        self,
        at: Callable[[Flat[HostArray]], HostArray],
        base: HostArray,
        step: float,
        rng: np.random.Generator,
    ) -> Iterator[HostArray]:
        """The most that a result has moved with the inputs' last digits, as it does where terms
        cancel. A jump moves it on one side only, so each trial counts its smaller side."""
        most = np.zeros(base.size)
        for seed in rng.integers(1 << 32, size=_TRIALS):
            sides = (
                at(self._moved(partial(_nudged, np.random.default_rng(seed), way * step)))
                for way in (1, -1)
            )
            shift = np.fmin(*(np.abs(side - base) for side in sides))
            yield (most := np.maximum(most, finite_or_zero(shift)))

    def _jumps(
        self,
        at: Callable[..., HostArray],
        base: HostArray,
        step: float,
        rng: np.random.Generator,
    ) -> Iterator[HostArray]:
        """The same for either side, as a kernel may land on either side of a jump that lies within
        a rounding error. Only numbers that were rounded move, so 2.5 stays exactly on its jump."""
        is_half = coarsest(self.inputs.tensors).eps > SINGLE.eps

        def nudged(by: float, is_random: bool, x: HostArray) -> HostArray:
            # Any value of a half type has few digits, so there the whole tensor has to tell.
            is_exact = np.all(4 * as_number(x).real % 1 == 0) if is_half else is_short(x)
            return np.where(is_exact, x, _nudged(rng, by, x) if is_random else x * (1 + by))

        def attr(by: float, value: AttrValue) -> AttrValue:
            if isinstance(value, list):
                return [attr(by, each) for each in value]  # type: ignore[misc]
            return value * (1 + by) if isinstance(value, float) and not is_short(value) else value

        most = np.zeros(base.size)
        for trial in range(2 * _TRIALS):
            by, is_random = step * (-1) ** trial, trial >= 2
            attr_step = by / 2 * (-1) ** (trial // 2)
            attrs = [attr(attr_step, each) for each in self.attrs]
            shift = np.abs(at(self._moved(partial(nudged, by, is_random)), attrs) - base)
            yield (most := np.maximum(most, finite_or_zero(shift)))


def _nudged(rng: np.random.Generator, by: float, x: HostArray) -> HostArray:
    """Each element, times one plus or minus between half of `by` and all of it."""
    shares = rng.uniform(-0.5, 0.5, x.shape)
    shares += np.copysign(0.5, shares)
    return np.asarray((1 + by * shares) * x)


def replaced(inputs: Flat[HostArray], position: int, array: HostArray) -> Flat[HostArray]:
    tensors = [array if at == position else each for at, each in enumerate(inputs.tensors)]
    return Flat(inputs.slots, tensors)
