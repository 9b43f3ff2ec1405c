"""Filling new memory with a known byte, so that what is never written shows."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from opsdk._native import ffi, lib
from opsdk.runtime.allocator import Storage
from opsdk.runtime.device import Device
from opsdk.runtime.tensor import Tensor
from opsdk.runtime.watch import quietly

_SET_HANDLER = 304  # PyDataMem_SetHandler's place in NumPy's C API, which never changes.
_CAPSULE_NAME = b"mem_handler"  # A capsule does not copy its name.

_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_numpy_api = _capsule_pointer(import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
_set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(_numpy_api[_SET_HANDLER])


@cache
def _handler(byte: int) -> Any:
    address = int(ffi.cast("uintptr_t", lib.opsdk_poisoning_handler(byte)))
    return _new_capsule(address, _CAPSULE_NAME, None)


@contextmanager
def poisoned_numpy(byte: int) -> Iterator[None]:
    """Within the block, this thread's `np.empty` and its kin give memory full of `byte`."""
    usual = _set_handler(_handler(byte))
    try:
        yield
    finally:
        _set_handler(usual)


def poison_storage(device: Device, storage: Storage, nbytes: int, byte: int) -> None:
    """Fill the start of an allocation that no work uses yet."""
    if device.is_host:
        ctypes.memset(device._backend.address(storage.handle), byte, nbytes)
        return
    filling = np.full(nbytes, byte, np.uint8)
    with quietly(), device._lock:
        device._uploads._upload(Tensor(device, filling.dtype, filling.shape, storage), filling)
        device._uploads.synchronize()
