"""Finding the line of the user's program on whose behalf the SDK is working."""

from typing import NamedTuple

from opsdk._call import call_site as raw_call_site

__all__ = ["CallSite", "call_site", "raw_call_site"]


class CallSite(NamedTuple):
    filename: str
    line: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"


def call_site() -> CallSite:
    """The innermost line outside opsdk and packages named opsdk_*. The raw one is a plain tuple."""
    return CallSite(*raw_call_site())
