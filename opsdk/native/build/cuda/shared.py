"""Rewriting `__shared__` declarations, so that each variable has memory of its own."""

from collections.abc import Iterator
from itertools import takewhile

from opsdk.native.build.cuda.tokens import ATTRIBUTES, Tokens

_STORAGE = ("static", "extern", "__shared__")
_NEEDS_A_STATIC = {"goto", "case", "default", "struct", "class", "operator"}


def declaration(tokens: Tokens, index: int) -> None:
    """It becomes a typedef, and each of its names a reference to such a type."""
    if (end := tokens.first_of(index, ";")) is None:
        return
    start = tokens.start_of_declaration(index)
    words = list(takewhile(lambda n: n <= end, tokens.outermost(start)))
    for n in words:
        if tokens[n] in _STORAGE:
            tokens.cut(n, n + 1)
        elif tokens[n] in ATTRIBUTES:  # Each variable is aligned for any type.
            tokens.cut(n, tokens.partner(n + 1) + 1)
    tokens.written[index] = "typedef"
    function = "dynamic_shared" if any(tokens[n] == "extern" for n in words) else "shared"
    may_be_local = _may_be_local(tokens, end)
    for n in _declared_names(tokens, words):
        name, kind = tokens[n], f"opsdk_type_of_{tokens[n]}"
        static = f"opsdk_static_{name}" if may_be_local else name
        memory = f'::opsdk::cuda::{function}<{kind}>("{name}")'
        tokens.written[n] = kind
        tokens.written[end] += f" static thread_local {kind} &{static} = {memory};"
        tokens.written[end] += f" {kind} &{name} = {static};" * may_be_local


def _declared_names(tokens: Tokens, words: list[int]) -> Iterator[int]:
    """Each is the last word of its declarator, but for attributes."""
    depth, name = 0, None
    for n in words:
        depth += {"<": 1, ">": -1}.get(tokens[n], 0)
        if tokens[n].isidentifier() and tokens[n] not in (*ATTRIBUTES, *_STORAGE):
            name = n
        elif name and (tokens[n] == ";" or (tokens[n] == "," and not depth)):
            yield name


def _may_be_local(tokens: Tokens, index: int) -> bool:
    """Whether a local reference here, which is faster, would mean the same as a static one.

    It would not outside a function, nor to a jump past it, a lambda or a local class.
    """
    last = tokens.partner(max(tokens.outermost(index))) + 1
    first = tokens.partner(last)
    is_in_function = tokens[last] == "}" and tokens[first - 1] in (")", "const", "else")
    is_namespace = tokens[tokens.partner(first - 1) - 1] in ATTRIBUTES
    has_lambda = any(
        tokens[n] == "[" and not tokens.ends_operand(n - 1) for n in range(index, last)
    )
    is_plain = _NEEDS_A_STATIC.isdisjoint(tokens.given[first:last]) and not has_lambda
    return is_in_function and not is_namespace and is_plain
