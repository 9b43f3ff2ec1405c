"""An author's C as tokens, and the error for a part of it that the graph cannot express."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opsdk.errors import InvalidArgumentError

MOST_CHARACTERS = 200_000
MOST_NESTING = 48
NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

_TOKEN = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|(?P<q>["'])(?:\\.|[^\\\n])*?(?P=q)"""
    r"|\.?[0-9](?:[eEpP][+-]|[\w.])*|\w+|\\\n|[^\S\n]+"
    r"|\.\.\.|->|\+\+|--|&&|\#\#|(?:<<|>>|[-+*/%&|^<>=!])=|.",
    re.DOTALL,
)


class Line(NamedTuple):
    """A line of the body or of the preamble."""

    role: str
    number: int


class InexpressibleError(Exception):
    """The C may be right, but the graph has no form for it."""

    def __init__(self, reason: str, line: Line | None) -> None:
        super().__init__(reason)
        self.line = line


def tokens(text: str) -> list[str]:
    """Split C into pieces that join to give it back. Spaces and comments are pieces too."""
    return [found[0] for found in _TOKEN.finditer(text)]


def is_blank(token: str) -> bool:
    return token.isspace() or token.startswith(("//", "/*", "\\\n"))


def bracketed(rest: Iterator[str]) -> list[str]:
    """Consume and return what follows an opening bracket, up to its partner."""
    inside, depth = [], 0
    for token in rest:
        depth += NESTING.get(token, 0)
        if depth < 0:
            break
        inside.append(token)
    return inside


def arguments(code: Sequence[str]) -> list[list[str]]:
    """Return the parts between the commas that no bracket encloses."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in code:
        depth += NESTING.get(token, 0)
        if token == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def check_size(role: str, text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise InvalidArgumentError(
            f"the {role} has {len(text)} characters, and the limit is {MOST_CHARACTERS}"
        )
    depth = 0
    for token in tokens(text):
        depth = max(depth + NESTING.get(token, 0), 0)
        if depth > MOST_NESTING:
            raise InvalidArgumentError(f"the {role} nests brackets more than {MOST_NESTING} deep")
