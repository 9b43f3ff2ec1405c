"""PyTorch's symbolic numbers, as a signature can hold them. Importing this imports PyTorch."""

import itertools
from collections.abc import Callable
from functools import partial

import torch

SYMBOLS = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}
"""The Python type that each stands for."""

_salts = itertools.count(1 << 40)


class _HashableSize(torch.SymInt):  # type: ignore[misc]
    def __init__(self, size: torch.SymInt, salt: int) -> None:
        super().__init__(size.node)
        self._salt = salt

    def __hash__(self) -> int:
        return self._salt


def hashable_sizes() -> Callable[[torch.SymInt], torch.SymInt]:
    """Return what lets the sizes of one call go in a set. They hash alike, and so get compared."""
    return partial(_HashableSize, salt=next(_salts))
