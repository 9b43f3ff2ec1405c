"""Finite differences of an op, with a measure of how far each can be trusted.

The function that is differentiated is the sum of the outputs, each element weighted by its random
gradient. A complex number counts as two reals.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from opsdk.debug.tolerance import (
    BLOCK,
    DOUBLE,
    SINGLE,
    Limits,
    Mask,
    Positions,
    at_least,
    coarsest,
    is_inexact,
)
from opsdk.dtypes import HostArray
from opsdk.runtime.flat import Flat
from opsdk.testing.op.optest import OpTest

Moves: TypeAlias = Mapping[int, tuple[Positions, HostArray]]
"""By the position of an input, some of its reals and how far to move each."""


def reals(array: HostArray) -> HostArray:
    """A flat view."""
    flat = array.reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def doubles(array: HostArray) -> HostArray:
    return array.astype(np.float64, copy=False)


def largest(array: HostArray) -> float:
    """The greatest finite magnitude."""
    flat = reals(array)
    blocks = (np.abs(doubles(flat[at : at + BLOCK])) for at in range(0, flat.size, BLOCK))
    return max((float(it.max(where=np.isfinite(it), initial=0)) for it in blocks), default=0.0)


class Slope(NamedTuple):
    """A derivative along a step. Each field is a number, or has one for each of many elements."""

    value: HostArray
    bend: HostArray
    """It is large at a kink or a jump, and shrinks with the step where the op is smooth."""
    noise: HostArray
    """What the outputs' rounding may have added."""

    @property
    def doubt(self) -> HostArray:
        return self.bend + self.noise

    @classmethod
    def of(cls, change: Callable[[float], HostArray], scale: float, noise: HostArray) -> "Slope":
        """`change(t)` is that of the loss after `t` steps, and `noise` is its rounding error."""
        far_left, left, right, far_right = (change(n * scale) / scale for n in (-2, -1, 1, 2))
        near, far = (right - left) / 2, (far_right - far_left) / 4
        kink = 2 * (right + left) - (far_right + far_left) / 2
        return cls(near, 4 * (np.abs(kink) + np.abs(near - far)), 2 * noise / scale)

    def is_smooth(self, finer: "Slope") -> Mask:
        """`finer` is for a quarter of the step."""
        settles = np.maximum(self.bend / 3, 1e-3 * np.abs(self.value))
        return np.asarray(finer.bend <= settles + 4 * finer.noise)


class _Forward(NamedTuple):
    function: Callable[[Flat[HostArray]], Flat[HostArray]]
    inputs: Flat[HostArray]
    """They are its own, so it may move them for a moment."""
    outputs: Flat[HostArray]


def _widest(forward: OpTest) -> _Forward:
    """The op in its widest dtype, or else its reference in float64, if that gives the same."""

    def inputs_in(precision: Limits) -> Flat[HostArray]:
        wide = partial(at_least, precision)
        return forward.case.inputs.map(lambda x: x.copy() if (it := wide(x)) is x else it)

    def op_in(precision: Limits) -> _Forward:
        inputs = inputs_in(precision)
        test = replace(forward, case=replace(forward.case, inputs=inputs))
        if precision.eps >= own:
            return _Forward(test.run_directly, inputs, forward.outputs)
        if not test.case.is_bulky:
            return _Forward(test.run_directly, inputs, test.run(inputs, sanitized=True))
        # The sanitizer and a device's own memory would each take several more copies.
        test = replace(test, device=test.baseline or test.device)
        return _Forward(test.run_directly, inputs, test.run_directly(inputs))

    def reference_in(precision: Limits) -> _Forward:
        assert forward.reference is not None
        function = partial(forward.reference, attrs=forward.case.attrs)
        return _Forward(function, inputs := inputs_in(precision), function(inputs))

    own = coarsest(forward.case.inputs.tensors).eps
    candidates = [(op_in, DOUBLE), *[(reference_in, DOUBLE)] * bool(forward.reference)]
    for make, precision in *candidates, (op_in, SINGLE):
        if own > precision.eps:
            try:
                wide = make(precision)
            except Exception:  # There is no such kernel, or its faults are reported elsewhere.
                continue
            if not forward.difference(forward.outputs, _where_finite(wide, forward.outputs), ""):
                return wide
    return op_in(coarsest(forward.case.inputs.tensors))


def _where_finite(wide: _Forward, own: Flat[HostArray]) -> Flat[HostArray]:
    """The wide outputs, but for those that overflow in the op's own dtype, and so do not count."""

    def merged(theirs: HostArray, ours: HostArray) -> HostArray:
        is_kept = theirs.shape != ours.shape or not is_inexact(ours) or np.isfinite(ours).all()
        return theirs if is_kept else np.where(np.isfinite(ours), theirs, ours.astype(theirs.dtype))

    if wide.outputs.slots != own.slots:
        return wide.outputs
    return Flat(own.slots, list(map(merged, wide.outputs.tensors, own.tensors)))


class Loss:
    """The weighted sum of the outputs."""

    def __init__(self, forward: OpTest, weights: Flat[HostArray]) -> None:
        self._function, self.inputs, outputs = _widest(forward)
        self._used = [n for n, slot in enumerate(weights.slots) if slot is not None]
        self.weights, self.base = self._flat(weights), self._flat(outputs)
        self.eps = coarsest([*self.inputs.tensors, *self.base]).eps
        self.own = coarsest([*forward.case.inputs.tensors, *weights.tensors])
        """The limits of the op's own dtype."""
        self.is_finite = all(np.isfinite(it).all() for it in self._flat(forward.outputs))
        self.weight = max(map(largest, self.weights), default=0.0)
        self.largest_output = max(map(largest, self.base), default=0.0)
        operands = [largest(x) for x in self.inputs.tensors if is_inexact(x)]
        # The op may round any of these on its way, or a constant of its own.
        self._rounded = max(1.0, self.largest_output, *operands)

    def _flat(self, outputs: Flat[HostArray]) -> list[HostArray]:
        return [reals(x) for index in self._used for x in outputs.slot(index) if is_inexact(x)]

    @contextmanager
    def _moving(self, moves: Moves, by: float) -> Iterator[None]:
        views = {at: reals(self.inputs.tensors[at]) for at in moves}
        before = {at: views[at][positions] for at, (positions, _) in moves.items()}
        for at, (positions, steps) in moves.items():
            views[at][positions] = (doubles(before[at]) + by * steps).astype(views[at].dtype)
        try:
            yield
        finally:
            for at, (positions, _) in moves.items():
                views[at][positions] = before[at]

    def outputs_after(self, moves: Moves, by: float) -> list[HostArray]:
        """They are all NaN if the step leaves the op's domain."""
        with self._moving(moves, by):
            try:
                outputs = self._flat(self._function(self.inputs))
            except Exception:
                outputs = []
        if [it.shape for it in outputs] != [it.shape for it in self.base]:
            return [np.broadcast_to(np.nan, it.shape) for it in self.base]
        return outputs

    def change(self, moves: Moves, by: float) -> HostArray:
        """Subtracting before adding up keeps the elements that did not move out of the rounding."""
        total = np.float64(0)
        for arrays in zip(self.outputs_after(moves, by), self.base, self.weights, strict=True):
            for start in range(0, arrays[0].size, BLOCK):
                after, base, weights = (doubles(it[start : start + BLOCK]) for it in arrays)
                total += np.add.reduce(weights * (after - base), where=weights != 0)
        return np.asarray(total)

    def changes(self, moves: Moves, positions: Positions, by: float) -> HostArray:
        """The part of the change that is in the outputs at each of some positions."""
        total = np.zeros(positions.size)
        for arrays in zip(self.outputs_after(moves, by), self.base, self.weights, strict=True):
            after, base, weights = (doubles(it[positions]) for it in arrays)
            total += weights * (after - base)
        return total

    def noise(self, count: int) -> float:
        """The rounding error of a change in so many elements."""
        outputs = min(sum(it.size for it in self.base), max(count, 4))
        return float(self.eps * self.weight * self._rounded * np.sqrt(outputs))

    def noises(self, positions: Positions) -> HostArray:
        """The same for the outputs at each of some positions."""
        sizes = np.maximum(1.0, self.sizes(positions))
        for x in filter(is_inexact, self.inputs.tensors):
            is_alike = reals(x).size == self.base[0].size
            sizes = np.fmax(sizes, np.abs(doubles(reals(x)[positions])) if is_alike else largest(x))
        return np.asarray(2 * self.eps * self.weight * sizes)

    def sizes(self, positions: Positions) -> HostArray:
        """The outputs' greatest magnitude at each position. It is infinite if one is not finite."""
        sizes = [
            np.where(weights[positions] == 0, np.inf, np.abs(doubles(base[positions])))
            for base, weights in zip(self.base, self.weights, strict=True)
        ]
        return np.asarray(np.max(sizes, axis=0))
