"""Reading, from a compiler's output, which files it has opened."""

import os
import re

_ENTERED = re.compile(rb'^# \d+ "(.*)" 1(?: \d)*$', re.MULTILINE)


def in_make_rule(rule: bytes) -> list[str]:
    """Make has no way to write some names, such as those with a newline. They come out wrong."""
    text = os.fsdecode(rule).replace("\\\n", " ").removeprefix("library:")
    words = re.findall(r"(?:\\ |[^ \n])+", text)
    return [_absolute(re.sub(r"\\([ #\t])", r"\1", word).replace("$$", "$")) for word in words]


def in_line_markers(preprocessed: bytes) -> list[str]:
    """The headers. Their names are C strings, which can hold anything."""
    names = (it.decode("unicode_escape").encode("latin-1") for it in _ENTERED.findall(preprocessed))
    return [_absolute(os.fsdecode(name)) for name in names if not name.startswith(b"<")]


def _absolute(path: str) -> str:
    """Not normalised, as a .. after a link leads elsewhere than it seems to."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
