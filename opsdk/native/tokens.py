"""A snippet as C's tokens, with the macros that it defines expanded."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|(?P<quote>["'])(?:\\.|.)*?(?P=quote)|\w+"""
    r"|\.\.\.|->|\+\+|--|&&|\#\#|(?:<<|>>|[-+*/%&|^<>=!])=|\S",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"\s*define\s+(\w+)(?:\((.*?)\))?(.*)")
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class _Macro(NamedTuple):
    parameters: list[str] | None
    replacement: list[str]


@lru_cache(maxsize=64)
def tokens_of(text: str, preamble: str = "") -> tuple[str, ...]:
    """Both arms of an #if are kept, and no header is read."""
    macros = {}
    for directive in _DIRECTIVE.findall(_bare(f"{preamble}\n\n{text}")):
        if found := _DEFINITION.match(directive):
            name, parameters, replacement = found.groups()
            names = None if parameters is None else re.findall(r"\w+|\.\.\.", parameters)
            macros[name] = _Macro(names, _split(replacement))
    return tuple(_expanded(_split(_DIRECTIVE.sub("", _bare(text))), macros))


def closing(tokens: Sequence[str], start: int, step: int = 1) -> int:
    """Where the brackets around `start` end, or with a step of -1, where they begin."""
    depth, at = 0, start
    while 0 <= at < len(tokens) and (depth := depth + step * _NESTING.get(tokens[at], 0)) >= 0:
        at += step
    return at


def arguments(tokens: Sequence[str]) -> list[list[str]]:
    """The parts between the commas that no bracket encloses."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += _NESTING.get(token, 0)
        if token == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _bare(text: str) -> str:
    """The text with continued lines joined, and without comments."""
    joined = text.replace("\\\n", "")
    return _TOKEN.sub(lambda found: " " if found[0][:2] in ("//", "/*") else found[0], joined)


def _split(text: str) -> list[str]:
    return [found[0] for found in _TOKEN.finditer(text)]


def _expanded(tokens: Sequence[str], macros: Mapping[str, _Macro]) -> list[str]:
    result: list[str] = []
    at = 0
    while at < len(tokens):
        name, at = tokens[at], at + 1
        macro = macros.get(name)
        if not macro or (macro.parameters is not None and "(" not in tokens[at : at + 1]):
            result.append(name)
            continue
        values = {}
        if macro.parameters is not None:
            end = closing(tokens, at + 1)
            given = arguments(_expanded(tokens[at + 1 : end], macros))
            values = dict(zip(macro.parameters, given, strict=False))
            rest = given[len(macro.parameters) - 1 :]
            values["__VA_ARGS__"] = [token for each in rest for token in (",", *each)][1:]
            at = end + 1
        replaced = " ".join(" ".join(values.get(each, [each])) for each in macro.replacement)
        others = {other: macros[other] for other in macros if other != name}
        result += _expanded(_split(replaced.replace(" ## ", "")), others)
    return result
