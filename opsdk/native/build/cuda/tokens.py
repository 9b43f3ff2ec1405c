"""Preprocessed C++ as tokens that can be changed without moving any to another line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from opsdk.native.build.recipe import INCLUDE_DIR

_MARKER = re.compile(r'^(# \d+ "(.*)"((?: \d)*))$', re.MULTILINE)
_CUDA = re.compile(r"__global__|__shared__|<<<")
_TOKEN = re.compile(
    r"""(?P<space> \s+ | \#[^\n]* )
      | (?:u8|[uUL])? R"(?P<fence>[^\s()\\]*) \( .*? \) (?P=fence)"
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \d (?:'?[\w.])* | [\w$]+ | :: | -> | .""",
    re.VERBOSE | re.DOTALL,
)
_UNROLL = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+(?:no)?unroll\b.*", re.MULTILINE)
_OPENERS = {")": "(", "]": "[", "}": "{"}


@dataclass(slots=True)
class Token:
    text: str
    before: str
    """All that lies between it and the last: spaces, line markers, pragmas and library headers."""
    partner: int | None = None
    """The index of the bracket that matches it."""


def tokenize(preprocessed: str) -> list[Token]:
    """The tokens of the files that may hold CUDA. The last is empty."""
    tokens: list[Token] = []
    pending: list[str] = []
    for text, is_skipped in _stretches(preprocessed):
        if is_skipped:
            pending.append(text)
            continue
        # clang would obey the pragma, whose macros the preprocessor has not expanded.
        for match in _TOKEN.finditer(_UNROLL.sub("", text)):
            if match["space"]:
                pending.append(match[0])
            else:
                tokens.append(Token(match[0], "".join(pending)))
                pending.clear()
    tokens.append(Token("", "".join(pending)))
    _pair_brackets(tokens)
    return tokens


def untokenize(tokens: list[Token]) -> str:
    return "".join(token.before + token.text for token in tokens)


def _stretches(preprocessed: str) -> Iterator[tuple[str, bool]]:
    """Each piece of the text, and whether it is a marker or comes from a library of plain C++."""
    first, *parts = _MARKER.split(preprocessed)
    markers, files, flags, texts = (parts[n::4] for n in range(4))
    libraries = {
        file
        for file, flag in zip(files, flags, strict=True)
        if flag.startswith(" 1 3") or file.startswith(f"{INCLUDE_DIR}/")
    }
    libraries -= {file for file, text in zip(files, texts, strict=True) if _CUDA.search(text)}
    yield first, False
    for marker, file, text in zip(markers, files, texts, strict=True):
        yield marker, True
        yield text, file in libraries


def _pair_brackets(tokens: list[Token]) -> None:
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token.text in _OPENERS.values():
            opened.append(index)
        elif opened and tokens[opened[-1]].text == _OPENERS.get(token.text):
            token.partner = opened.pop()
            tokens[token.partner].partner = index
