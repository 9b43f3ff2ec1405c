"""As much of the preprocessor as a kernel usually needs. It keeps each token on its line."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from opsdk.compiler.source import (
    MOST_CHARACTERS,
    InexpressibleError,
    Line,
    bracketed,
    is_blank,
    tokens,
)


class _Macro(NamedTuple):
    parameters: Sequence[str] | None
    replacement: Sequence[str]


class Preprocessor:
    """Expands `#define`s. It passes over `#include` and `#pragma`, and refuses the rest."""

    def __init__(self) -> None:
        self._macros: dict[str, _Macro] = {}
        self._budget = 4 * MOST_CHARACTERS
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
                parameters = [it for it in bracketed(rest) if it not in " ,"]
                self._macros[name] = _Macro(parameters, list(rest))
            else:
                self._macros[name] = _Macro(None, [first, *rest])
        elif directive == "undef":
            self._macros.pop(name, None)
        elif directive not in ("include", "pragma"):
            raise InexpressibleError(f"#{directive} is not followed; write `if`", self._line)

    def _expanded(self, code: Sequence[str], hidden: frozenset[str]) -> Iterator[str]:
        self._budget -= len(code)
        if self._budget < 0:
            raise InexpressibleError("its macros expand too far; use functions", self._line)
        rest = iter(code)
        for token in rest:
            macro = None if token in hidden else self._macros.get(token)
            if macro is None:
                yield token
                continue
            inside: list[str] = []
            if macro.parameters is not None:
                if (following := next((it for it in rest if it != " "), "")) != "(":
                    yield from (token, " ", following)
                    continue
                inside = bracketed(rest)
            named = self._arguments(macro, inside, hidden)
            replaced = [it for word in macro.replacement for it in named.get(word, [word])]
            yield from (" ", *self._expanded(replaced, hidden | {token}), " ")
            yield from "\n" * inside.count("\n")

    def _arguments(
        self, macro: _Macro, inside: Sequence[str], hidden: frozenset[str]
    ) -> Mapping[str, Sequence[str]]:
        arguments: list[list[str]] = [[]]
        depth = 0
        for token in inside:
            depth += (token == "(") - (token == ")")
            if token == "," and not depth:
                arguments.append([])
            else:
                arguments[-1].append(" " if token == "\n" else token)
        expanded = (list(self._expanded(each, hidden)) for each in arguments)
        return dict(zip(macro.parameters or (), expanded, strict=False))
