"""Where the sanitizer, the profiler and injected faults see what devices are asked to do.

Streams and devices call the functions here only if `watchers` is not empty.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opsdk.runtime.allocator import Storage
    from opsdk.runtime.call import Call
    from opsdk.runtime.device import Device
    from opsdk.runtime.stream import Event, Stream


class Watcher:
    """Each method does nothing until it is overridden."""

    def allocated(self, device: Device, storage: Storage, nbytes: int) -> None:
        """Unlike the others, this is called within `quietly` too."""

    def launching(self, stream: Stream, loaded: Any, call: Call) -> Any:
        """Return what is to be launched."""
        return loaded

    def transferring(
        self, stream: Stream, name: str, dst: Any, src: Any
    ) -> AbstractContextManager[None]:
        """Surround the queueing of an upload, a download or a copy."""
        return nullcontext()

    def recorded(self, stream: Stream, event: Event) -> None:
        pass

    def waited(self, stream: Stream, event: Event) -> None:
        pass

    def synchronized(self, what: Device | Stream | Event) -> None:
        """The program has learnt that this work has ended. The SDK's own waits do not count."""


watchers: list[Watcher] = []

is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within the block, `watcher` sees the work of every thread."""
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.remove(watcher)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hide a checker's own calls, copies and waits, which are no part of the program."""
    token = is_quiet.set(quiet)
    try:
        yield
    finally:
        is_quiet.reset(token)


def _audience() -> Sequence[Watcher]:
    return () if is_quiet.get() else tuple(watchers)


def allocated(device: Device, storage: Storage, nbytes: int) -> None:
    for watcher in tuple(watchers):
        watcher.allocated(device, storage, nbytes)


def launching(stream: Stream, loaded: Any, call: Call) -> Any:
    for watcher in _audience():
        loaded = watcher.launching(stream, loaded, call)
    return loaded


@contextmanager
def transferring(stream: Stream, name: str, dst: Any, src: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for watcher in _audience():
            stack.enter_context(watcher.transferring(stream, name, dst, src))
        yield


def recorded(stream: Stream, event: Event) -> None:
    for watcher in _audience():
        watcher.recorded(stream, event)


def waited(stream: Stream, event: Event) -> None:
    for watcher in _audience():
        watcher.waited(stream, event)


def synchronized(what: Device | Stream | Event) -> None:
    for watcher in _audience():
        watcher.synchronized(what)
