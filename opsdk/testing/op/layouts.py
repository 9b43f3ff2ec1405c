"""The same values, laid out in memory in awkward ways."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.runtime.device import Device
from opsdk.runtime.tensor import Tensor, upload

Array = NDArray[Any]


def _junk(count: int, like: Array, lead: int = 0) -> Array:
    return np.full(lead + count * like.itemsize, 0x7B, np.uint8)[lead:].view(like.dtype)


def _filled(view: Array, values: Array) -> Array:
    view[...] = values
    return view


def _sliced(array: Array) -> Array:
    """Every second element of rows that have gaps between them."""
    if not array.ndim:
        return array.copy()
    *rows, width = array.shape
    wider = _junk(int(np.prod(rows)) * (2 * width + 1), array).reshape(*rows, 2 * width + 1)
    return _filled(wider[..., 1::2], array)


def _reversed(array: Array) -> Array:
    backwards: Any = (*[slice(None, None, -1)] * array.ndim, ...)
    return np.asarray(array[backwards].copy()[backwards])


def _transposed(array: Array) -> Array:
    return array.copy(order="F")


def _unaligned(array: Array) -> Array:
    return _filled(_junk(array.size, array, lead=1).reshape(array.shape), array)


def _byte_swapped(array: Array) -> Array:
    return array.astype(array.dtype.newbyteorder()) if array.dtype.kind in "iufc" else array.copy()


def broadcast(array: Array) -> Array:
    """Its first row, repeated. Unlike the others, this changes the values."""
    return np.broadcast_to(array[:1].copy(), array.shape) if array.ndim else array.copy()


ON_HOST: dict[str, Callable[[Array], Array]] = {
    "sliced": _sliced,
    "reversed": _reversed,
    "transposed": _transposed,
    "unaligned": _unaligned,
    "byte-swapped": _byte_swapped,
}


def at_an_offset(device: Device, array: Array) -> Tensor:
    """A view that starts one element into its allocation, which is all that a device allows."""
    padded = _junk(array.size + 1, array)
    padded[1:] = array.reshape(-1)
    return upload(padded, device, array.dtype)[1:].reshape(array.shape)
