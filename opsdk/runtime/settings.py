"""Settings from the environment."""

import os
import re

from opsdk.errors import InvalidArgumentError

FAST_PATH = os.environ.get("OPSDK_FAST_PATH") != "0"


def count(variable: str, default: int, allowed: range) -> int:
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text) in allowed):
        raise InvalidArgumentError(
            f"{variable} must be from {allowed[0]} to {allowed[-1]}, received {text!r}"
        )
    return int(text) if text else default


def size(variable: str, default: int) -> int:
    """A number of bytes, such as 4096, 64MiB or 1.5G. Every unit is a power of 1024."""
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    parsed = re.fullmatch(r"(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", text.lower())
    if not parsed:
        raise InvalidArgumentError(f"{variable} must be a size such as 512MiB, received {text!r}")
    return int(float(parsed[1]) * (1 << 10 * " kmgt".index(parsed[2] or " ")))
