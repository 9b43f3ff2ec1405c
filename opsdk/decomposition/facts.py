"""What a call's sizes and attrs settle before any array is computed.

NumPy computes it exactly, whatever the device lacks. Where sizes are symbols, so are the lengths
of loops, and a condition counts as known only if it holds for every size.
"""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsdk.compiler.c_types import converted
from opsdk.compiler.graph import Node, count_of
from opsdk.compiler.program import Check
from opsdk.compiler.source import InexpressibleError, arguments, tokens
from opsdk.decomposition.formula import Formula
from opsdk.decomposition.libraries.numpy import NumPy
from opsdk.decomposition.libraries.portable import Library, Size
from opsdk.decomposition.passes.loops import sources
from opsdk.decomposition.printer import Bindings, Printer
from opsdk.decomposition.windows import Window
from opsdk.errors import InvalidArgumentError, OpError, OutOfRangeError

_EXACT: dict[str, Callable[..., Size]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "neg": operator.neg,
    "cast": lambda size: size,
}
_LENGTH_MODIFIER = re.compile(r"(%%)|(%[-+ #0-9.*]*)(?:hh|h|ll|l|j|z|t|L)")


class Facts:
    def __init__(self, formula: Formula, library: Library, bindings: Bindings) -> None:
        self._formula, self._library, self._named = formula, library, bindings.named
        self._numbers: dict[Node, Any] = {}
        self._host = Printer(NumPy(), bindings, self)
        self._on_host: dict[Node, Any] = {}
        self._concrete: set[Node] = set()
        for node in formula.order:
            if self._is_concrete(node):
                self._concrete.add(node)
            if not node.axes and node.op != "text" and (found := self._number(node)) is not None:
                self._numbers[node] = found

    def number(self, node: Node) -> Any:
        return node.detail if node.op == "const" else self._numbers.get(node)

    def equal_operand(self, node: Node) -> Node | None:
        if node.op == "select" and (holds := self.number(node.args[0])) is not None:
            return node.args[1 if holds else 2]
        if node.op in ("and", "or"):
            for one, other in node.args, node.args[::-1]:
                if (holds := self.number(one)) is not None:
                    return other if holds == (node.op == "and") else one
        return None

    def length(self, axis: Node) -> Size:
        if (count := self.number(count_of(axis))) is None:
            raise InexpressibleError(
                "the length of this loop cannot be told from sizes or attrs that are symbols; "
                "make those static, or loop up to a size and skip the rest with `if`",
                axis.line,
            )
        return count if self._library.is_natural(count) else self._library.larger(count, 0)

    def window(self, index: Node) -> Window | None:
        axis, offset, step = self._formula.windows.get(index, (None, index, 0))
        start = None if offset.axes else self.number(offset)
        return None if start is None else Window(axis, start, step)

    def failure(self, check: Check) -> OpError:
        """Return the kernel's own error, for a check that is known to fail."""
        text = str(ast.literal_eval(check.message))
        if self._concrete.issuperset([check.failed, *check.axes, *check.values]):
            text = _LENGTH_MODIFIER.sub(r"\1\2", text) % tuple(self._first_failing(check))
        if check.is_implied and check.line:
            text = f"in line {check.line.number} of the {check.line.role}, {text}"
        kind = OutOfRangeError if check.status == "OPSDK_OUT_OF_RANGE" else InvalidArgumentError
        return kind(text)

    def _first_failing(self, check: Check) -> Sequence[object]:
        def flat(node: Node) -> Any:
            (value,) = self._host.values([node], self._on_host)
            return np.ravel(self._host.layout.spread(value, check.axes, ()))

        first = np.argmax(flat(check.failed))
        return [
            self._text(each.detail).decode() if each.op == "text" else flat(each)[first].item()
            for each in check.values
        ]

    def _is_concrete(self, node: Node) -> bool:
        if node.op in ("size", "parameter", "input") and not node.detail.startswith("strcmp("):
            return isinstance(self._named[node.detail], int | float)
        others = (each for each in sources(node) if each is not node)
        return node.op != "position" and self._concrete.issuperset(others)

    def _number(self, node: Node) -> Any:
        if node.op == "const":
            return node.detail
        if node.op in ("size", "parameter", "input"):
            return self._given(node)
        if node in self._concrete:
            (value,) = self._host.values([node], self._on_host)
            return converted(value.array.item(), node.dtype)
        if same := self.equal_operand(node):
            return self.number(same)
        if node.op == "select":
            return self._clamped(*node.args)
        numbers = list(map(self.number, node.args))
        is_whole = all(each.dtype.kind in "ib" for each in (node, *node.args))
        if not (numbers and is_whole) or any(each is None for each in numbers):
            return None
        return self._symbolic(node, *numbers)

    def _given(self, node: Node) -> Any:
        if node.detail.startswith("strcmp("):
            a, b = (self._text("".join(it)) for it in arguments(tokens(node.detail)[2:-1]))
            return (a > b) - (a < b)
        given = self._named[node.detail]
        if isinstance(given, int | float):
            return converted(given, node.dtype)
        return given if node.dtype.kind == "i" and not hasattr(given, "ndim") else None

    def _text(self, code: str) -> bytes:
        """Return the value of a str attr or of a literal."""
        if (attr := self._named.get(code.strip())) is not None:
            return bytes(attr[:-1])
        return str(ast.literal_eval(code.strip())).encode()

    def _clamped(self, condition: Node, yes: Node, no: Node) -> Size | None:
        """Return the greater or the lesser of two symbols, if that is what a choice makes."""
        if condition.op not in ("<", "<=") or yes.dtype.kind != "i":
            return None
        if {*condition.args} != {yes, no}:
            return None
        a, b = self.number(yes), self.number(no)
        if a is None or b is None:
            return None
        larger = self._library.larger
        return -larger(-a, -b) if condition.args[0] is yes else larger(a, b)

    def _symbolic(self, node: Node, a: Size, b: Size = 0) -> Any:
        """A size is taken to fit in an int, as the compiler takes it to."""
        surely = self._library.is_natural
        if node.op in _EXACT and node.dtype.itemsize >= 4:
            return _EXACT[node.op](*(a, b)[: len(node.args)])
        if node.op in ("/", "%") and surely(b - 1):
            larger = self._library.larger
            quotient = a // b if surely(a) else larger(a, 0) // b - larger(-a, 0) // b
            return quotient if node.op == "/" else a - quotient * b
        if node.op == "not":
            return not a
        if node.op in ("<", "<="):
            room = b - a - (node.op == "<")
            return True if surely(room) else False if surely(-room - 1) else None
        if node.op in ("==", "!=") and node.args[0].dtype.kind == "i":
            if surely(a - b) and surely(b - a):
                return node.op == "=="
            return node.op == "!=" if surely(a - b - 1) or surely(b - a - 1) else None
        return None
