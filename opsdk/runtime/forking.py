"""What becomes of the open devices when the process forks."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakSet

from opsdk.errors import UnavailableError

if TYPE_CHECKING:
    from opsdk.runtime.device import Device

devices: WeakSet[Device] = WeakSet()

_forking = threading.Lock()
_held: list[Any] = []


class _LeftBehind:
    """Takes the place of the lock of a device that must not be used."""

    def __init__(self, device: Device) -> None:
        self._message = f'{device} does not survive fork; start processes with "spawn"'

    def __enter__(self) -> NoReturn:
        raise UnavailableError(self._message)

    def __exit__(self, *_: object) -> None:
        pass


def _before() -> None:
    """Let other threads finish their commands, or the child would find the locks held for ever."""
    _forking.acquire()
    for device in list(devices):
        for lock in device._lock, device._allocator.lock:
            lock.acquire()
            _held.append(lock)


def _release() -> None:
    while _held:
        _held.pop().release()
    _forking.release()


def _in_child() -> None:
    _release()
    for device in list(devices):
        if device._backend.survives_fork is False:
            device._lock = _LeftBehind(device)
            devices.remove(device)


os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
