"""OPSDK_UNIFORM and OPSDK_NORMAL as arithmetic. generated/functions.h has their C."""

import math
from collections.abc import Callable

from opsdk.compiler.c_types import FLOAT, INDEX, INT, UINT
from opsdk.compiler.graph import Node, apply, cast

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(wide: Node) -> tuple[Node, Node]:
    return cast(wide, UINT), cast(apply(">>", cast(wide, INDEX), 32), UINT)


def _words(seed: Node, counter: Node) -> tuple[Node, Node, Node, Node]:
    keys, (a, b) = _halves(seed), _halves(counter)
    c = d = seed.graph.const(0, UINT)
    for number in range(_ROUNDS):
        low, high = (key + step * number for key, step in zip(keys, _KEY_STEPS, strict=True))
        (p_low, p_high), (q_low, q_high) = (
            _halves(cast(word, INDEX) * factor)
            for word, factor in zip((a, c), _MULTIPLIERS, strict=True)
        )
        a, c = apply("^", q_high, apply("^", b, low)), apply("^", p_high, apply("^", d, high))
        b, d = q_low, p_low
    return a, b, c, d


def _fraction(word: Node) -> Node:
    return cast(cast(apply(">>", word, 8), INT), FLOAT) * 2**-24


def _uniform(seed: Node, counter: Node) -> Node:
    return _fraction(_words(seed, counter)[0])


def _normal(seed: Node, counter: Node) -> Node:
    _, b, c, _ = _words(seed, counter)
    radius = apply("sqrt", apply("log", 1 - _fraction(b)) * -2)
    return radius * apply("sin", (_fraction(c) - 0.5 + 2**-25) * math.pi)


DRAWS: dict[str, Callable[[Node, Node], Node]] = {"uniform": _uniform, "normal": _normal}
