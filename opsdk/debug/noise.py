"""Arrays that round at random, so that a NumPy function shows how much its own formula loses."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opsdk.debug.tolerance import Mask

_SHORT_BITS = 12
_NEVER_ROUND = frozenset(
    {
        *("absolute", "fabs", "negative", "positive", "conjugate", "sign", "copysign", "heaviside"),
        *("maximum", "minimum", "fmax", "fmin", "clip", "nextafter", "ldexp"),
        *("rint", "floor", "ceil", "trunc", "floor_divide"),
    }
)


def is_short(values: object) -> Mask:
    """Which numbers have as few digits as 2.5 or 100, and so are no result of rounding."""
    fractions, exponents = np.frexp(np.abs(np.asarray(values)).astype(np.float64))
    return np.asarray((np.ldexp(fractions, _SHORT_BITS) % 1 == 0) & (exponents > -_SHORT_BITS))


class Noisy(np.ndarray[Any, Any]):
    """Each ufunc's result is moved by up to a rounding error, and is `Noisy` in turn."""

    rng: np.random.Generator

    @classmethod
    def of(cls, value: Any, rng: np.random.Generator) -> Any:
        if isinstance(value, tuple | list) and type(value) in (tuple, list):
            return type(value)(cls.of(each, rng) for each in value)
        if not (isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"):
            return _plain(value)
        noisy = np.asarray(value).view(cls)
        noisy.rng = rng
        return noisy

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Noisy):
            self.rng = source.rng

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = _plain(inputs)
        result = getattr(ufunc, method)(*operands, **{k: _plain(v) for k, v in options.items()})
        rounds = isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "fc"
        if rounds and ufunc.__name__ not in _NEVER_ROUND:
            result = np.asarray(result)
            is_exact = is_short(result)
            if method == "__call__" and ufunc.signature is None:
                for operand in operands:
                    is_exact = is_exact & is_short(operand)
            ulps = self.rng.choice(np.array([-1, 1], np.int8), result.shape) * ~is_exact
            result *= 1 + ulps * np.finfo(result.dtype).eps
        return self.of(result, self.rng)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Any,
        kwargs: Mapping[str, Any],
    ) -> Any:
        return self.of(super().__array_function__(function, types, args, kwargs), self.rng)


def _plain(value: Any) -> Any:
    if isinstance(value, Noisy):
        return value.view(np.ndarray)
    return tuple(map(_plain, value)) if type(value) is tuple else value
