"""A scan in as many steps as its length has bits. Each doubles how far back an element reaches."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from opsdk.compiler.c_types import BOOL
from opsdk.decomposition.layout import broadcast_shape
from opsdk.decomposition.libraries.portable import Array, Library, Size

_MOST_STEPS = 31

Combine: TypeAlias = Callable[[Sequence[Array]], list[Array]]
"""Takes the parts of an earlier element and then those of a later, and returns those of both."""


def scanned(library: Library, parts: Sequence[Array], count: Size, combine: Combine) -> list[Array]:
    """Scan along the last axis. A length that is a symbol takes as many steps as it may need."""
    xp, powers = library.xp, (1 << k for k in range(_MOST_STEPS))
    shifts = [shift for shift in powers if not library.is_natural(shift - count)]
    if not isinstance(count, int):
        shape = broadcast_shape((count,), *(part.shape for part in parts))
        arrays = [xp.broadcast_to(part, shape) for part in parts]
        return library.repeated(partial(_by_gathers, library, combine), arrays, shifts)
    arrays = [xp.broadcast_to(part, (*part.shape[:-1], count)) for part in parts]
    return reduce(partial(_by_slices, library, combine), shifts, arrays)


def _by_slices(library: Library, combine: Combine, arrays: list[Array], shift: int) -> list[Array]:
    xp, rest = library.xp, arrays[0].shape[-1] - shift

    def joined(old: Array, new: Array) -> Array:
        rows = broadcast_shape(old.shape[:-1], new.shape[:-1])
        head = xp.broadcast_to(library.slice(old, 0, shift), (*rows, shift))
        return xp.concat([head, xp.broadcast_to(new, (*rows, rest))], axis=-1)

    pairs = [library.slice(it, start, start + rest) for start in (0, shift) for it in arrays]
    return list(map(joined, arrays, combine(pairs)))


def _by_gathers(library: Library, combine: Combine, arrays: list[Array], shift: int) -> list[Array]:
    """A compiler allows no slice that may be longer than its array."""
    xp, places = library.xp, library.arange(arrays[0].shape[-1])
    is_done = places < shift
    source = xp.where(is_done, places, places - shift)

    def chosen(old: Array, new: Array) -> Array:
        if library.dtype_of(old) == BOOL:  # ONNX Runtime cannot choose between flags.
            return (is_done & old) | (xp.logical_not(is_done) & new)
        return xp.where(is_done, old, new)

    earlier = [library.gather(each, source) for each in arrays]
    return list(map(chosen, arrays, combine([*earlier, *arrays])))
