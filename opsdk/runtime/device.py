"""A device as users see it: a backend's device, with an allocator and streams."""

import itertools
import threading
from typing import Any
from weakref import WeakKeyDictionary

from opsdk.dtypes import DTypeSet
from opsdk.errors import ResourceExhaustedError, UnimplementedError
from opsdk.runtime import forking, watch
from opsdk.runtime.allocator import Allocator, Storage
from opsdk.runtime.backend import BackendDevice, Program
from opsdk.runtime.stream import Stream
from opsdk.runtime.watch import watchers

# Queued work pins its buffers. The device catches up once it may pin this much, or this many
# streams have work.
_MOST_QUEUED_BYTES = 128 << 20
_MOST_BUSY_STREAMS = 64


class _Entered(threading.local):
    def __init__(self, default: Stream) -> None:
        self.streams = [default]


class Device:
    """One device. `opsdk.device("npu:1")` finds it."""

    def __init__(self, kind: str, index: int, backend: BackendDevice) -> None:
        self.kind = kind
        self.index = index
        self.is_host = backend.is_host
        self.description = backend.description
        self.dtypes = DTypeSet(backend.dtypes)
        self.formats = tuple(backend.formats)
        self._backend = backend
        self._allocator = Allocator(backend)
        self._lock: Any = threading.RLock()  # All use of its streams is under it.
        self._busy: dict[Stream, None] = {}  # In the order in which they got work.
        self._settled_bytes = 0
        self._loaded: WeakKeyDictionary[Program, Any] = WeakKeyDictionary()
        self._stream_numbers = itertools.count(1)
        self._entered = _Entered(Stream(self, "default stream"))
        # New memory has no queued users, so filling it need not wait behind other work.
        self._uploads = Stream(self, "uploads")
        forking.devices.add(self)

    def __str__(self) -> str:
        return self.kind if self.is_host else f"{self.kind}:{self.index}"

    def __repr__(self) -> str:
        return f"opsdk.device({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        from opsdk.runtime.lookup import device

        return device, (str(self),)

    def stream(self) -> Stream:
        """Make a new stream."""
        with self._lock:
            return Stream(self, f"stream {next(self._stream_numbers)}")

    def current_stream(self) -> Stream:
        """The stream that this thread's ops use: the innermost `with stream:`, or the default."""
        return self._entered.streams[-1]

    def synchronize(self) -> None:
        """Wait for the work of every stream, and raise the first error."""
        with self._lock:
            self._settle()
            if watchers:
                watch.synchronized(self)
            for stream in self._busy:
                stream._report()

    def memory_stats(self) -> dict[str, int]:
        """`bytes_in_use`, `peak_bytes_in_use`, `bytes_reserved` and, if known, `bytes_limit`."""
        limit = self._backend.memory
        return self._allocator.stats() | ({} if limit is None else {"bytes_limit": limit})

    def empty_cache(self) -> None:
        """Give the memory that no tensor uses back to the backend."""
        with self._lock:
            self._settle()
        self._allocator.empty_cache()

    def _load(self, program: Program) -> Any:
        loaded = self._loaded.get(program)
        if loaded is None:
            if program.format not in self.formats:
                raise UnimplementedError(f"{self} cannot run programs in {program.format!r}")
            with self._lock:
                loaded = self._loaded[program] = self._backend.load(program)
        return loaded

    def _allocate(self, nbytes: int, *, may_wait: bool = True) -> Storage:
        """Allocate, first waiting for queued work if that may free memory.

        A running kernel must not wait: it is the queued work.
        """
        allocator = self._allocator
        if may_wait and allocator.in_use + nbytes - self._settled_bytes > _MOST_QUEUED_BYTES:
            with self._lock:
                self._settle()
        try:
            storage = allocator.allocate(nbytes)
        except MemoryError:
            if not (may_wait and self._busy):
                raise self._exhausted(nbytes) from None
        else:
            if watchers:
                watch.allocated(self, storage, nbytes)
            return storage
        with self._lock:
            self._settle()
        return self._allocate(nbytes, may_wait=False)

    def _exhausted(self, nbytes: int) -> ResourceExhaustedError:
        stats = self.memory_stats()
        of = f" of {stats['bytes_limit']}" if "bytes_limit" in stats else ""
        return ResourceExhaustedError(
            f"{self} is out of memory: asked for {nbytes} bytes, "
            f"with {stats['bytes_in_use']}{of} bytes in use"
        )

    def _mark_busy(self, stream: Stream) -> None:
        if len(self._busy) >= _MOST_BUSY_STREAMS:
            self._settle()
        self._busy[stream] = None

    def _settle(self) -> None:
        for stream in list(self._busy):
            stream._drain()
        self._settled_bytes = self._allocator.in_use
