"""The releases of each framework that opsdk works with."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import NamedTuple

from opsdk.errors import UnavailableError


class Releases(NamedTuple):
    title: str
    distribution: str
    oldest: str
    newest: str
    """The last that has been tested. A later one is tried."""


RELEASES = {
    "jax": Releases("JAX", "jax", "0.7.2", "0.10"),
    "paddle": Releases("Paddle", "paddlepaddle", "3.3", "3.3"),
    "torch": Releases("PyTorch", "torch", "2.13", "2.13"),
}


def _numbers(version: str) -> tuple[int, ...]:
    """A release candidate or a nightly build counts as the release that it leads to."""
    return tuple(map(int, re.findall(r"(?:^|\.)(\d+)", version.partition("+")[0])[:3]))


@cache
def is_too_old(framework: str, version: str) -> bool:
    numbers = _numbers(version)  # Paddle's development builds are all 0.0.0.
    return any(numbers) and numbers < _numbers(RELEASES[framework].oldest)


@contextmanager
def supported(framework: str) -> Iterator[None]:
    """Refuse a release that is too old, or one that lacks what the imports in the block need."""
    version = str(import_module(framework).__version__)
    title, distribution, oldest, newest = RELEASES[framework]
    span = oldest if oldest == newest else f"{oldest} to {newest}"
    works = f"opsdk works with {title} {span}, and this is {title} {version}"
    if is_too_old(framework, version):
        raise UnavailableError(f"{works}; run `pip install '{distribution}>={oldest}'`")
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise UnavailableError(
            f"{works}, in which something that opsdk uses is missing ({error}); "
            f"upgrade opsdk, or run `pip install '{distribution}=={newest}.*'`"
        ) from error
