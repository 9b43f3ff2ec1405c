"""A snippet as C's tokens, with the macros that it defines expanded."""

from collections.abc import Sequence
from functools import lru_cache

from opsdk.compiler.macros import Preprocessor
from opsdk.compiler.source import NESTING, is_blank, tokens


@lru_cache(maxsize=64)
def tokens_of(text: str, preamble: str = "") -> tuple[str, ...]:
    """Both arms of an #if are kept, and no header is read."""
    preprocess = Preprocessor(is_exact=False)
    preprocess("preamble", preamble)
    return tuple(each for each in tokens(preprocess("body", text)) if not is_blank(each))


def closing(code: Sequence[str], start: int, step: int = 1) -> int:
    """Where the brackets around `start` end, or with a step of -1, where they begin."""
    depth, at = 0, start
    while 0 <= at < len(code) and (depth := depth + step * NESTING.get(code[at], 0)) >= 0:
        at += step
    return at
