"""An op's outputs, for inputs some of whose sizes a static program does not know.

Paddle writes such a size as -1, which an author's shape function would take for a number. So the
op is asked about several real sizes, and an output's size is known if every answer agrees on it.
"""

import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice, product
from typing import TypeAlias

from opsdk.call.plugins import leaves
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

Axis: TypeAlias = tuple[int, int]
"""An input's position, and one of its axes, counted from the last."""
Guess: TypeAlias = dict[Axis, int]

_LARGE = 40320  # It has the factors that a shape function is likely to ask for.
_MOST_GUESSES = 2000


def infer(call: PureCall, specs: Sequence[Spec]) -> Flat[Spec]:
    unknown = [
        (position, axis)
        for position, spec in enumerate(specs)
        for axis in range(-len(spec.shape), 0)
        if spec.shape[axis] == -1
    ]
    if not unknown:
        return call.plan(specs).outputs
    guess, outputs = _first_accepted(call, specs, unknown)
    free = [axis for axis in unknown if guess[axis] == _LARGE]
    for group, size in product([free, *chain(*_groupings(unknown))], (2 * _LARGE, 1)):
        with suppress(Exception):  # The op need not take these sizes.
            outputs = _agreed(outputs, _ask(call, specs, guess | dict.fromkeys(group, size)))
    return outputs


def _ask(call: PureCall, specs: Sequence[Spec], guess: Guess) -> Flat[Spec]:
    filled = [
        Spec(dtype, tuple(guess.get((at, axis), shape[axis]) for axis in range(-len(shape), 0)))
        for at, (dtype, shape) in enumerate(specs)
    ]
    outputs = call.plan(filled, is_symbolic=True).outputs  # Such a plan is not kept.
    return outputs.map(lambda spec: Spec(spec.dtype, tuple(map(operator.index, spec.shape))))


def _first_accepted(
    call: PureCall, specs: Sequence[Spec], unknown: list[Axis]
) -> tuple[Guess, Flat[Spec]]:
    """An unknown size may have to equal one that is known, as that of a weight."""
    stated = chain(*(spec.shape for spec in specs), leaves(list(call.attrs)), (1, 2, 3, 4))
    sizes = list(dict.fromkeys(size for size in stated if type(size) is int and size > 0))
    large = dict.fromkeys(unknown, _LARGE)
    try:
        return large, _ask(call, specs, large)
    except Exception as refusal:
        for groups in _groupings(unknown):
            for pinned in islice(_pinnings(groups, sizes), _MOST_GUESSES):
                with suppress(Exception):
                    return large | pinned, _ask(call, specs, large | pinned)
        refusal.add_note(f"{_LARGE} stands for each size that the program does not know")
        raise


def _groupings(unknown: list[Axis]) -> list[list[list[Axis]]]:
    """Group the axes as broadcasting aligns them, and then each by itself."""
    aligned: dict[int, list[Axis]] = {}
    for axis in unknown:
        aligned.setdefault(axis[1], []).append(axis)
    return [list(aligned.values()), [[axis] for axis in unknown]]


def _pinnings(groups: list[list[Axis]], sizes: list[int]) -> Iterator[Guess]:
    """Yield each way to give some groups a size, starting with those that pin the fewest."""
    for count in range(1, len(groups) + 1):
        for chosen in combinations(groups, count):
            for values in product(sizes, repeat=count):
                pairs = zip(chosen, values, strict=True)
                yield {axis: size for group, size in pairs for axis in group}


def _agreed(outputs: Flat[Spec], others: Flat[Spec]) -> Flat[Spec]:
    """Raises ValueError if they differ in number or in rank."""

    def merged(spec: Spec, other: Spec) -> Spec:
        pairs = zip(spec.shape, other.shape, strict=True)
        return Spec(spec.dtype, tuple(size if size == same else -1 for size, same in pairs))

    pairs = zip(outputs.tensors, others.tensors, strict=True)
    return Flat(outputs.slots, [merged(*pair) for pair in pairs])
