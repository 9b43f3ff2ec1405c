"""Host copies of a call's tensors, and comparing them byte for byte."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from opsdk.declare.slots import Slot
from opsdk.dtypes import HostArray
from opsdk.runtime.arrays import Array, native_copy
from opsdk.runtime.flat import Flat
from opsdk.runtime.hooks import quietly
from opsdk.runtime.tensor import Tensor

T = TypeVar("T")


def host_copy(array: Array) -> HostArray:
    """A contiguous copy. The wait that it takes does not count as the program's."""
    if isinstance(array, Tensor):
        with quietly():
            values = array.numpy()
        return np.array(values, order="C") if array.device.is_host else values
    return native_copy(array)


def named(slots: Sequence[Slot], flat: Flat[T]) -> dict[str, T]:
    """Return the tensors by names such as "x" and "xs[2]"."""
    return {
        f"{slot.name}[{n}]" if slot.vec else slot.name: tensor
        for index, slot in enumerate(slots)
        for n, tensor in enumerate(flat.slot(index))
    }


def _words(array: HostArray) -> HostArray:
    """A contiguous array's bits, with a row for each element."""
    width = min(array.itemsize, 8)
    return array.reshape(-1).view(f"u{width}").reshape(-1, array.itemsize // width)


def changed(a: HostArray, b: HostArray) -> NDArray[np.intp]:
    """The positions at which two snapshots differ. If their shapes do, that is position 0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return np.zeros(1, np.intp)
    return np.flatnonzero(_words(a) != _words(b)) // max(a.itemsize // 8, 1)


def filled_with(array: HostArray, byte: int) -> NDArray[np.bool_]:
    """For each element in row-major order, whether all of its bytes are `byte`."""
    words = _words(array)
    same = words == int.from_bytes(bytes([byte]) * words.itemsize)
    return np.asarray(same[:, 0] & same[:, -1])


def element_name(slot: str, shape: Sequence[int], position: int) -> str:
    """Such as "out[1, 2]"."""
    if not shape or 0 in shape:
        return slot
    return f"{slot}[{', '.join(map(str, np.unravel_index(position, shape)))}]"
