"""Holding one output to a reference, which has rounding errors and limits of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from opsdk.debug.conditioning import Conditioning, as_number, finite_or_zero
from opsdk.debug.noise import Noisy
from opsdk.debug.tolerance import (
    DOUBLE,
    SINGLE,
    Mask,
    Positions,
    at_least,
    differing,
    is_inexact,
    widened,
)
from opsdk.dtypes import HostArray
from opsdk.runtime.flat import Flat

_NOISY_RUNS = 10


class Judgement(NamedTuple):
    wrong: Positions
    doubt: str = ""
    """Why some other elements that differ cannot be judged."""


class _Opinion(NamedTuple):
    """What the reference gives in one precision."""

    inputs: Flat[HostArray]
    values: HostArray
    flags: set[str]
    """The floating-point exceptions on the way there, in NumPy's words."""

    @property
    def left_range(self) -> bool:
        return bool(self.flags & {"overflow", "underflow"})


def judge(near: Conditioning, expected: HostArray, *, is_plain_c: bool) -> Judgement:
    """A kernel may match the reference in the op's own dtype, or be as close to the reference in
    a wider one as rounding allows. `is_plain_c` says that the reference is the kernel's body."""
    actual = near.actual.reshape(-1)
    positions = differing(actual, expected, near.precision)
    if not positions.size:
        return Judgement(positions)

    best = _Opinion(near.inputs, expected.reshape(-1), set())
    for inputs in _precisions(near.inputs, is_plain_c):
        if (opinion := _opinion(near, inputs)) is None:
            continue
        best = opinion
        positions = positions[differing(actual[positions], best.values[positions], near.precision)]
        if not positions.size:
            return Judgement(positions)
        if inputs is not near.inputs and not best.left_range:
            break

    near = replace(near, nearby=best.inputs, sees_formula=not is_plain_c)
    centre = as_number(best.values[positions])
    slack = np.zeros(positions.size) if is_plain_c else _formula_error(near, positions)
    is_lost = np.isinf(slack) & np.isfinite(as_number(actual[positions]))
    doubt = "the reference loses all its digits there" * bool(is_lost.any())
    wrong = near.unexplained(positions[~is_lost], centre[~is_lost], slack[~is_lost])
    for why, doubtful in _DOUBTS.items():
        if wrong.size and (is_doubtful := doubtful(near, best, wrong)).any():
            wrong, doubt = wrong[~is_doubtful], why
    return Judgement(wrong, doubt)


def _precisions(inputs: Flat[HostArray], is_plain_c: bool) -> Iterator[Flat[HostArray]]:
    """The inputs as they are, in 64 bits, and in the longest floats that NumPy has."""
    yield inputs
    yield inputs.map(widened)
    if not is_plain_c:
        longest = {"f": np.longdouble, "c": np.clongdouble}
        yield inputs.map(widened).map(lambda x: x.astype(longest.get(x.dtype.kind, x.dtype)))


def _opinion(near: Conditioning, inputs: Flat[HostArray]) -> _Opinion | None:
    flags: set[str] = set()
    try:
        with np.errstate(all="call", call=lambda flag, _: flags.add(flag)):
            values = near.oracle(inputs, near.attrs)
    except Exception:  # It need not take other dtypes.
        return None
    is_alike = values.shape == near.actual.shape
    return _Opinion(inputs, values.reshape(-1), flags) if is_alike else None


def _formula_error(near: Conditioning, positions: Positions) -> HostArray:
    """What the reference's own formula loses. A kernel may use it too, or be the better one.

    It is infinite where a rounding error decides whether the formula has a finite value.
    """
    inputs, rng = near.inputs.map(partial(at_least, SINGLE)), np.random.default_rng(0)
    base, spread = near.evaluate(positions, inputs), np.zeros(positions.size)
    for _ in range(_NOISY_RUNS):
        if (opinion := _opinion(near, inputs.map(partial(Noisy.of, rng=rng)))) is None:
            continue
        noisy = as_number(opinion.values[positions])
        spread = np.maximum(spread, finite_or_zero(np.abs(noisy - base)))
        is_unsteady = (np.isinf(noisy) != np.isinf(base)) | (
            np.isfinite(noisy) != np.isfinite(base)
        )
        spread[is_unsteady] = np.inf
    if spread.any() or not is_inexact(near.actual):
        return 4 * spread
    return near.cancellation(positions, DOUBLE.eps, lifts=True)  # Its formula is not NumPy's.


def _is_out_of_range(near: Conditioning, opinion: _Opinion, positions: Positions) -> Mask:
    """A textbook formula may overflow in every precision, where a careful kernel does not."""
    actual, expected = (
        as_number(it.reshape(-1)[positions]) for it in (near.actual, opinion.values)
    )
    is_lost = ~np.isfinite(expected)
    if "overflow" in opinion.flags:
        return np.asarray(np.isfinite(actual) | is_lost)
    return np.asarray((is_lost | (expected == 0)) & np.isfinite(actual) & opinion.left_range)


def _is_undefined(near: Conditioning, opinion: _Opinion, positions: Positions) -> Mask:
    """A formula gives 0 / 0 at a point, or inf * 0, where a kernel may give the limit."""
    if not is_inexact(near.actual):  # NumPy and C both leave such a conversion undefined.
        return np.full(positions.size, "invalid value" in opinion.flags)
    is_nan = np.isnan(as_number(opinion.values[positions]))
    inexact = list(filter(is_inexact, near.inputs.tensors))
    if not is_nan.any() or any(np.isinf(x).any() for x in inexact):
        return np.asarray(is_nan)
    rng = np.random.default_rng(0)

    def beside(x: HostArray) -> HostArray:
        shift = 4 * near.precision.rtol**0.5 * rng.uniform(0.1, 1, x.shape)
        return np.asarray(x + shift * (x == 0) + shift * x / 16, x.dtype) if is_inexact(x) else x

    return np.asarray(is_nan & np.isfinite(near.evaluate(positions, near.inputs.map(beside))))


_DOUBTS = {
    "the reference overflows or underflows there": _is_out_of_range,
    "the reference's formula has no value there": _is_undefined,
}
