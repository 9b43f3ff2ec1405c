"""The derivative of each op that maps elements."""

import math
from collections.abc import Callable
from functools import partial

from opsdk.compiler.c_types import INT
from opsdk.compiler.graph import Node, apply, both, cast, negation, select
from opsdk.compiler.tensors import fold

cos, cosh, exp, hypot, log, rint, sin, sinh, sqrt, trunc = (
    partial(apply, name)
    for name in ["cos", "cosh", "exp", "hypot", "log", "rint", "sin", "sinh", "sqrt", "trunc"]
)
equal = partial(apply, "==")

_ROOT = 2 / math.sqrt(math.pi)

FLAT = frozenset(["stop", "ceil", "floor", "logb", "nearbyint", "rint", "round", "trunc"])
"""Ops whose derivative is 0 wherever they have one."""


def _divided(value: Node, divisor: Node) -> Node:
    """A divisor that many elements share is inverted once."""
    return value * (1 / divisor) if len(divisor.axes) < len(value.axes) else value / divisor


def _sign(x: Node) -> Node:
    return cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def _bessel(name: str, order: Node, x: Node) -> Node:
    below, above = (apply(name, order + step, x, dtype=x.dtype) for step in (-1, 1))
    return (below - above) * 0.5


def ties(extreme: Node) -> Node:
    """Return how many values a max or a min stands for, which share its gradient equally."""
    if extreme.op != "fold" or extreme.detail.kind == "sum":
        return extreme.graph.const(1, extreme.dtype)
    hits = cast(equal(extreme.args[0], extreme), extreme.dtype)
    return fold("sum", hits, extreme.detail.over)


def _share(g: Node, r: Node, own: Node, other: Node) -> Node:
    fraction = ties(own) / (ties(own) + ties(other))
    return select(equal(own, other), g * fraction, g)


# Each rule takes the result's gradient g, the result r, and the operands. It returns the gradient
# of one operand.
RULES: dict[str, tuple[Callable[..., Node] | None, ...]] = {
    "+": (lambda g, r, x, y: g, lambda g, r, x, y: g),
    "-": (lambda g, r, x, y: g, lambda g, r, x, y: -g),
    "*": (lambda g, r, x, y: g * y, lambda g, r, x, y: g * x),
    "/": (lambda g, r, x, y: _divided(g, y), lambda g, r, x, y: -_divided(g * r, y)),
    "neg": (lambda g, r, x: -g,),
    "cast": (lambda g, r, x: cast(g, x.dtype),),
    "select": (None, lambda g, r, c, x, y: g, lambda g, r, c, x, y: g),
    "acos": (lambda g, r, x: -g / sqrt((1 - x) * (x + 1)),),
    "acosh": (lambda g, r, x: g / (sqrt(x - 1) * sqrt(x + 1)),),
    "asin": (lambda g, r, x: g / sqrt((1 - x) * (x + 1)),),
    "asinh": (lambda g, r, x: g / hypot(x, 1),),
    "atan": (lambda g, r, x: g / (x * x + 1),),
    "atan2": (
        lambda g, r, y, x: g * (x / hypot(x, y)) / hypot(x, y),
        lambda g, r, y, x: -g * (y / hypot(x, y)) / hypot(x, y),
    ),
    "atanh": (lambda g, r, x: g / ((1 - x) * (x + 1)),),
    "cbrt": (lambda g, r, x: g / (r * r * 3),),
    "copysign": (lambda g, r, x, y: g * _sign(x) * _sign(r), None),
    "cos": (lambda g, r, x: -g * sin(x),),
    "cosh": (lambda g, r, x: g * sinh(x),),
    "erf": (lambda g, r, x: g * exp(-x * x) * _ROOT,),
    "erfc": (lambda g, r, x: g * exp(-x * x) * -_ROOT,),
    "exp": (lambda g, r, x: g * r,),
    "exp2": (lambda g, r, x: g * r * math.log(2),),
    "expm1": (lambda g, r, x: g * exp(x),),
    "fabs": (lambda g, r, x: g * _sign(x),),
    "fdim": (lambda g, r, x, y: g, lambda g, r, x, y: -g),
    "fma": (lambda g, r, x, y, z: g * y, lambda g, r, x, y, z: g * x, lambda g, r, x, y, z: g),
    "fmod": (lambda g, r, x, y: g, lambda g, r, x, y: -g * rint((x - r) / y)),
    "hypot": (lambda g, r, x, y: g * (x / r), lambda g, r, x, y: g * (y / r)),
    "j0": (lambda g, r, x: -g * apply("j1", x),),
    "j1": (lambda g, r, x: g * _bessel("jn", x.graph.const(1, INT), x),),
    "jn": (None, lambda g, r, n, x: g * _bessel("jn", n, x)),
    "ldexp": (lambda g, r, x, n: apply("ldexp", g, n), None),
    "log": (lambda g, r, x: g / x,),
    "log10": (lambda g, r, x: g / (x * math.log(10)),),
    "log1p": (lambda g, r, x: g / (x + 1),),
    "log2": (lambda g, r, x: g / (x * math.log(2)),),
    "nextafter": (lambda g, r, x, y: g, None),
    "pow": (
        lambda g, r, x, y: g * y * apply("pow", x, y - 1),
        lambda g, r, x, y: g * r * log(x),
    ),
    "scalbln": (lambda g, r, x, n: apply("scalbln", g, n), None),
    "sigmoid": (lambda g, r, x: g * r * (1 - r),),
    "sin": (lambda g, r, x: g * cos(x),),
    "sinh": (lambda g, r, x: g * cosh(x),),
    "sqrt": (lambda g, r, x: g / (r * 2),),
    "tan": (lambda g, r, x: g * (r * r + 1),),
    "tanh": (lambda g, r, x: g * (1 - r * r),),
    "y0": (lambda g, r, x: -g * apply("y1", x),),
    "y1": (lambda g, r, x: g * _bessel("yn", x.graph.const(1, INT), x),),
    "yn": (None, lambda g, r, n, x: g * _bessel("yn", n, x)),
    **dict.fromkeys(
        ["fmax", "fmin", "max", "min"], (_share, lambda g, r, x, y: _share(g, r, y, x))
    ),
}
RULES |= {"remainder": RULES["fmod"], "scalbn": RULES["ldexp"]}

# Where an operand bears on the result at all. Each takes the result and the operands.
CONDITIONS: dict[str, tuple[Callable[..., Node] | None, ...]] = {
    "select": (None, lambda r, c, x, y: c, lambda r, c, x, y: negation(c)),
    "fdim": (lambda r, x, y: x > y,) * 2,
    "hypot": (lambda r, x, y: apply("!=", r, 0),) * 2,
    # Where these are saturated, even a gradient that has overflowed on its way here comes to 0.
    "sigmoid": (lambda r, x: apply("!=", r * (1 - r), 0),),
    "tanh": (lambda r, x: apply("!=", 1 - r * r, 0),),
    "pow": (
        lambda r, x, y: apply("!=", y, 0),
        lambda r, x, y: negation(both(equal(x, 0), y >= 0)),
    ),
    **dict.fromkeys(
        ["fmax", "fmin", "max", "min"], (lambda r, x, y: equal(r, x), lambda r, x, y: equal(r, y))
    ),
}
