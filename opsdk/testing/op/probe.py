"""Comparing the gradient of one input with finite differences.

A cheap search picks the suspects, and each is then judged alone with steps of several sizes.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial

import numpy as np

from opsdk.debug.snapshot import element_name
from opsdk.debug.tolerance import SINGLE, Mask, Positions, is_inexact, typical
from opsdk.dtypes import HostArray
from opsdk.testing.op.cases import seeded
from opsdk.testing.op.optest import Flaw
from opsdk.testing.op.slopes import Loss, Moves, Slope, doubles, reals

MOST_COMPARED = 1 << 18
_MOST_GROUPS = 48  # Which is enough to halve the largest down to an element.
_MOST_SUSPECTS = 8
_OTHER_SCALES = (4, 32, 256, 1 / 32, 1 / 256, 1 / 4096)


class Probe:
    def __init__(
        self,
        loss: Loss,
        position: int,
        name: str,
        grad: HostArray,
        rounding: Callable[[Positions], HostArray],
    ) -> None:
        """`rounding` says what the grad op may lose at some of its reals, and is dear."""
        self._loss, self._input, self._name = loss, position, name
        self._x, self._rng = loss.inputs.tensors[position], seeded(name)
        # The arrays below are for these reals, and a "group" is some indices into them.
        self._at = self._chosen(reals(grad))
        self._values, self._claimed = (doubles(reals(it)[self._at]) for it in (self._x, grad))
        self._rounding = cache(partial(rounding, self._at))
        sizes = np.maximum(np.abs(self._values), min(typical(self._x) or 1.0, 1.0) / 4)
        self._steps = np.exp2(np.floor(np.log2(max(loss.eps ** (1 / 3), 1e-5) * sizes)))
        rtol = max(2 * loss.own.rtol, 1e-4)
        self._allowed = rtol * (np.abs(self._claimed) + typical(self._claimed) / 10)
        self._allowed += self._cancellation() + loss.own.tiny
        self._is_judged = False

    def _chosen(self, grad: HostArray) -> Positions:
        """All, or for a large tensor its ends, a sample, and some where it is not finite."""
        count = grad.size
        if count <= MOST_COMPARED:
            return np.arange(count)
        ends = np.arange(-MOST_COMPARED // 8, MOST_COMPARED // 8) % count
        sampled = self._rng.integers(0, count, 3 * MOST_COMPARED // 4)
        return np.unique(np.concatenate([ends, sampled, np.flatnonzero(~np.isfinite(grad))[:64]]))

    def _cancellation(self) -> float:
        """A gradient that is small because its terms cancel has the rounding errors of the terms,
        which are as large as the loss divided among the input's elements."""
        loss = self._loss
        total = sum(loss.weight * typical(base) * base.size for base in loss.base)
        share = total / ((typical(self._x) or 1.0) * self._x.size)
        return 16 * min(loss.own.eps, SINGLE.eps) * share

    def search(self) -> bool:
        """Raise if an element is wrong, and return whether any could be judged."""
        is_usable = np.isfinite(self._values) & ~self._is_beside_a_speck()
        is_finite = np.isfinite(self._claimed)
        # A longer step would pass over what the op does on the scale of 1, as `sin` does.
        is_fine = np.abs(self._values) < self._loss.eps**-0.5
        if self._is_pointwise:
            suspects = self._all_at_once(np.flatnonzero(is_usable & (is_fine | ~is_finite)))
        else:
            suspects = self._by_halving(np.flatnonzero(is_usable & is_fine & is_finite))
            if self._loss.is_finite:
                self._judge_each(np.flatnonzero(is_usable & ~is_finite))
        for group in suspects:
            self._judge(group)
        return self._is_judged

    def _is_beside_a_speck(self) -> Mask:
        """An operand far below the step may give the op features that no step can make out."""
        least, found = np.minimum(self._steps, 1e-5) / 128, np.zeros(self._at.size, bool)
        for x in filter(is_inexact, self._loss.inputs.tensors):
            flat = reals(x)
            if self._is_pointwise and flat.size == reals(self._x).size:
                sizes = np.abs(doubles(flat[self._at]))
                found |= (sizes > 0) & (sizes < least)
            else:
                sizes = np.abs(doubles(flat[:MOST_COMPARED]))
                found |= ((sizes > 0) & (sizes < min(self._loss.own.tiny**0.5, 1e-7))).any()
                found |= (typical(x) or np.inf) < least
        return found

    def _judge_each(self, indices: Positions) -> None:
        for group in _some(indices):
            self._judge(group)

    def _moves(self, group: Positions, signs: HostArray | float = 1.0) -> Moves:
        return {self._input: (self._at[group], signs * self._steps[group])}

    @cached_property
    def _is_pointwise(self) -> bool:
        """Whether each element seems to change only the outputs at its own position."""
        loss, count = self._loss, reals(self._x).size
        if self._x.dtype.kind == "c" or count < 2 or {it.size for it in loss.base} != {count}:
            return False
        order = self._rng.permutation(self._at.size)
        for moved in order[: order.size // 2], order[:1], order[-1:]:
            steps = (np.abs(self._values[moved]) + 1) / 4
            outputs = loss.outputs_after({self._input: (self._at[moved], steps)}, 1.0)
            others = np.delete(self._at, moved)
            for after, base in zip(outputs, loss.base, strict=True):
                if not np.array_equal(
                    doubles(after[others]), doubles(base[others]), equal_nan=True
                ):
                    return False
        return True

    def _all_at_once(self, indices: Positions) -> Iterator[Positions]:
        """Where elements do not mix, one step in all of them gives each one's slope."""
        loss = self._loss

        def slopes(group: Positions, scale: float) -> Slope:
            at = self._at[group]
            return Slope.of(partial(loss.changes, self._moves(group), at), scale, loss.noises(at))

        steps = self._steps[indices]
        ahead, behind = (loss.changes(self._moves(indices), self._at[indices], n) for n in (1, -1))
        agrees = np.abs((ahead - behind) / 2 / steps - self._claimed[indices])
        agrees = (agrees <= self._allowed[indices]) & np.isfinite(self._claimed[indices])
        self._is_judged |= bool(agrees.any())
        indices = indices[~agrees & np.isfinite(loss.sizes(self._at[indices]))]
        if not indices.size:
            return
        steps, claimed = self._steps[indices], self._claimed[indices]
        slope = slopes(indices, 1)
        excess = np.abs(slope.value - claimed * steps) - slope.doubt
        is_suspect = ~(excess <= self._allowed[indices] * steps) | ~np.isfinite(claimed)
        if is_suspect.any():
            is_suspect &= slope.is_smooth(slopes(indices, 1 / 4))
        yield from _some(indices[is_suspect & ~np.isfinite(claimed)])
        if (is_suspect := is_suspect & np.isfinite(claimed)).any():
            is_suspect &= excess > (self._allowed + self._rounding())[indices] * steps
            yield from _some(indices[is_suspect])

    def _by_halving(self, indices: Positions) -> Iterator[Positions]:
        """A step in many elements at once costs two calls. Only if it disagrees are they halved."""
        if not indices.size:
            return
        # One wrong element can hide among many, so some are always tried alone.
        alone = {0, indices.size - 1, *self._rng.integers(0, indices.size, 2).tolist()}
        pending = [indices] * (indices.size > 1)
        pending += [indices[n : n + 1] for n in sorted(alone, reverse=True)]
        for _ in range(_MOST_GROUPS):
            if not pending:
                break
            group = pending.pop()
            if self._agrees(group):
                continue
            if group.size == 1:
                yield group
            else:
                pending += reversed(np.array_split(group, 2))
        # One element's part in a mean is lost in a narrow dtype's rounding, and tied elements
        # have a slope only when they move together.
        has_ties = np.unique(self._values[indices[:256]]).size < indices[:256].size
        if indices.size > 1 and (has_ties or self._loss.eps >= SINGLE.eps):
            yield indices

    def _agrees(self, group: Positions) -> bool:
        signs = self._rng.choice([-1.0, 1.0], group.size)
        moves, steps = self._moves(group, signs), signs * self._steps[group]
        change = (self._loss.change(moves, 1) - self._loss.change(moves, -1)) / 2
        claimed = self._claimed[group] * steps
        allowed = np.linalg.norm(self._allowed[group] * steps) / 2
        noise = self._loss.noise(group.size)
        agrees = bool(abs(change - claimed.sum()) <= allowed + noise)
        self._is_judged |= agrees and bool(
            noise <= np.linalg.norm(claimed) / 4 or not claimed.any()
        )
        return agrees

    def _judge(self, group: Positions) -> None:
        """Blame the gradient if the op is smooth there, and no step of another size clears it."""
        loss, at = self._loss, self._at[group]
        signs = self._uphill(group) if group.size > 1 else 1.0
        moves, steps = self._moves(group, signs), signs * self._steps[group]
        claimed = float(np.sum(self._claimed[group] * steps))
        noise = loss.noises(at)[0] if self._is_pointwise else loss.noise(group.size)
        measure = partial(Slope.of, partial(loss.change, moves), noise=np.asarray(noise))

        slope, finer = measure(1), measure(1 / 4)
        if not slope.is_smooth(finer):
            return
        if np.isfinite(claimed):
            error = abs(claimed - slope.value)
            allowed = np.sum(self._allowed[group] * np.abs(steps)) + slope.doubt
            allowed += abs(claimed) / 8 * (group.size > 1)  # Some of many steps cross a kink.
            if error <= allowed or error <= allowed + np.sum(self._rounding()[group] * abs(steps)):
                self._is_judged |= bool(slope.doubt <= abs(slope.value) / 4)
                return
            if abs(finer.value - slope.value) > error / 4 + finer.noise:
                return
            # Outputs far below 1 may be jagged in a way that passes for noise.
            if finer.bend > abs(slope.value) / 4 + 16 * finer.noise * min(self._output_size(at), 1):
                return
            # A kernel may be too noisy for this step, or have stairs that it takes for a ramp.
            # The last is short enough for the outputs to have room for the claimed slope.
            room = np.exp2(np.floor(np.log2(self._output_size(at) / 1024 / (abs(claimed) or 1))))
            for scale in *_OTHER_SCALES, min(room, 1 / 16) or 1:
                other = measure(scale)
                is_jagged = scale < 1 and other.bend > error + 256 * other.noise
                if is_jagged or abs(other.value - claimed) + other.doubt < error / 2:
                    return
        elif self._may_be_infinite(at, slope, float(steps[0])):
            return
        if group.size > 1 or not self._is_at_a_corner(group):
            raise self._flaw(group, claimed, float(slope.value))

    def _output_size(self, at: Positions) -> float:
        return float(self._loss.sizes(at)[0] if self._is_pointwise else self._loss.largest_output)

    def _uphill(self, group: Positions) -> HostArray:
        """Signs with which the claimed slopes add up, and that are the same for equal values."""
        _, kinds = np.unique(self._values[group], return_inverse=True)
        return np.asarray(np.sign(np.bincount(kinds, self._claimed[group]))[kinds])

    def _may_be_infinite(self, at: Positions, slope: Slope, step: float) -> bool:
        """At the edge of the op's domain it may, and where squares are beyond the dtype's range."""
        loss = self._loss
        # Beyond some size all numbers are whole, and `pow` seems defined for negative ones.
        is_clear = slope.noise <= 1e-2 * min(max(abs(float(slope.value)), loss.weight * step), 64)
        if not is_clear or max(self._output_size(at), abs(slope.value) / step) > loss.own.most**0.5:
            return True
        moves = self._jitter(np.isfinite)
        watched = at if self._is_pointwise else slice(None)
        outputs = (it for way in (1, -1) for it in loss.outputs_after(moves, way))
        return not all(np.isfinite(doubles(it[watched])).all() for it in outputs)

    def _is_at_a_corner(self, group: Positions) -> bool:
        """Where several elements tie, as in a median, the op may be smooth along each of them and
        yet have no gradient. Two steps together then do not change it as they do one by one."""
        value, loss, at = self._values[group[0]], self._loss, self._at[group]
        one, other = (self._jitter(lambda values: values == value) for _ in range(2))
        if sum(positions.size for positions, _ in one.values()) < 2:
            return False
        both = {n: (positions, steps + other[n][1]) for n, (positions, steps) in one.items()}

        def gap(by: float) -> float:
            changes = [
                loss.changes(moves, at, by)[0] if self._is_pointwise else loss.change(moves, by)
                for moves in (one, other, both)
            ]
            return float(abs(changes[2] - changes[0] - changes[1]))

        noise = 8 * loss.noise(self._at.size)
        return not all(gap(way / 4) <= gap(way) / 10 + noise for way in (1, -1))

    def _jitter(self, chooses: Callable[[HostArray], Mask]) -> Moves:
        """Random steps in some elements of every input."""
        moves = {}
        for position, x in enumerate(self._loss.inputs.tensors):
            if is_inexact(x):
                chosen = np.flatnonzero(chooses(reals(x)))[:MOST_COMPARED]
                sizes = np.maximum(np.abs(doubles(reals(x)[chosen])), 0.25)
                shares = self._rng.uniform(0.5, 1, chosen.size) * self._rng.choice(
                    [-1, 1], chosen.size
                )
                moves[position] = chosen, max(self._loss.eps ** (1 / 3), 1e-5) * sizes * shares
        return moves

    def _flaw(self, group: Positions, claimed: float, slope: float) -> Flaw:
        ratio = (
            f" (a ratio of {claimed / slope:.4g})" if slope and 0 < abs(claimed) < np.inf else ""
        )
        if group.size > 1:
            message = (
                f"by the gradient of '{self._name}', a step in all its elements changes the "
                f"outputs' weighted sum by {claimed:.6g}, but it does so by {slope:.6g}{ratio}"
            )
            return Flaw("gradient", message, self._name)
        index, is_complex = int(group[0]), self._x.dtype.kind == "c"
        element, part = divmod(int(self._at[index]), 1 + is_complex)
        where = element_name(self._name, self._x.shape, element)
        where += (".real", ".imag")[part] * is_complex
        return Flaw(
            "gradient",
            f"the gradient of {where} is {self._claimed[index]:.6g}, but finite differences give "
            f"{slope / self._steps[index]:.6g}{ratio}; its value is {self._values[index]:.6g}",
            self._name,
            element,
        )


def _some(indices: Positions) -> Iterator[Positions]:
    """A few of them, evenly spread, each as a group of its own."""
    stride = -(-indices.size // _MOST_SUSPECTS) or 1
    return (indices[at : at + 1] for at in range(0, indices.size, stride))
