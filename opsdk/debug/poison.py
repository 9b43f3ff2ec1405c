"""Filling new memory with a known byte, so that a missing write shows, and a stray one too."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from opsdk import _call
from opsdk._call import Storage
from opsdk.errors import SanitizerError
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.device import Device, allocate, fill
from opsdk.runtime.hooks import quietly
from opsdk.runtime.shapes import Spec
from opsdk.runtime.tensor import Tensor

_MARGIN = 4096  # A multiple of any alignment that a device may ask for.
_BYTE = np.dtype(np.uint8)


@contextmanager
def poisoned_numpy(byte: int) -> Iterator[None]:
    """Within the block, this thread's `np.empty` and its kin give memory full of `byte`."""
    usual = _call.set_numpy_allocator(byte)
    try:
        yield
    finally:
        _call.set_numpy_allocator(usual)


def poison_storage(device: Device, storage: Storage, nbytes: int, byte: int) -> None:
    """Fill the start of an allocation that no work uses yet."""
    if device.is_host:
        ctypes.memset(device.backend.address(storage.handle), byte, nbytes)
        return
    filling = np.full(nbytes, byte, np.uint8)
    with quietly():
        fill(device, Buffer(device, filling.dtype, filling.shape, storage), filling)


class Fence:
    """A poisoned tensor between poisoned margins, for a device that can have no guard pages."""

    def __init__(self, device: Device, spec: Spec, poison: int, side: str, slot: str) -> None:
        nbytes = math.prod(spec.shape) * spec.dtype.itemsize
        storage = allocate.run(device, nbytes + 2 * _MARGIN)
        poison_storage(device, storage, nbytes + 2 * _MARGIN, poison)
        self.tensor = Tensor(device, spec.dtype, spec.shape, storage, _MARGIN)
        self._poison, self._side, self._slot = poison, side, slot

    def check(self) -> None:
        tensor = self.tensor
        for start, where in (-_MARGIN, "before its start"), (tensor.nbytes, "past its end"):
            margin = Tensor(tensor.device, _BYTE, (_MARGIN,), tensor.storage, _MARGIN + start)
            changed = np.flatnonzero(margin.numpy() != self._poison)
            if changed.size:
                element = (start + int(changed[-1 if start < 0 else 0])) // tensor.dtype.itemsize
                raise SanitizerError(
                    f"the kernel wrote element {element} of the {self._side} "
                    f"'{self._slot}', {where} (it spans {tensor.size})",
                    "out_of_bounds",
                    self._slot,
                    element,
                )
