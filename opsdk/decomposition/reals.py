"""The functions of `math.h` on arrays. A library's own table comes before this one."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from opsdk.compiler.c_types import INT
from opsdk.decomposition.libraries.portable import Array, Library

_STANDARD = (
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh exp expm1 floor hypot log log10 "
    "log1p log2 nextafter pow sin sinh sqrt tan tanh trunc"
)
_RENAMED = {"fabs": "abs", "rint": "round", "nearbyint": "round"}

_ERF_SPLIT = 2
_STIRLING_SHIFT = 9
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def call(library: Library, name: str, *operands: Array) -> Array:
    if name in library.lacks:
        return _COMPOSED[name](library, *operands)
    if name in library.functions:
        return library.functions[name](*operands)
    return FUNCTIONS[name](library, *operands)


def _standard(name: str, library: Library, *operands: Array) -> Array:
    return getattr(library.xp, name)(*operands)


def _where(library: Library, condition: Array, yes: Array, no: Array) -> Array:
    """Either side may be a number."""
    dtype = library.dtype_of(yes if hasattr(yes, "dtype") else no)
    sides = (library.scalar(it, dtype) if isinstance(it, int | float) else it for it in (yes, no))
    return library.xp.where(condition, *sides)


def _signed(library: Library, size: Array, like: Array) -> Array:
    return library.xp.where(like < 0, -size, size)


def _extreme(name: str, library: Library, x: Array, y: Array) -> Array:
    """A NaN on the right is passed over, and one on the left stays."""
    return library.xp.where(y != y, x, getattr(library.xp, name)(x, y))


def _passing_nan(name: str, library: Library, x: Array, y: Array) -> Array:
    return library.xp.where(x != x, y, _extreme(name, library, x, y))


def _round(library: Library, x: Array) -> Array:
    """Halves go away from 0."""
    whole = library.xp.trunc(x)
    return library.xp.where(
        abs(x - whole) >= 0.5, whole + _signed(library, 1 + 0 * whole, x), whole
    )


def _fmod(library: Library, x: Array, y: Array) -> Array:
    return call(library, "copysign", library.xp.remainder(abs(x), abs(y)), x)


def _remainder(library: Library, x: Array, y: Array) -> Array:
    """What is left beside the nearest multiple of y, or the even one of two."""
    xp, step = library.xp, abs(y)
    rest = call(library, "fmod", abs(x), step + step)
    once = rest - step
    twice = xp.where(once + once >= step, once - step, once)
    return _signed(library, xp.where(rest + rest > step, twice, rest), x)


def _two_to(library: Library, exponent: Array) -> Array:
    return library.xp.pow(library.scalar(2, library.dtype_of(exponent)), exponent)


def _ldexp(library: Library, x: Array, n: Array) -> Array:
    """Three factors span all exponents, although none of them overflows."""
    xp, dtype = library.xp, library.dtype_of(x)
    limit = library.scalar(2.25 * np.finfo(dtype).maxexp, dtype)
    exponent = xp.minimum(xp.maximum(library.astype(n, dtype), -limit), limit)
    third = xp.trunc(exponent / 3)
    factor = _two_to(library, third)
    scaled = x * _two_to(library, exponent - 2 * third) * factor * factor
    return xp.where((x == 0) | (abs(x) == math.inf), x, scaled)  # XLA may join the factors.


def _logb(library: Library, x: Array) -> Array:
    xp = library.xp
    guess = xp.round(xp.log2(abs(x)))
    return xp.where(_ldexp(library, abs(x), -guess) < 1, guess - 1, guess)


def _ilogb(library: Library, x: Array) -> Array:
    limits, exponent = np.iinfo(INT), _logb(library, x)
    whole = _where(library, exponent == math.inf, limits.max, library.astype(exponent, INT))
    return _where(library, exponent > -math.inf, whole, limits.min)


def _erf_near(library: Library, x: Array) -> Array:
    """A series with no cancellation, for x within `_ERF_SPLIT` of 0."""
    x = _where(library, abs(x) < _ERF_SPLIT, x, 0)
    twice_square, series = 2 * x * x, 1
    for k in range(4 * library.dtype_of(x).itemsize, 0, -1):
        series = 1 + series * twice_square / (2 * k + 1)
    return 2 / math.sqrt(math.pi) * x * library.xp.exp(-x * x) * series


def _erfc_far(library: Library, x: Array) -> Array:
    """Laplace's continued fraction, for the size of any other x."""
    size = fraction = _where(library, abs(x) < _ERF_SPLIT, _ERF_SPLIT, abs(x))
    for k in range(library.dtype_of(x).itemsize ** 2, 0, -1):
        fraction = size + k / 2 / fraction
    return library.xp.exp(-size * size) / (math.sqrt(math.pi) * fraction)


def _erf(library: Library, x: Array) -> Array:
    far = _signed(library, 1 - _erfc_far(library, x), x)
    return library.xp.where(abs(x) < _ERF_SPLIT, _erf_near(library, x), far)


def _erfc(library: Library, x: Array) -> Array:
    xp, far = library.xp, _erfc_far(library, x)
    return xp.where(abs(x) < _ERF_SPLIT, 1 - _erf_near(library, x), xp.where(x < 0, 2 - far, far))


def _lgamma(library: Library, x: Array) -> Array:
    """Stirling's series a few steps further on, and Euler's reflection for the negative."""
    xp = library.xp
    positive = xp.where(x < 0, 1 - x, x)
    far = positive + _STIRLING_SHIFT
    series = sum(each / far ** (2 * k + 1) for k, each in enumerate(_STIRLING))
    steps = sum(xp.log(positive + k) for k in range(_STIRLING_SHIFT))
    value = (far - 0.5) * xp.log(far) - far + math.log(2 * math.pi) / 2 + series - steps
    reflected = xp.log(math.pi / abs(xp.sin(math.pi * (x - xp.round(x))))) - value
    return _where(library, abs(x) == math.inf, math.inf, xp.where(x < 0, reflected, value))


def _tgamma(library: Library, x: Array) -> Array:
    xp = library.xp
    size, floor = xp.exp(call(library, "lgamma", x)), xp.floor(x)
    is_negative = ((x < 0) & (xp.floor(floor / 2) * 2 != floor)) | (1 / x == -math.inf)
    return _where(library, (x < 0) & (x == floor), math.nan, xp.where(is_negative, -size, size))


def _copysign(library: Library, x: Array, y: Array) -> Array:
    return library.xp.where((y < 0) | (1 / y < 0), -abs(x), abs(x))


def _hypot(library: Library, x: Array, y: Array) -> Array:
    larger, smaller = library.xp.maximum(abs(x), abs(y)), library.xp.minimum(abs(x), abs(y))
    ratio = smaller / _where(library, larger == 0, 1, larger)
    is_infinite = (abs(x) == math.inf) | (abs(y) == math.inf)
    return _where(library, is_infinite, math.inf, larger * library.xp.sqrt(1 + ratio * ratio))


def _atan2(library: Library, y: Array, x: Array) -> Array:
    slope = _where(library, (y == 0) & (x == x), 0, abs(y / x))
    angle = library.xp.atan(_where(library, (abs(x) == abs(y)) & (y != 0), 1, slope))
    return _copysign(library, library.xp.where((x < 0) | (1 / x < 0), math.pi - angle, angle), y)


def _log1p(library: Library, x: Array) -> Array:
    """Kahan's correction, which cancels the rounding of the sum."""
    total = 1 + x
    is_itself = (total == 1) | (x == math.inf)
    return library.xp.where(is_itself, x, library.xp.log(total) * (x / (total - 1)))


def _expm1(library: Library, x: Array) -> Array:
    power, half = library.xp.exp(x), library.xp.tanh(x / 2)
    return library.xp.where(abs(x) < 1, half * (power + 1), power - 1)


# For a library that lacks one of the standard's functions, or has a poor one.
_COMPOSED: dict[str, Callable[..., Array]] = {
    "atan2": _atan2,
    "copysign": _copysign,
    "expm1": _expm1,
    "hypot": _hypot,
    "lgamma": _lgamma,
    "log1p": _log1p,
}

FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: partial(_standard, name) for name in _STANDARD.split()},
    **{name: partial(_standard, other) for name, other in _RENAMED.items()},
    **dict.fromkeys(["ldexp", "scalbn", "scalbln"], _ldexp),
    **dict.fromkeys(["lrint", "llrint"], partial(_standard, "round")),
    **dict.fromkeys(["round", "lround", "llround"], _round),
    "cbrt": lambda library, x: _signed(library, abs(x) ** (1 / 3), x),
    "erf": _erf,
    "erfc": _erfc,
    "exp2": _two_to,
    "fdim": lambda library, x, y: _where(library, x <= y, 0, x - y),
    "fma": lambda library, x, y, z: x * y + z,
    "fmax": partial(_passing_nan, "maximum"),
    "fmin": partial(_passing_nan, "minimum"),
    "fmod": _fmod,
    "ilogb": _ilogb,
    "lgamma": _lgamma,
    "logb": _logb,
    "max": partial(_extreme, "maximum"),
    "min": partial(_extreme, "minimum"),
    "remainder": _remainder,
    "sigmoid": lambda library, x: 1 / (1 + library.xp.exp(-x)),
    "tgamma": _tgamma,
}
