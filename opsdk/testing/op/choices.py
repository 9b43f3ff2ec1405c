"""The ways in which a call may differ besides its tensors: attrs, Optionals and Vecs' lengths."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsdk.declare.attrs import Attr, AttrValue
from opsdk.declare.schema import Schema
from opsdk.testing.op.constants import Constants
from opsdk.testing.op.names import attr_setting

_MOST_CONSTANTS = 6
_MOST_STRINGS = 16
_SCALARS: dict[type, Sequence[Any]] = {
    bool: (False, True),
    int: (0, 1, -1, 2, -2, 3, -3, 5, 7, 40),
    float: (0.25, 2.5, 0.0, 1.0, -0.75, 0.3),
    str: (),
}
_LISTS: dict[type, Sequence[list[Any]]] = {
    bool: ([True], [False, True], [True, False, True], []),
    int: (
        *([0], [1], [2], [-1], [0, 1], [1, 0], [0, 2], [2, 3], [-1, 0]),
        *([0, 1, 2], [2, 0, 1], [1, 2, 0], [3, 1, 2], [1, 2, 0, 3], []),
    ),
    float: ([0.25], [2.5, -0.75], [-0.75, 0.25, 2.5], [2.5, 0.25, 1.0, -0.75, 0.3], []),
    str: ([],),
}
_VEC_LENGTHS = (1, 2, 4, 5, 9, 17)
_LOWER = re.compile(r"(^|_|[qxa])(lo|low|lower|min|minimum)(val)?(_|$)")
_UPPER = re.compile(r"(^|_|[qxa])(hi|high|upper|max|maximum)(val)?(_|$)")


def usual_value(position: int, attr: Attr, constants: Constants, *, vary: bool = False) -> Any:
    """Its default if it has one. `vary` shows a kernel that ignores it."""
    usual, other = {
        bool: (False, not attr.default),
        int: (1, 2 if attr.default is None else attr.default),
        float: (0.5 + position / 8, 0.25 + position / 8),  # Exact in every floating type.
        str: (next(iter(constants.strings), ""), ""),
    }[attr.scalar]
    if attr.is_list and attr.default is None:
        return [2 if vary and attr.scalar is int else usual]
    if attr.is_list:
        return list(attr.default)
    if vary and attr.scalar is not str:
        return other
    return usual if attr.default is None else attr.default


def attr_choices(attr: Attr, usual: Any, constants: Constants) -> list[str]:
    """The settings that give one attr another value."""
    scalars = _scalars(attr.scalar, constants)
    values = scalars
    if attr.is_list:
        values = [*_LISTS[attr.scalar], usual[::-1], *([each] for each in scalars[:4])]
        for at, scalar in itertools.product(range(len(usual))[:4], scalars[:4]):
            values.append([*usual[:at], scalar, *usual[at + 1 :]])
        values += [scalars[:3]] * (attr.scalar is str)
    elif attr.scalar in (int, float):
        values = [*scalars, *([usual + 1, usual - 1] if attr.scalar is int else [2 * usual])]
    fitting = (each for each in values if each != usual and _fits(each))
    return list(dict.fromkeys(attr_setting(attr.name, each) for each in fitting))


def _fits(value: object) -> bool:
    return not isinstance(value, int) or -(2**63) <= value < 2**63


def _scalars(kind: type, constants: Constants) -> list[Any]:
    own: list[Any] = []
    if kind is str:
        own = list(constants.strings)[:_MOST_STRINGS]
    elif kind is int:
        small = [each for each in constants.integers if 3 < each <= 4096][: _MOST_CONSTANTS // 2]
        own = [value for each in small for value in (each, each + 1, -each)]
    elif kind is float:
        own = [each for each in constants.numbers if 1e-3 < each < 1e3][:_MOST_CONSTANTS]
    return [*_SCALARS[kind], *own]


def slot_choices(schema: Schema, *, has_examples: bool) -> Iterator[list[str]]:
    """For each Optional and each Vec, its settings."""
    for slot in schema.inputs:
        if slot.optional:
            yield [f"without:{slot.name}"]
    vecs = [slot.name for slot in schema.inputs if slot.vec]
    if vecs and not has_examples:  # Most ops need their Vecs to be equally long.
        yield [" ".join(f"{name}*{length}" for name in vecs) for length in _VEC_LENGTHS]


def combinations(choices: Sequence[Sequence[str]], most: int) -> list[tuple[str, ...]]:
    """Sets of two or more settings, each from another list: all if they are few, else a sample."""
    options = [[None, *each] for each in choices if each]
    if np.prod([len(each) for each in options], dtype=float) <= 4 * most:
        rows = list(itertools.product(*options))
    else:
        rng = np.random.default_rng(0)
        rows = [tuple(it[rng.integers(len(it))] for it in options) for _ in range(4 * most)]
    sets = dict.fromkeys(tuple(filter(None, row)) for row in rows)
    return _covering([each for each in sets if len(each) > 1], most)


def _covering(sets: list[tuple[str, ...]], most: int) -> list[tuple[str, ...]]:
    """Those that between them hold as many pairs of settings as can be."""
    chosen: list[tuple[str, ...]] = []
    covered: set[tuple[str, str]] = set()
    while len(sets) + len(chosen) > most > len(chosen):
        best = max(sets, key=lambda it: len(set(itertools.combinations(it, 2)) - covered))
        covered.update(itertools.combinations(best, 2))
        sets.remove(best)
        chosen.append(best)
    return chosen or sets


def bounds_are_ordered(attrs: Mapping[str, AttrValue]) -> bool:
    """Whether no attr such as `low` exceeds one such as `high`, which no caller would mean."""
    numbers = {name: value for name, value in attrs.items() if isinstance(value, int | float)}
    lows = [value for name, value in numbers.items() if _LOWER.search(name)]
    highs = [value for name, value in numbers.items() if _UPPER.search(name)]
    return all(low <= high for low, high in zip(lows, highs, strict=False))
