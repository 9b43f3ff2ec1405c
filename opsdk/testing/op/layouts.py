"""The same values, laid out in memory in awkward ways."""

import itertools
from collections.abc import Callable

import numpy as np

from opsdk.dtypes import HostArray
from opsdk.runtime.device import Device
from opsdk.runtime.tensor import Tensor, upload

_JUNK = 0x7B


def _junk(count: int, like: HostArray, lead: int = 0) -> HostArray:
    return np.full(lead + count * like.itemsize, _JUNK, np.uint8)[lead:].view(like.dtype)


def _filled(view: HostArray, values: HostArray) -> HostArray:
    view[...] = values
    return view


def _sliced(array: HostArray) -> HostArray:
    """Every second element of rows that have gaps between them."""
    if not array.ndim:
        return array.copy()
    *rows, width = array.shape
    wider = _junk(int(np.prod(rows)) * (2 * width + 1), array).reshape(*rows, 2 * width + 1)
    return _filled(wider[..., 1::2], array)


def _reversed(array: HostArray) -> HostArray:
    return np.flip(np.flip(array).copy()) if array.ndim else array.copy()


def _transposed(array: HostArray) -> HostArray:
    return array.copy(order="F")


def _unaligned(array: HostArray) -> HostArray:
    return _filled(_junk(array.size, array, lead=1).reshape(array.shape), array)


def _byte_swapped(array: HostArray) -> HostArray:
    return array.astype(array.dtype.newbyteorder()) if array.dtype.kind in "iufc" else array.copy()


def broadcast(array: HostArray) -> HostArray:
    """Its first row, repeated. Unlike the others, this changes the values."""
    return np.broadcast_to(array[:1].copy(), array.shape) if array.ndim else array.copy()


ON_HOST: dict[str, Callable[[HostArray], HostArray]] = {
    "sliced": _sliced,
    "reversed": _reversed,
    "transposed": _transposed,
    "unaligned": _unaligned,
    "byte-swapped": _byte_swapped,
}


def in_turn() -> Callable[[HostArray], HostArray]:
    """Each array in another layout than the one before it."""
    names = "transposed", "sliced", "unaligned", "reversed", "sliced"
    turns = itertools.cycle(ON_HOST[name] for name in names)
    return lambda array: next(turns)(array)


def junk_like(array: HostArray) -> HostArray:
    return _junk(array.size, array).reshape(array.shape)


def gaps_are_intact(view: HostArray) -> bool:
    """Whether the memory around a view's elements holds only junk. It fills them with junk too."""
    view[...] = junk_like(view)
    return not isinstance(view.base, np.ndarray) or bool((view.base.view(np.uint8) == _JUNK).all())


def at_an_offset(device: Device, array: HostArray) -> Tensor:
    """A view that starts one element into its allocation, which is all that a device allows."""
    padded = _junk(array.size + 1, array)
    padded[1:] = array.reshape(-1)
    return upload(padded, device, array.dtype)[1:].reshape(array.shape)
