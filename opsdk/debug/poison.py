"""Filling new memory with a known byte, so that what is never written shows."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from opsdk import _call
from opsdk._call import Storage
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.device import Device, fill
from opsdk.runtime.hooks import quietly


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
