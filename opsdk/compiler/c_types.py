"""C's arithmetic types as NumPy's dtypes, with C's rules for mixing them."""

import ast
import re
from collections.abc import Sequence

import numpy as np

from opsdk.dtypes import DType

BOOL, CHAR, INT, INDEX = np.dtype(bool), np.dtype(np.int8), np.dtype(np.int32), np.dtype(np.int64)
UINT, SIZE = np.dtype(np.uint32), np.dtype(np.uint64)
FLOAT, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)

TYPEDEFS: dict[str, DType] = {
    **{f"{u}int{n}_t": np.dtype(f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    "bool": BOOL,
    "size_t": SIZE,
    "ptrdiff_t": INDEX,
    "intptr_t": INDEX,
    "ssize_t": INDEX,
}


def named(words: Sequence[str]) -> DType | None:
    """Return the type that C's keywords spell, unless it is wider than double or is complex."""
    if words in (["float"], ["double"], ["_Bool"]):
        return BOOL if "_Bool" in words else FLOAT if "float" in words else DOUBLE
    if not {"signed", "unsigned", "char", "short", "int", "long"}.issuperset(words):
        return None
    bits = 8 if "char" in words else 16 if "short" in words else 64 if "long" in words else 32
    return np.dtype(f"{'u' * ('unsigned' in words)}int{bits}")


def promoted(dtype: DType) -> DType:
    return INT if dtype.itemsize < INT.itemsize else dtype


def common(a: DType, b: DType) -> DType:
    """Return the type in which C does arithmetic on two values."""
    return max(promoted(a), promoted(b), key=lambda it: (it.kind == "f", it.itemsize, it.kind))


def converted(value: float, dtype: DType) -> float:
    """Return what C makes of a value in another type. An integer wraps."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(dtype.type(value))
    if dtype.kind == "b":
        return bool(value)
    span = 1 << 8 * dtype.itemsize
    least = -span // 2 * (dtype.kind == "i")
    return (int(value) - least) % span + least


def literal(text: str) -> tuple[float, DType]:
    """Return the value and the type of a constant as C spells it, or raise `ValueError`."""
    if re.fullmatch(r"""'([ -~]|\\([0-7]{1,3}|x[0-9a-fA-F]{2}|[abfnrtv\\'"]))'""", text):
        return converted(ord(ast.literal_eval(text)), CHAR), INT
    text = text.lower()
    is_hex = text.startswith("0x")
    if ("p" in text) if is_hex else ("." in text or "e" in text):
        value = (float.fromhex if is_hex else float)(text.removesuffix("f"))
        return value, FLOAT if text.endswith("f") else DOUBLE
    digits = text.rstrip("ul")
    whole = int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
    for dtype in (INDEX, SIZE) if "l" in text else (INT, UINT, INDEX, SIZE):
        is_allowed = dtype.kind == "u" if "u" in text else dtype is not UINT or digits[0] == "0"
        if is_allowed and converted(whole, dtype) == whole:
            return whole, dtype
    raise ValueError(text)
