"""How C spells each op. csrc/include/opsdk/generated/row.h has the names that begin with opsdk."""

import math
from collections.abc import Sequence

from opsdk.compiler.c_types import BOOL, FLOAT, INDEX, INT
from opsdk.compiler.graph import Node
from opsdk.dtypes import DType, traits

_FORMS = {
    **{
        op: f"{{0}} {op} {{1}}"
        for op in ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "<", "<=", "==", "!="]
    },
    "neg": "-{0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "!{0}",
    "select": "{0} ? {1} : {2}",
    "cast": "{0}",
    "stop": "{0}",
    "checked": "{0}",
    "confined": "({0} >= 0) & ({0} < {1}) ? {0} : 0",
    "max": "OPSDK_MAX({0}, {1})",
    "min": "OPSDK_MIN({0}, {1})",
    "uniform": "opsdk_uniform({0}, {1})",
    "normal": "opsdk_normal({0}, {1})",
}
# A branch that is not taken is computed too, so no division may trap.
_WHOLE = {"/": "OPSDK_QUOTIENT({0}, {1})", "%": "OPSDK_REMAINDER({0}, {1})"}
# No choice between reals is a branch. These get the suffix of their type.
_REAL = {
    "select": "opsdk_select{f}({0}, {1}, {2})",
    "fmax": "opsdk_select{f}(({0} != {0}) | ({1} > {0}), {1}, {0})",
    "fmin": "opsdk_select{f}(({0} != {0}) | ({1} < {0}), {1}, {0})",
}
_INLINE = ("erf", "erfc", "exp", "expm1", "fma", "log", "log1p", "sigmoid", "tanh")
_INLINE_SINGLE = (*_INLINE, "cos", "cosh", "exp2", "log10", "log2", "pow", "sin", "sinh", "tan")


def type_name(dtype: DType) -> str:
    return traits(dtype).c_type


def element_name(dtype: DType) -> str:
    return "uint8_t" if dtype == BOOL else type_name(dtype)


def constant(value: float, dtype: DType) -> str:
    if dtype.kind == "f" and not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "(-INFINITY)"
    if dtype.kind == "f":
        text = str(dtype.type(value)) + "f" * (dtype == FLOAT)
    elif dtype == INDEX and value == -(1 << 63):
        text = "INT64_MIN"
    else:
        text = f"{value:d}{'u' * (dtype.kind == 'u')}{'l' * (dtype.itemsize > INT.itemsize)}"
    return f"({text})" if text.startswith("-") else text


def expression(node: Node, operands: Sequence[str]) -> str:
    op, last = node.op, node.args[-1]
    if op in _WHOLE and not node.is_real and not (last.op == "const" and last.detail > 0):
        return _WHOLE[op].format(*operands)
    if op == "cast" and last.dtype == BOOL:  # gcc 12 cannot vectorise that conversion.
        op, operands = "select", [*operands, *(constant(it, node.dtype) for it in (1, 0))]
    if op in _REAL and node.is_real:
        return _REAL[op].format(*operands, f="f" * (node.dtype == FLOAT))
    if op in _FORMS:
        return _FORMS[op].format(*operands)
    is_single = any(each.dtype == FLOAT for each in node.args)
    is_inline = op in (_INLINE_SINGLE if is_single else _INLINE)
    return f"{'opsdk_' * is_inline}{op}{'f' * is_single}({', '.join(operands)})"
