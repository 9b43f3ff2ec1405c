"""Queued work: keeping its buffers alive, bounding how much piles up, and surviving a fork."""

from __future__ import annotations

import os
import threading
from contextlib import AbstractContextManager, ExitStack
from typing import NoReturn

from opsdk.errors import UnavailableError
from opsdk.runtime.allocator import Allocator
from opsdk.runtime.backend import BackendDevice, BackendEvent
from opsdk.runtime.weak import WeakKeys

# A queue holds the buffers of at most two batches of commands: to start a third, it waits for the
# first. So work that nobody waits for cannot pile up.
_BATCH = 64
_MOST_BUSY_QUEUES = 64


class Scheduler:
    """The state that a device's streams share. All use of them is under `lock`."""

    def __init__(self, name: str, backend: BackendDevice) -> None:
        self.name = name
        self.backend = backend
        self.allocator = Allocator(backend)
        self.lock: AbstractContextManager[object] = threading.RLock()
        self.busy: dict[Queue, None] = {}  # In the order in which they got work.
        self.settled_bytes = 0
        """How much memory was in use when there was last no work queued."""
        _schedulers[self] = None

    def settle(self) -> None:
        """Wait for all queued work, and keep its errors for a wait that the user asks for."""
        for queue in [*self.busy]:
            queue.drain()
        self.settled_bytes = self.allocator.in_use


class Queue:
    """A backend's stream, with what its commands need and its first error. Hold the lock."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.backend = scheduler.backend.stream()
        self._scheduler = scheduler
        self._batch: list[object] = []
        self._previous: tuple[BackendEvent, list[object]] | None = None
        self._error: Exception | None = None

    def hold(self, needed: object) -> None:
        """Keep what a command needs alive until it has run."""
        self._batch.append(needed)
        busy = self._scheduler.busy
        if self not in busy:
            if len(busy) >= _MOST_BUSY_QUEUES:
                self._scheduler.settle()
            busy[self] = None
        if len(self._batch) >= _BATCH:
            if self._previous:
                self.reach(self._previous[0])
            self._previous, self._batch = (self.backend.record(), self._batch), []

    def reach(self, marker: BackendEvent) -> None:
        """Wait, but keep any error for `report`."""
        try:
            marker.synchronize()
        except Exception as error:
            self._error = self._error or error

    def drain(self) -> None:
        self.reach(self.backend.record())
        self._previous, self._batch = None, []
        if self._error is None:
            self._scheduler.busy.pop(self, None)

    def report(self) -> None:
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None


class _LeftBehind:
    """Takes the place of the lock of a device that a forked child must not use."""

    def __init__(self, name: str) -> None:
        self._message = f'{name} does not survive fork; start processes with "spawn"'

    def __enter__(self) -> NoReturn:
        raise UnavailableError(self._message)

    def __exit__(self, *_: object) -> None:
        pass


_schedulers: WeakKeys[Scheduler, None] = WeakKeys()
_forking = threading.Lock()
_held = ExitStack()


def _before_fork() -> None:
    """Let other threads finish their commands, or the child would find the locks held for ever."""
    _forking.acquire()
    for scheduler in list(_schedulers):
        _held.enter_context(scheduler.lock)
        _held.enter_context(scheduler.allocator.lock)


def _after_fork() -> None:
    _held.close()
    _forking.release()


def _in_child() -> None:
    _after_fork()
    for scheduler in list(_schedulers):
        if scheduler.backend.survives_fork is False:
            scheduler.lock = _LeftBehind(scheduler.name)
            del _schedulers[scheduler]


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
