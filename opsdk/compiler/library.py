"""The constants and functions of C's headers, and opsdk's own, as the graph has them."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from opsdk.compiler.c_types import BOOL, DOUBLE, FLOAT, INDEX, INT, SIZE, TYPEDEFS, common, promoted
from opsdk.compiler.graph import Node, apply, both, cast, select
from opsdk.dtypes import DType

_SINGLE = np.finfo(FLOAT)

CONSTANTS: dict[str, tuple[float, DType]] = {
    "true": (1, INT),
    "false": (0, INT),
    "INFINITY": (math.inf, FLOAT),
    "NAN": (math.nan, FLOAT),
    "HUGE_VALF": (math.inf, FLOAT),
    "HUGE_VAL": (math.inf, DOUBLE),
    "FLT_MAX": (float(_SINGLE.max), FLOAT),
    "FLT_MIN": (float(_SINGLE.tiny), FLOAT),
    "FLT_EPSILON": (float(_SINGLE.eps), FLOAT),
    "DBL_MAX": (sys.float_info.max, DOUBLE),
    "DBL_MIN": (sys.float_info.min, DOUBLE),
    "DBL_EPSILON": (sys.float_info.epsilon, DOUBLE),
    "M_E": (math.e, DOUBLE),
    "M_LOG2E": (math.log2(math.e), DOUBLE),
    "M_LOG10E": (math.log10(math.e), DOUBLE),
    "M_LN2": (math.log(2), DOUBLE),
    "M_LN10": (math.log(10), DOUBLE),
    "M_PI": (math.pi, DOUBLE),
    "M_PI_2": (math.pi / 2, DOUBLE),
    "M_PI_4": (math.pi / 4, DOUBLE),
    "M_1_PI": (1 / math.pi, DOUBLE),
    "M_2_PI": (2 / math.pi, DOUBLE),
    "M_2_SQRTPI": (2 / math.sqrt(math.pi), DOUBLE),
    "M_SQRT2": (math.sqrt(2), DOUBLE),
    "M_SQRT1_2": (math.sqrt(0.5), DOUBLE),
    **{
        f"{name.removesuffix('_t').upper()}_{end.upper()}": (
            getattr(np.iinfo(dtype), end),
            promoted(dtype),
        )
        for name, dtype in (TYPEDEFS | {"int": INT}).items()
        for end in ("min", "max")
        if dtype != BOOL
    },
}

# By the types of their parameters and then of their result: r is real, i is int and l is long.
_PROTOTYPES = {
    "rr": "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor "
    "j0 j1 lgamma log log10 log1p log2 logb nearbyint rint round sigmoid sin sinh sqrt tan tanh "
    "tgamma trunc y0 y1",
    "rrr": "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder",
    "rrrr": "fma",
    "rir": "ldexp scalbn",
    "rlr": "scalbln",
    "irr": "jn yn",
    "ri": "ilogb",
    "rl": "llrint llround lrint lround",
}
_FUNCTIONS = {name: types for types, names in _PROTOTYPES.items() for name in names.split()}
_ONLY_DOUBLE = ("j0", "j1", "jn", "y0", "y1", "yn")  # <tgmath.h> leaves these out.


def _real(x: Node) -> Node:
    return x if x.is_real else cast(x, DOUBLE)


def _absolute(x: Node) -> Node:
    x = cast(x, promoted(x.dtype))
    return apply("fabs", x) if x.is_real else select(x < 0, -x, x)


def _is_infinite(x: Node) -> Node:
    return apply("==", apply("fabs", _real(x)), math.inf)


def _is_normal(x: Node) -> Node:
    size = apply("fabs", _real(x))
    return both(size >= float(np.finfo(size.dtype).tiny), size < math.inf)


def _random(op: str) -> Callable[[Node, Node], Node]:
    return lambda seed, counter: apply(op, cast(seed, SIZE), cast(counter, SIZE), dtype=FLOAT)


_MACROS: dict[str, tuple[int, Callable[..., Node]]] = {
    "abs": (1, _absolute),
    "labs": (1, lambda x: _absolute(cast(x, INDEX))),
    "llabs": (1, lambda x: _absolute(cast(x, INDEX))),
    "isnan": (1, lambda x: apply("!=", x, x)),
    "isinf": (1, _is_infinite),
    "isfinite": (1, lambda x: apply("fabs", _real(x)) < math.inf),
    "isnormal": (1, _is_normal),
    "signbit": (1, lambda x: apply("copysign", 1, _real(x)) < 0),
    "stop_gradient": (1, lambda x: apply("stop", x)),
    "OPSDK_UNIFORM": (2, _random("uniform")),
    "OPSDK_NORMAL": (2, _random("normal")),
}


def _modf(x: Node) -> Sequence[Node]:
    whole = apply("trunc", x)
    return apply("copysign", select(_is_infinite(x), 0, x - whole), apply("stop", x)), whole


def _frexp(x: Node) -> Sequence[Node]:
    is_ordinary = both(apply("!=", x, 0), apply("fabs", x) < math.inf)
    exponent = select(is_ordinary, apply("ilogb", x, dtype=INT) + 1, 0)
    return apply("ldexp", x, -exponent), exponent


def _remquo(x: Node, y: Node) -> Sequence[Node]:
    """C promises only the last three bits of the quotient, and its sign."""
    x, y = (cast(each, common(_real(x).dtype, _real(y).dtype)) for each in (x, y))
    rest = apply("remainder", x, y)
    return rest, cast(apply("rint", apply("fmod", x, y * 8) / y - rest / y), INT)


WITH_POINTER: dict[tuple[str, int], Callable[..., Sequence[Node]]] = {
    ("modf", 2): lambda x: _modf(cast(x, DOUBLE)),
    ("modff", 2): lambda x: _modf(cast(x, FLOAT)),
    ("frexp", 2): lambda x: _frexp(_real(x)),
    ("frexpf", 2): lambda x: _frexp(cast(x, FLOAT)),
    ("remquo", 3): _remquo,
    ("remquof", 3): lambda x, y: _remquo(cast(x, FLOAT), cast(y, FLOAT)),
}
"""By name and count of arguments. Each gives its result, and what it writes through the last."""


def call(name: str, arguments: Sequence[Node]) -> Node | None:
    """Return a function's value, or None if there is no such function of so many arguments."""
    if name in _MACROS:
        count, macro = _MACROS[name]
        return macro(*arguments) if len(arguments) == count else None
    generic = name if name in _FUNCTIONS else name.removesuffix("f")
    *parameters, result = list(_FUNCTIONS.get(generic, "?"))
    if not arguments or len(arguments) != len(parameters):
        return None
    reals = [each for each, kind in zip(arguments, parameters, strict=True) if kind == "r"]
    is_single = all(each.dtype == FLOAT for each in reals) and name not in _ONLY_DOUBLE
    types = {"r": FLOAT if is_single or name != generic else DOUBLE, "i": INT, "l": INDEX}
    operands = [cast(each, types[kind]) for each, kind in zip(arguments, parameters, strict=True)]
    if generic == "pow" and any(map(operands[1].is_const, (2, 3, 4))):
        return reduce(Node.__mul__, operands[:1] * int(operands[1].detail))
    return apply(generic, *operands, dtype=types[result])
