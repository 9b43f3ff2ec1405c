"""Level of detail: offsets that cut a tensor's first axis into nested sequences."""

import operator
from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

from opsdk.errors import InvalidArgumentError
from opsdk.runtime.shapes import Shape

Offsets: TypeAlias = tuple[tuple[int, ...], ...]


def checked_lod(lod: Iterable[Iterable[int]], shape: Shape) -> Offsets:
    """Return `lod` as tuples, if it describes a tensor of this shape."""
    try:
        levels = tuple(tuple(map(operator.index, level)) for level in lod)
    except TypeError:
        raise InvalidArgumentError(
            "a LoD must be a list of levels, each a list of integer offsets, such as [[0, 2, 5]]"
        ) from None
    if levels and not shape:
        raise InvalidArgumentError("a 0-d tensor cannot have a LoD")

    end, counted = shape[0] if shape else 0, "rows"
    for depth, offsets in reversed(list(enumerate(levels))):
        if not offsets or offsets[0] != 0:
            found = offsets[0] if offsets else "no offsets"
            raise InvalidArgumentError(
                f"LoD level {depth} must start at 0, received {found} (give offsets, not lengths)"
            )
        for before, after in pairwise(offsets):
            if after < before:
                raise InvalidArgumentError(
                    f"LoD level {depth} must not decrease, received {before} then {after}"
                )
        if offsets[-1] != end:
            raise InvalidArgumentError(
                f"LoD level {depth} must end at {end}, the number of {counted}, "
                f"received {offsets[-1]}"
            )
        end, counted = len(offsets) - 1, f"sequences in level {depth}"
    return levels
