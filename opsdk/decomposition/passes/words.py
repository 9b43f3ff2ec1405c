"""Integers of 64 bits as two words of 32, for a device that has no wider.

Such a device holds an int64 in 32 bits, as JAX itself does, and that serves for sizes, indices and
counts. A hash or a fixed-point product outgrows it on purpose. So a *wide* value, which comes of a
large constant, a shift or a product of data, is computed exactly, in two words.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from opsdk.compiler.c_types import INDEX, INT, UINT, converted
from opsdk.compiler.graph import Node, apply, both, cast, either, negation, select, walk
from opsdk.compiler.program import Program
from opsdk.compiler.source import InexpressibleError
from opsdk.decomposition.passes.prefixes import rebuilt

_LARGE_FACTOR = 1 << 12
_MOST_TERMS = 4
_LIMITS = np.iinfo(INDEX).min, np.iinfo(INDEX).max

_and, _or, _left, _right, _equal = (partial(apply, op) for op in ("&", "|", "<<", ">>", "=="))


class _Words(NamedTuple):
    low: Node
    high: Node


def in_words(program: Program) -> Program:
    new: dict[Node, Node] = {}
    wide: dict[Node, _Words] = {}
    for node in walk(program.roots()):
        node.graph.line = node.line
        args = [new[each] for each in node.args]
        if node.op == "axis":
            new[node] = node
        elif _widens(node) or not wide.keys().isdisjoint(node.args):
            operands = [
                wide.get(it) or (_split(new[it]) if _is_long(it) else new[it]) for it in node.args
            ]
            found = _computed(node, args, operands)
            if isinstance(found, _Words):  # An output, or an index, is its lower word.
                wide[node], found = found, cast(cast(found.low, INT), node.dtype)
            new[node] = found
        else:
            new[node] = rebuilt(node, args)
    return program.map(new.__getitem__)


def _is_long(node: Node) -> bool:
    return node.dtype.kind in "iu" and node.dtype.itemsize == 8


def _widens(node: Node) -> bool:
    """Whether a node needs the upper half of a value, although none of its operands is wide."""
    if not any(map(_is_long, (node, *node.args))) or not (node.varies or node.axes):
        return False
    constants = [
        converted(it.detail, INDEX) for it in node.args if it.op == "const" and _is_long(it)
    ]
    if any(converted(it, INT) != it and it not in _LIMITS for it in constants):
        return True
    match node.op:
        case "cast":
            return UINT in (node.args[0].dtype, node.dtype) and node.varies
        case "*":
            is_of_data = all(_is_data(each) for each in node.args)
            return is_of_data or any(abs(each) >= _LARGE_FACTOR for each in constants)
        case "^" | "<<" | ">>":
            return True
        case "+" | "-":
            return all(map(_is_element, node.args))
        case "fold" | "cumsum":
            return _is_sum(node) and _is_element(node.args[0])
        case "prefix":
            return any(it.op == "*" and _is_long(it) for it in walk(node.detail.combined))
    return False


def _is_element(node: Node) -> bool:
    """Whether it is an input's element of 32 bits, which the author has widened."""
    bare = node.args[0] if node.op == "cast" else node
    return bare.op in ("input", "take") and bare.varies and bare.dtype.itemsize == INT.itemsize


def _is_data(node: Node) -> bool:
    """Whether a factor may be of any size, as an input or an attr may."""
    bare = node.args[0] if node.op == "cast" else node
    return (bare.varies or bare.op == "parameter") and bare.dtype.itemsize >= INT.itemsize


def _split(node: Node, depth: int = _MOST_TERMS) -> _Words:
    """A sum goes term by term, since one that Python gives, such as a seed, may have 64 bits."""
    graph = node.graph
    if node.op == "const":
        return _Words(graph.const(node.detail, UINT), graph.const(node.detail >> 32, UINT))
    if node.op == "cast" and _is_long(node.args[0]):
        return _split(node.args[0], depth)
    if node.op in ("+", "-") and depth:
        a, b = (_split(each, depth - 1) for each in node.args)
        return _sum(a, b) if node.op == "+" else _difference(a, b)
    signed = node if node.op == "input" else cast(node, INDEX)
    return _Words(cast(node, UINT), apply("high", signed, dtype=UINT))


def _computed(node: Node, args: list[Node], operands: list[_Words | Node]) -> _Words | Node:
    is_signed = node.args[0].dtype.kind == "i"
    match node.op, operands:
        case "cast", [Node() as word]:
            return _Words(word, node.graph.const(0, UINT))
        case "cast", [_Words() as a]:
            return a if _is_long(node) else _narrowed(a, node, is_signed)
        case "select", [Node() as condition, _Words() as a, _Words() as b]:
            return _chosen(condition, a, b)
        case "take" | "stop", [_Words() as a, *_]:
            return _Words(*(rebuilt(node, [word, *args[1:]]) for word in a))
        case "neg", [_Words() as a]:
            return _negated(a)
        case "<<" | ">>", [_Words() as a, _Words() as by]:
            shift = (
                _shifted_left if node.op == "<<" else partial(_shifted_right, is_signed=is_signed)
            )
            return shift(a, _and(by.low, 63))
        case "<" | "<=", [_Words() as a, _Words() as b]:
            return _less(a, b, is_signed) if node.op == "<" else negation(_less(b, a, is_signed))
        case "/" | "%", [_Words() as a, _Words() as b]:
            return _divided(a, b, is_signed)[node.op == "%"]
        case op, [_Words() as a, _Words() as b] if op in _RULES:
            return _RULES[op](a, b)
        case "take" | "checked" | "confined", _:  # An index that is in range has no upper half.
            return rebuilt(node, args)
        case "fold" | "cumsum", [_Words() as a, *_] if _is_sum(node):
            return _total(a, lambda word: rebuilt(node, [word, *args[1:]]))
        case "fold", [Node(), *_]:
            return rebuilt(node, args)
    raise InexpressibleError(
        "a recurrence carries integers that need 64 bits, which the device does not have; use "
        "int32_t or a floating type, or in JAX turn on jax_enable_x64",
        node.line,
    )


def _is_sum(node: Node) -> bool:
    return node.op == "cumsum" or bool(node.detail.kind == "sum")


def _total(a: _Words, add_up: Callable[[Node], Node]) -> _Words:
    """The lower words go a byte at a time, which leaves room for 2**24 of them."""
    carry = a.low.graph.const(0, UINT)
    for shift in range(0, 32, 8):
        carry = _right(carry + add_up(_and(_right(a.low, shift), 0xFF)), 8)
    return _Words(add_up(a.low), add_up(a.high) + carry)


def _narrowed(a: _Words, node: Node, is_signed: bool) -> Node:
    if not node.is_real:
        return cast(a.low, node.dtype)
    is_negative = _is_negative(a) if is_signed else node.graph.false
    low, high = (cast(word, node.dtype) for word in _chosen(is_negative, _negated(a), a))
    size = high * 2.0**32 + low
    return select(is_negative, -size, size)


def _chosen(condition: Node, a: _Words, b: _Words) -> _Words:
    return _Words(select(condition, a.low, b.low), select(condition, a.high, b.high))


def _is_negative(a: _Words) -> Node:
    return cast(a.high, INT) < 0


def _sum(a: _Words, b: _Words) -> _Words:
    low = a.low + b.low
    return _Words(low, a.high + b.high + cast(low < a.low, UINT))


def _difference(a: _Words, b: _Words) -> _Words:
    return _Words(a.low - b.low, a.high - b.high - cast(a.low < b.low, UINT))


def _negated(a: _Words) -> _Words:
    zero = a.low.graph.const(0, UINT)
    return _difference(_Words(zero, zero), a)


def _product(a: _Words, b: _Words) -> _Words:
    """Halves of 16 bits give the upper word of the lower words' product."""
    (a0, a1), (b0, b1) = ((_and(it.low, 0xFFFF), _right(it.low, 16)) for it in (a, b))
    middle = a1 * b0 + _right(a0 * b0, 16)
    high = a1 * b1 + _right(middle, 16) + _right(a0 * b1 + _and(middle, 0xFFFF), 16)
    for upper, lower in (a.high, b.low), (b.high, a.low):
        high = high if upper.is_const(0) else high + upper * lower
    return _Words(a.low * b.low, high)


def _shifted_left(a: _Words, by: Node) -> _Words:
    low, spilt = _left(a.low, _and(by, 31)), _right(_right(a.low, 1), 31 - _and(by, 31))
    near = _Words(low, _or(_left(a.high, _and(by, 31)), spilt))
    return _chosen(by < 32, near, _Words(by.graph.const(0, UINT), low))


def _shifted_right(a: _Words, by: Node, is_signed: bool) -> _Words:
    def upper(count: Node) -> Node:
        dtype = INT if is_signed else UINT
        return cast(_right(cast(a.high, dtype), cast(count, dtype)), UINT)

    graph, within = by.graph, _and(by, 31)
    spilt = _left(_left(a.high, 1), 31 - within)
    fill = upper(graph.const(31, UINT)) if is_signed else graph.const(0, UINT)
    near = _Words(_or(_right(a.low, within), spilt), upper(within))
    return _chosen(by < 32, near, _Words(upper(within), fill))


def _less(a: _Words, b: _Words, is_signed: bool) -> Node:
    is_lower = cast(a.high, INT) < cast(b.high, INT) if is_signed else a.high < b.high
    return either(is_lower, both(_equal(a.high, b.high), a.low < b.low))


def _same(a: _Words, b: _Words) -> Node:
    return both(_equal(a.low, b.low), _equal(a.high, b.high))


def _divided(a: _Words, b: _Words, is_signed: bool) -> tuple[_Words, _Words]:
    """Return the quotient and the remainder, by long division."""
    graph = a.low.graph
    if is_signed:
        signs = _is_negative(a), _is_negative(b)
        a, b = (_chosen(sign, _negated(it), it) for sign, it in zip(signs, (a, b), strict=True))
        quotient, rest = _divided(a, b, is_signed=False)
        quotient = _chosen(apply("!=", *signs), _negated(quotient), quotient)
        return quotient, _chosen(signs[0], _negated(rest), rest)
    rest = _Words(graph.const(0, UINT), graph.const(0, UINT))
    for _ in range(64):  # The dividend's bits leave at the top, and the quotient's enter below.
        overflows = _is_negative(rest)
        rest = _doubled(rest, _is_negative(a))
        fits = either(overflows, negation(_less(rest, b, is_signed=False)))
        rest, a = _chosen(fits, _difference(rest, b), rest), _doubled(a, fits)
    return a, rest


def _doubled(a: _Words, bit: Node) -> _Words:
    carried = cast(cast(a.low, INT) < 0, UINT)
    return _Words(a.low + a.low + cast(bit, UINT), a.high + a.high + carried)


def _by_word(op: str) -> Callable[[_Words, _Words], _Words]:
    return lambda a, b: _Words(apply(op, a.low, b.low), apply(op, a.high, b.high))


_RULES: dict[str, Callable[[_Words, _Words], _Words | Node]] = {
    "+": _sum,
    "-": _difference,
    "*": _product,
    "==": _same,
    "!=": lambda a, b: negation(_same(a, b)),
    **{op: _by_word(op) for op in "&|^"},
}
