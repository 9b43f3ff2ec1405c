"""Host copies of a call's tensors, and comparing them byte for byte."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.declare.slots import Slot
from opsdk.dtypes import as_dtype
from opsdk.runtime.call import map_slot, members
from opsdk.runtime.tensor import Tensor
from opsdk.runtime.watch import quietly


def host_copy(array: Any) -> NDArray[Any]:
    """A contiguous copy. The wait that it takes does not count as the program's."""
    if isinstance(array, Tensor):
        with quietly():
            values = array.numpy()
        return np.array(values, order="C") if array.device.is_host else values
    return np.array(array, as_dtype(array.dtype), order="C")


def host_copies(slots: Sequence[Any]) -> list[Any]:
    return [map_slot(host_copy, slot) for slot in slots]


def named(slots: Sequence[Slot], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Each tensor, with a name such as "x" or "xs[2]"."""
    for slot, value in zip(slots, values, strict=True):
        for n, member in enumerate(members(value)):
            yield f"{slot.name}[{n}]" if slot.vec else slot.name, member


def _words(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous array's bits, with a row for each element."""
    width = min(array.itemsize, 8)
    return array.reshape(-1).view(f"u{width}").reshape(-1, array.itemsize // width)


def changed(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.intp]:
    """The positions at which two snapshots differ. If their shapes do, that is position 0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return np.zeros(1, np.intp)
    return np.flatnonzero(_words(a) != _words(b)) // max(a.itemsize // 8, 1)


def filled_with(array: NDArray[Any], byte: int) -> NDArray[np.bool_]:
    """For each element in row-major order, whether all of its bytes are `byte`."""
    words = _words(array)
    same = words == int.from_bytes(bytes([byte]) * words.itemsize)
    return np.asarray(same[:, 0] & same[:, -1])


def element_name(slot: str, shape: Sequence[int], position: int) -> str:
    """Such as "out[1, 2]"."""
    if not shape or 0 in shape:
        return slot
    return f"{slot}[{', '.join(map(str, np.unravel_index(position, shape)))}]"
