"""The ops that map elements, with C's meaning. `Library.held` says how an integer is kept."""

import operator
from collections.abc import Callable

import numpy as np

from opsdk.compiler.c_types import BOOL, DOUBLE, INDEX, INT, UINT
from opsdk.compiler.graph import Node
from opsdk.decomposition import reals
from opsdk.decomposition.libraries.portable import Array, Library
from opsdk.dtypes import DType

_OPERATORS: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "and": operator.and_,
    "or": operator.or_,
}


def is_known(op: str) -> bool:
    others = ("cast", "select", "not", "stop", "checked", "confined", "high")
    return op in _OPERATORS or op in _Integers.RULES or op in reals.FUNCTIONS or op in others


def mapped(library: Library, node: Node, *operands: Array) -> Array:
    """Return a node's value, from operands whose axes are aligned."""
    xp, op, source = library.xp, node.op, node.args[0].dtype
    match op:
        case "cast":
            return converted(library, operands[0], source, node.dtype)
        case "select":
            return xp.where(*operands)
        case "not":
            return xp.logical_not(*operands)
        case "stop":
            return library.stop_gradient(operands[0]) if node.is_real else operands[0]
        case "checked" | "confined":  # No check comes first here, so neither can be trusted.
            index, count = operands
            return xp.where(
                (index >= 0) & (index < count), index, library.scalar(0, library.held(INDEX))
            )
    if source.kind in "iu" and op in _Integers.RULES:
        value = _Integers.RULES[op](_Integers(library, source), *operands)
    elif node.is_real and op in ("+", "-", "*", "/"):
        value = library.arithmetic(_OPERATORS[op], *operands)
    elif op in _OPERATORS:
        value = _OPERATORS[op](*operands)
    else:
        value = library.astype(reals.call(library, op, *operands), library.held(node.dtype))
    return _wrapped(value, node.dtype)


def _wrapped(value: Array, dtype: DType) -> Array:
    """Drop the bits that a narrow integer does not have."""
    if dtype.kind not in "iu" or dtype.itemsize >= INT.itemsize:
        return value
    least, mask = int(np.iinfo(dtype).min), (1 << 8 * dtype.itemsize) - 1
    return ((value - least) & mask) + least if least else value & mask


def converted(library: Library, value: Array, source: DType, target: DType) -> Array:
    held = library.held(target)
    if target == BOOL:
        return value if source == BOOL else value != 0
    if source.kind == "f" and target.kind == "u" and target.itemsize >= INT.itemsize:
        integers = _Integers(library, target)
        is_large = value >= -float(integers.least)
        small = library.astype(
            library.xp.where(is_large, value + float(integers.least), value), held
        )
        return library.xp.where(is_large, small ^ integers.least, small)
    if source.kind == "u" and source.itemsize >= INT.itemsize:
        if source == UINT and held in (INDEX, DOUBLE) and library.has(INDEX):
            return library.astype(library.astype(value, INDEX) & 0xFFFFFFFF, held)
        if target.kind == "f":  # The last bit stays in the half, so that it rounds as the whole.
            integers = _Integers(library, source)
            half = integers.shifted_right(value, integers.number(1)) | (value & 1)
            twice = library.astype(half, held) * 2
            return library.xp.where(value < 0, twice, library.astype(value, held))
    return _wrapped(library.astype(value, held), target)


def ordered(library: Library, value: Array, dtype: DType) -> Array:
    """Return numbers that are in the order of these. To do it twice undoes it."""
    is_folded = dtype.kind == "u" and dtype.itemsize >= INT.itemsize
    return value ^ int(np.iinfo(library.held(dtype)).min) if is_folded else value


class _Integers:
    """The operators of one integer type whose meaning in C is not the library's."""

    def __init__(self, library: Library, dtype: DType) -> None:
        self._library, self._xp, self._dtype = library, library.xp, dtype
        self._held = library.held(dtype)
        self._bits = 8 * self._held.itemsize
        self._is_unsigned = dtype.kind == "u" and dtype.itemsize >= INT.itemsize
        self.least = -1 << self._bits - 1

    def number(self, value: int) -> Array:
        return self._library.scalar(value, self._held)

    def less(self, a: Array, b: Array) -> Array:
        return ordered(self._library, a, self._dtype) < ordered(self._library, b, self._dtype)

    def at_most(self, a: Array, b: Array) -> Array:
        return ordered(self._library, a, self._dtype) <= ordered(self._library, b, self._dtype)

    def shifted_left(self, a: Array, by: Array) -> Array:
        return self._xp.bitwise_left_shift(a, by & self._bits - 1)

    def shifted_right(self, a: Array, by: Array) -> Array:
        shift, by = self._xp.bitwise_right_shift, by & self.number(self._bits - 1)
        if not self._is_unsigned:
            return shift(a, by)
        return shift(a, by) & (-1 - shift(self.number(self.least), by) * 2)

    def quotient(self, a: Array, b: Array) -> Array:
        """It rounds towards 0. A branch that is not taken is computed too, so nothing may trap."""
        xp, one = self._xp, self.number(1)
        if self._is_unsigned:
            nearly = (self.shifted_right(a, one) // xp.where(b > 0, b, one)) * 2
            nearly = xp.where(b > 0, nearly, self.number(0))
            return nearly + self._library.astype(self.at_most(b, a - nearly * b), self._held)
        traps = (b == 0) | (b == -1)
        divisor = xp.where(traps, one, b)
        floor = a // divisor
        is_low = (floor < 0) & (floor * divisor != a)
        return xp.where(traps, a * b, floor + self._library.astype(is_low, self._held))

    def high(self, a: Array) -> Array:
        """Return the upper 32 of 64 bits. Where a value is held in 32, they are its sign."""
        if self._bits == 32 and self._is_unsigned:
            return self.number(0)
        by = self.number(min(32, self._bits - 1))
        return self._library.astype(self._xp.bitwise_right_shift(a, by), INT)

    RULES: dict[str, Callable[..., Array]] = {  # noqa: RUF012
        "<": less,
        "<=": at_most,
        "<<": shifted_left,
        ">>": shifted_right,
        "/": quotient,
        "%": lambda self, a, b: a - self.quotient(a, b) * b,
        "max": lambda self, a, b: self._xp.where(self.less(a, b), b, a),
        "min": lambda self, a, b: self._xp.where(self.less(b, a), b, a),
        "high": high,
    }
