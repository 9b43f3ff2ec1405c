"""As much of the preprocessor as a kernel usually needs. It keeps each token on its line."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from opsdk.compiler.source import (
    MOST_CHARACTERS,
    InexpressibleError,
    Line,
    arguments,
    bracketed,
    is_blank,
    tokens,
)

_COST_OF_A_USE = 16  # It takes about as long as so many tokens.


class _Macro(NamedTuple):
    parameters: Sequence[str] | None
    replacement: Sequence[str]


class Preprocessor:
    """Expands `#define`s. It passes over `#include` and `#pragma`, and refuses the rest.

    One that is not exact refuses nothing, and keeps both arms of an `#if`.
    """

    def __init__(self, *, is_exact: bool = True) -> None:
        self._is_exact = is_exact
        self._macros: dict[str, _Macro] = {}
        self._budget = 4 * MOST_CHARACTERS if is_exact else math.inf
        self._line = Line("", 0)

    def __call__(self, role: str, text: str) -> str:
        done: list[str] = []
        code: list[str] = []
        rest, number = iter(tokens(text)), 1
        self._line = Line(role, number)
        for token in rest:
            taken = [token]
            if token == "#":
                done += self._expanded(code, frozenset())
                code, self._line = [], Line(role, number)
                taken = [*iter(lambda: next(rest, "\n"), "\n"), "\n"]
                self._obey([" " if is_blank(each) else each for each in taken])
            breaks = sum(each.count("\n") for each in taken)
            number += breaks
            code += [" ", *"\n" * breaks] if token == "#" or is_blank(token) else [token]
        return "".join([*done, *self._expanded(code, frozenset())])

    def _obey(self, words: Sequence[str]) -> None:
        rest = iter(words)
        directive, name = (next((it for it in rest if it != " "), "") for _ in range(2))
        if directive == "define":
            first = next(rest, " ")
            if first == "(":
                parameters = [it for it in bracketed(rest) if it.isidentifier()]
                self._macros[name] = _Macro(parameters, list(rest))
            else:
                self._macros[name] = _Macro(None, [first, *rest])
        elif directive == "undef":
            self._macros.pop(name, None)
        elif self._is_exact and directive not in ("include", "pragma"):
            raise InexpressibleError(f"#{directive} is not followed; write `if`", self._line)

    def _expanded(self, code: Sequence[str], hidden: frozenset[str]) -> list[str]:
        self._budget -= len(code) + _COST_OF_A_USE
        if self._budget < 0:
            raise InexpressibleError("its macros expand too far; use functions", self._line)
        done: list[str] = []
        rest = iter(code)
        for token in rest:
            macro = None if token in hidden else self._macros.get(token)
            if macro is None:
                done.append(token)
                continue
            inside: list[str] = []
            if macro.parameters is not None:
                if (following := next((it for it in rest if it != " "), " ")) != "(":
                    done += token, " ", following
                    continue
                inside = bracketed(rest)
            given = arguments([" " if each == "\n" else each for each in inside])
            replaced = _replaced(macro, [self._expanded(each, hidden) for each in given])
            done += " ", *self._expanded(replaced, hidden | {token}), " "
            done += "\n" * inside.count("\n")
        return done


def _replaced(macro: _Macro, given: Sequence[Sequence[str]]) -> list[str]:
    parameters = macro.parameters or ()
    rest = [token for each in given[len(parameters) :] for token in (",", *each)][1:]
    named = dict(zip(parameters, given, strict=False), __VA_ARGS__=rest)
    words = [it for word in macro.replacement for it in named.get(word, [word])]
    return tokens(re.sub(" *## *", "", "".join(words))) if "##" in words else words
