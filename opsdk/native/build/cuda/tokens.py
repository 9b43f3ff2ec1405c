"""Preprocessed C++ as tokens that can be changed without moving any to another line."""

import re
from collections.abc import Iterator

from opsdk.native.build.recipe import INCLUDE_DIR

ATTRIBUTES = ("__attribute__", "alignas")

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
_BEFORE_AN_OPERAND = ("return", "else", "do")
_BEFORE_A_CONDITION = ("if", "constexpr", "for", "while")


class Tokens:
    """The tokens of the files that may hold CUDA. Looking at one gives its text as it came."""

    def __init__(self, preprocessed: str) -> None:
        # What lies before each token: spaces, line markers, pragmas and libraries of plain C++.
        self._gaps, self.given = _split(preprocessed)
        self._partners = _pair_brackets(self.given)
        self.written = list(self.given)

    def __str__(self) -> str:
        return "".join(gap + text for gap, text in zip(self._gaps, self.written, strict=True))

    def __getitem__(self, index: int) -> str:
        return self.given[index] if 0 <= index < len(self.given) else ""

    def partner(self, index: int) -> int:
        """The bracket that matches a token, or else that token."""
        return self._partners.get(index, index)

    def outermost(self, start: int) -> Iterator[int]:
        """The tokens from `start` to the end of its scope, without what their brackets hold."""
        index = start
        while self[index] and self.partner(index) >= index:
            yield index
            index = self.partner(index) + 1

    def first_of(self, start: int, *texts: str) -> int | None:
        return next((n for n in self.outermost(start) if self[n] in texts), None)

    def ends_operand(self, index: int) -> bool:
        """Whether a bracket after this token would be a call or a subscript."""
        text = self[index]
        if text == ")":
            return self[self.partner(index) - 1] not in _BEFORE_A_CONDITION
        return text in (">", "]") or (text.isidentifier() and text not in _BEFORE_AN_OPERAND)

    def start_of_declaration(self, index: int) -> int:
        """The first of the words and attributes that lead up to a token."""
        while True:
            if self[index - 1].isidentifier():
                index -= 1
            elif self[self.partner(index - 1) - 1] in ATTRIBUTES:
                index = self.partner(index - 1) - 1
            else:
                return index

    def cut(self, start: int, stop: int) -> str:
        """Remove these tokens, and return them as one line."""
        line = "".join(" " * bool(self._gaps[n]) + self.written[n] for n in range(start, stop))
        self.written[start:stop] = [""] * (stop - start)
        return line


def _split(preprocessed: str) -> tuple[list[str], list[str]]:
    """The gap before each token, and the tokens. The last of those is empty."""
    gaps, tokens = [], []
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
                gaps.append("".join(pending))
                tokens.append(match[0])
                pending.clear()
    return [*gaps, "".join(pending)], [*tokens, ""]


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


def _pair_brackets(tokens: list[str]) -> dict[int, int]:
    partners: dict[int, int] = {}
    opened: list[int] = []
    for index, text in enumerate(tokens):
        if text in _OPENERS.values():
            opened.append(index)
        elif opened and tokens[opened[-1]] == _OPENERS.get(text):
            partners[index] = opened.pop()
            partners[partners[index]] = index
    return partners
