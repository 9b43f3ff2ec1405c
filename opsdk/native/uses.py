"""What a snippet does with a variable. This is read from its text, so every device agrees."""

import re
from collections.abc import Iterator, Sequence
from enum import Flag, auto

from opsdk.compiler.source import arguments
from opsdk.native.snippet import Snippet
from opsdk.native.tokens import closing, tokens_of

_CHANGES = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")
_PARTS = ("__real__", "__imag__", "__real", "__imag")
_BEFORE_A_VALUE = ("case", "do", "else", "return", "sizeof", "__extension__", *_PARTS)
_LIBRARY = """
void *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
int memcmp(const void *, const void *, size_t);
"""


class Use(Flag):
    NONE = 0
    NAMED = auto()
    WRITTEN = auto()
    """It is assigned to, or its address goes to a pointer that is not const."""
    ADDRESSED = auto()


def use_of(name: str, body: Snippet, preamble: Snippet, *, is_array: bool = False) -> Use:
    """All that the body does with a variable that is declared around it."""
    tokens = ("{", *tokens_of(body.text, preamble.text), ";", "}")
    declarations = tokens_of(f"{_LIBRARY}{preamble.text}")
    use = Use.NONE
    for at in _mentions(tokens, name):
        use |= Use.NAMED | _use_at(tokens, at, is_array, declarations)
    return use


def _is_name(token: str) -> bool:
    return re.fullmatch(r"\w+", token) is not None and token not in _BEFORE_A_VALUE


def _mentions(tokens: Sequence[str], name: str) -> Iterator[int]:
    """Where the name is neither a member, nor a variable of the snippet's own."""
    hidden_until = 0
    for at, token in enumerate(tokens):
        if token != name or at < hidden_until or tokens[at - 1] in (".", "->"):
            continue
        if _is_name(tokens[at - 1]):
            hidden_until = _end_of_scope(tokens, at)
        else:
            yield at


def _end_of_scope(tokens: Sequence[str], declaration: int) -> int:
    end = closing(tokens, declaration)
    if ")" in tokens[end : end + 1]:  # It is a loop's own, and lasts for the next statement.
        while end < len(tokens) - 1 and tokens[end] not in ";}":
            end = closing(tokens, end + 2) if tokens[end + 1] in "({" else end + 1
    return end


def _use_at(tokens: Sequence[str], at: int, is_array: bool, declarations: Sequence[str]) -> Use:
    """Follow the expression outwards, for as long as it is the variable or a pointer to it."""
    left, right, is_pointer, use = at - 1, at + 1, is_array, Use.NONE
    while left >= 0 and right < len(tokens):
        before, after = tokens[left], tokens[right]
        if after == "[":
            if not is_pointer:
                break
            right, is_pointer = closing(tokens, right + 1) + 1, False
        elif (before, after) == ("(", ")") and not _is_name(tokens[left - 1]):
            left, right = left - 1, right + 1
        elif before in _PARTS or (before == "*" and is_pointer):
            left, is_pointer = left - 1, False
        elif before == "&" and _starts_a_value(tokens, left):
            left, is_pointer, use = left - 1, True, Use.ADDRESSED
        elif before == ")" and is_pointer and tokens[left - 1] == "*":  # A cast.
            left = closing(tokens, left - 1, -1) - 1
        elif before == "sizeof":
            break
        elif is_pointer:
            is_safe = "const" in _receiver(tokens, left, declarations)
            return Use.ADDRESSED if is_safe else Use.ADDRESSED | Use.WRITTEN
        else:
            return use | Use.WRITTEN if _CHANGES.fullmatch(after) or before in ("++", "--") else use
    return use


def _starts_a_value(tokens: Sequence[str], at: int) -> bool:
    """Whether an operator is unary."""
    before = tokens[at - 1]
    if before == ")":
        return tokens[at - 2] == "*"
    return not (_is_name(before) or before in ("]", "++", "--") or before.endswith("'"))


def _receiver(tokens: Sequence[str], left: int, declarations: Sequence[str]) -> Sequence[str]:
    """The type, up to its *, of the variable or parameter that takes the pointer after `left`."""
    declared: Sequence[str] = ()
    start = closing(tokens, left, -1)
    callee = tokens[start - 1] if start > 0 else ""
    if tokens[left] == "=":
        declared = tokens[max(at for at in range(left) if tokens[at] in ";{}(") : left]
    elif _is_name(callee) and callee in declarations:
        first = declarations.index(callee) + 2
        parameters = arguments(declarations[first : closing(declarations, first)])
        position = len(arguments(tokens[start + 1 : left + 1])) - 1
        declared = parameters[position] if position < len(parameters) else ()
    return declared[: declared.index("*")] if "*" in declared else declared
