"""Checking a grad op against finite differences of its forward op.

The function compared is the sum of the outputs, each element weighted by its random gradient. A
step in all of an input's elements at once costs two calls; only if that disagrees is the input
halved, down to an element that can be blamed. A complex number counts as two reals.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opsdk.call.results import sum_to_shape
from opsdk.debug.snapshot import element_name, named
from opsdk.debug.tolerance import Limits, is_inexact, limits, typical, widened
from opsdk.declare.gradient import Gradient
from opsdk.declare.slots import Slot
from opsdk.dtypes import FLOATING, DType, HostArray, as_dtype, traits
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import broadcast_axes
from opsdk.testing.op.cases import Case, sample, seeded
from opsdk.testing.op.optest import Flaw, OpTest, Unchecked
from opsdk.testing.op.reference import Reference

_MOST_PROBES = 48  # Of each input, which is enough to halve the largest down to an element.
_SMALL = 128  # Elements. That an input matters shows at any size.
_LEAST_RTOL = 1e-3
_SINGLE, _DOUBLE = as_dtype("float32"), as_dtype("float64")

Positions = NDArray[np.intp]


def _reals(array: HostArray) -> HostArray:
    """A flat view."""
    flat = array.reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def _doubles(array: HostArray) -> HostArray:
    return _reals(widened(array))


def output_gradients(test: OpTest, gradient: Gradient) -> Flat[HostArray]:
    """Random weights for the outputs. One that is not finite, or not differentiable, has none."""
    rng = seeded(test.case.name, test.op.name)

    def weights(output: HostArray) -> HostArray:
        values = sample(rng, output.shape, output.dtype)
        values[~np.isfinite(output)] = 0
        return values

    used = [
        it if gradient.differentiates(n) else None for n, it in enumerate(test.outputs.nested())
    ]
    return Flat.of(used).map(weights)


def backward_test(test: OpTest, gradient: Gradient, weights: Flat[HostArray]) -> OpTest:
    """The call of the grad op that follows this call."""
    case, op = test.case, test.op.grad_op
    assert op is not None
    inputs = gradient.gather(case.inputs, test.outputs, weights)
    derived = Case(inputs, gradient.gather_attrs(case.attrs), case.name, case.flavours)
    function = op.declaration.reference
    return replace(test, op=op, case=derived, reference=function and Reference(function, op.schema))


def check_gradient(forward: OpTest, backward: OpTest, weights: Flat[HostArray]) -> None:
    gradient, schema = forward.op.declaration.gradient, forward.op.schema
    assert gradient is not None
    if forward.case.is_unusual:  # These lie at kinks and poles, where no answer is wrong.
        return
    if traits(forward.dtype).kind == "complex" and forward.is_speculative:
        raise Unchecked("the kernel lists no dtypes, so it may not be meant for complex numbers")
    loss = _Loss(forward, weights)
    verdicts, inputs = [], forward.case.inputs
    names = list(named(schema.inputs, inputs))
    for index, primal in enumerate(gradient.wrt):
        for at, grad in zip(inputs.positions(primal), backward.outputs.slot(index), strict=False):
            if is_inexact(x := inputs.tensors[at]) and x.size:
                verdicts.append(_Probe(loss, at, names[at], _like(x, grad, names[at])).search())
    if verdicts and not any(verdicts):
        raise Unchecked("the op is not smooth and finite at any element that was tried")


def constants_that_matter(forward: OpTest, weights: Flat[HostArray]) -> Iterator[Slot]:
    """The inputs that have no gradient, though the outputs have a slope in them."""
    gradient, case = forward.op.declaration.gradient, forward.case
    assert gradient is not None
    if case.is_unusual or case.size > _SMALL or forward.dtype not in FLOATING:
        return
    for index, slot in enumerate(forward.op.schema.inputs):
        for at in case.inputs.positions(index)[:1]:
            if index not in gradient.wrt and is_inexact(x := case.inputs.tensors[at]) and x.size:
                try:
                    _Probe(_Loss(forward, weights), at, slot.name, 0 * x).search()
                except Flaw:
                    yield slot


def _like(x: HostArray, grad: HostArray, name: str) -> HostArray:
    if broadcast_axes(x.shape, grad.shape) is None:
        message = f"the gradient of '{name}' has shape {grad.shape}, but '{name}' has {x.shape}"
        raise Flaw("inference", message, name)
    total: HostArray = sum_to_shape(grad, x.shape)
    return total if total.dtype.kind == x.dtype.kind else total.astype(x.dtype)


def _coarsest(*sides: Flat[HostArray]) -> Limits:
    found = (limits(array.dtype) for side in sides for array in side.tensors if is_inexact(array))
    return max(found, default=limits(_DOUBLE))


def _at_least(real: DType, array: HostArray) -> HostArray:
    if not is_inexact(array) or limits(array.dtype).eps <= limits(real).eps:
        return array
    return widened(array) if array.dtype.kind == "c" else array.astype(real)


class _Forward(NamedTuple):
    """What is differentiated."""

    function: Callable[[Flat[HostArray]], Flat[HostArray]]
    inputs: Flat[HostArray]
    outputs: Flat[HostArray]


def _widest(forward: OpTest) -> _Forward:
    """The op in its widest dtype, or else its reference in float64, if that gives the same."""

    def sanitized_first(test: OpTest) -> _Forward:
        return _Forward(test.run, test.case.inputs, test.outputs)

    def op_in(real: DType) -> _Forward:
        inputs = forward.case.inputs.map(partial(_at_least, real))
        return sanitized_first(replace(forward, case=replace(forward.case, inputs=inputs)))

    def reference_in(real: DType) -> _Forward:
        assert forward.reference is not None
        function = partial(forward.reference, attrs=forward.case.attrs)
        inputs = forward.case.inputs.map(partial(_at_least, real))
        return _Forward(function, inputs, function(inputs))

    own = _coarsest(forward.case.inputs).eps
    candidates = [(op_in, _DOUBLE), (op_in, _SINGLE)]
    if forward.reference is not None and own > limits(_SINGLE).eps:
        candidates.append((reference_in, _DOUBLE))
    for make, real in candidates:
        if own > limits(real).eps:
            try:
                wide = make(real)
            except Exception:  # There is no such kernel, or its faults are reported elsewhere.
                continue
            if not forward.difference(forward.outputs, wide.outputs, ""):
                return wide
    return sanitized_first(forward)


class _Loss:
    """The weighted sum of the outputs."""

    def __init__(self, forward: OpTest, weights: Flat[HostArray]) -> None:
        self._function, self.inputs, outputs = _widest(forward)
        self._used = [n for n, slot in enumerate(weights.slots) if slot is not None]
        self.weights = self._joined(weights)
        self.base = self._joined(outputs)
        self.is_finite = bool(np.isfinite([self.base, self._joined(forward.outputs)]).all())
        """Whether the outputs are finite, in the op's own dtype as well as in the widest."""
        self.eps = _coarsest(self.inputs, outputs).eps
        self.rtol = _coarsest(forward.case.inputs, weights).rtol

    def _joined(self, outputs: Flat[HostArray]) -> HostArray:
        used = (array for index in self._used for array in outputs.slot(index))
        return np.concatenate([np.zeros(0), *(_doubles(x) for x in used if is_inexact(x))])

    def change(self, position: int, x: HostArray) -> tuple[float, float]:
        """How much it changes when one input becomes `x`, and how much of that may be rounding."""
        tensors = [x if at == position else it for at, it in enumerate(self.inputs.tensors)]
        inputs = Flat(self.inputs.slots, tensors)
        try:
            outputs = self._joined(self._function(inputs))
        except Exception:  # The step has left the op's domain.
            return np.nan, np.nan
        if outputs.shape != self.base.shape:
            return np.nan, np.nan
        moved = (outputs != self.base) & (self.weights != 0)
        weights, base = self.weights[moved], self.base[moved]
        # Subtracting before adding up keeps the elements that did not move out of the rounding.
        change = np.sum(weights * (outputs[moved] - base))
        return float(change), 2 * self.eps * float(np.sqrt(np.sum(np.square(weights * base))))


class _Probe:
    """Compares the gradient of one input."""

    def __init__(self, loss: _Loss, position: int, name: str, grad: HostArray) -> None:
        self._loss, self._input, self._name = loss, position, name
        self._x = loss.inputs.tensors[position]
        self._values, self._claimed = _doubles(self._x), _doubles(grad)
        self._grad_dtype = _reals(grad).dtype
        self._rng = seeded(name)
        unit = typical(self._x) or 1.0
        self._steps = max(loss.eps ** (1 / 3), 1e-5) * np.maximum(np.abs(self._values), unit / 4)
        finite = np.abs(self._claimed[np.isfinite(self._claimed)])
        weight = float(np.max(np.abs(loss.weights), initial=0.0))
        # A gradient that is small because its terms cancel has the rounding errors of the terms.
        self._atol = 2 * loss.rtol * max(float(np.max(finite, initial=0.0)), weight)
        self._rtol = max(2 * loss.rtol, _LEAST_RTOL)
        self._noise = 2 * loss.eps * weight * max(typical(loss.base), min(unit, 1.0))

    def search(self) -> bool:
        """Raise if an element is wrong, and return whether any could be judged."""
        usable = np.isfinite(self._values)
        if not self._loss.is_finite:
            usable &= np.isfinite(self._claimed)
        everything = np.flatnonzero(usable)
        if not everything.size:
            return False
        # One wrong element can hide among many, so some are always tried alone.
        alone = {0, everything.size - 1, *self._rng.integers(0, everything.size, 2).tolist()}
        pending = [everything] * (everything.size > 1)
        pending += [everything[n : n + 1] for n in sorted(alone, reverse=True)]
        judged = False
        for _ in range(_MOST_PROBES):
            if not pending:
                break
            positions = pending.pop()
            if self._agrees(positions):
                judged = True
            elif positions.size > 1:
                pending += reversed(np.array_split(positions, 2))
            else:
                judged |= self._judge(int(positions[0]))
        return judged

    def _step(self, positions: Positions, by: HostArray) -> tuple[HostArray, float, float]:
        """Move some elements. Return how far they really went, and the change in the loss."""
        x = self._x.copy()
        _reals(x)[positions] = (self._values[positions] + by).astype(_reals(x).dtype)
        taken = _reals(x)[positions].astype(np.float64) - self._values[positions]
        return taken, *self._loss.change(self._input, x)

    def _agrees(self, positions: Positions) -> bool:
        by = self._steps[positions] * self._rng.choice([-1, 1], positions.size)
        (ahead, up, noise), (behind, down, _) = (self._step(positions, way * by) for way in (1, -1))
        span, claimed = ahead - behind, self._claimed[positions]
        allowed = (self._loss.rtol * np.abs(claimed) + self._atol / 2) * span
        return bool(abs(up - down - np.sum(claimed * span)) <= np.sqrt(np.sum(allowed**2)) + noise)

    def _slope(self, position: int, step: float) -> tuple[float, float]:
        """The derivative, and a doubt that is large at a kink or a jump."""
        steps = [self._step(np.array([position]), np.array([n * step])) for n in (-2, -1, 1, 2)]
        at = np.insert([taken[0] for taken, _, _ in steps], 2, 0.0)
        loss = np.insert([change for _, change, _ in steps], 2, 0.0)
        slopes = np.diff(loss) / np.diff(at)
        left, right = 1.5 * slopes[1] - 0.5 * slopes[0], 1.5 * slopes[2] - 0.5 * slopes[3]
        near, far = (loss[3] - loss[1]) / (at[3] - at[1]), (loss[4] - loss[0]) / (at[4] - at[0])
        noise = 2 * (max(each for _, _, each in steps) + self._noise) / step
        return float(near), float(4 * (abs(left - right) + abs(near - far)) + noise)

    def _judge(self, position: int) -> bool:
        """Blame an element if the op is smooth there, and steps of other sizes do not clear it."""
        claimed, step = self._claimed[position], float(self._steps[position])
        # A half type's step is long enough to pass over a stair or a pole, so it needs a second.
        for each in (step / 3, step) if self._loss.eps > limits(_SINGLE).eps else (step,):
            slope, doubt = self._slope(position, each)
            if not doubt <= abs(slope) / 4 + self._atol + 4 * self._noise / each:
                return False
            furthest = np.array(slope + np.copysign(doubt, slope)).astype(self._grad_dtype)
            if np.isinf(claimed) and claimed == furthest:  # The slope is beyond the dtype's range.
                return True
            if abs(claimed - slope) <= doubt + self._atol + self._rtol * abs(slope):
                return True
        # A kernel may be too noisy for this step, or have stairs that it takes for a ramp.
        for other, other_doubt in (self._slope(position, step * scale) for scale in (8, 1 / 8)):
            if abs(other - claimed) + other_doubt < abs(other - slope):
                return True
        element = position * self._x.size // self._values.size
        where = element_name(self._name, self._x.shape, element)
        if self._x.dtype.kind == "c":
            where += (".real", ".imag")[position % 2]
        ratio = f" (a ratio of {claimed / slope:.4g})" if slope and claimed else ""
        raise Flaw(
            "gradient",
            f"the gradient of {where} is {claimed:.6g}, but finite differences give "
            f"{slope:.6g}{ratio}; its value is {self._values[position]:.6g}",
            self._name,
            element,
        )
