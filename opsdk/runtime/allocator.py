"""A caching allocator: fresh pages cost as much as the kernel that fills them."""

import threading
from collections import deque

from opsdk._call import Storage
from opsdk.runtime.backend import BackendDevice

_SMALLEST = 512
_LARGE = 1 << 20
# Between these two, the cache may hold as much as was ever in use at once.
_LEAST_CACHE = 16 << 20
_MOST_CACHE = 1 << 30


def _size_class(nbytes: int) -> int:
    """Round up to one of eight sizes per doubling, which wastes at most an eighth."""
    step = max(_SMALLEST, 1 << nbytes.bit_length() >> 4)
    return -(-nbytes // step) * step


class Allocator:
    def __init__(self, device: BackendDevice) -> None:
        self.lock = threading.Lock()
        self.in_use = 0
        self._device = device
        self._released: deque[tuple[object, int]] = deque()
        # A storage can end on any thread, even inside `allocate`, so it never waits for the lock.
        self._release = self._released.append
        self._cache: dict[int, list[object]] = {}  # By size, least recently released first.
        self._cached = 0
        self._peak = 0

    def allocate(self, nbytes: int) -> Storage:
        size = _SMALLEST if nbytes <= _SMALLEST else _size_class(nbytes)
        with self.lock:
            if self._released:
                self._collect()
            handles = self._cache.get(size)
            if handles:
                handle = handles.pop()
                self._cached -= size
            else:
                try:
                    handle = self._device.alloc(size)
                except MemoryError:
                    self._trim(0)
                    size = max(nbytes, 1)
                    handle = self._device.alloc(size)
            self.in_use += size
            if self.in_use > self._peak:
                self._peak = self.in_use
        collect = self._collect if size >= _LARGE else None
        return Storage(handle, size, self._release, self.lock, collect)

    def empty_cache(self) -> None:
        with self.lock:
            self._collect()
            self._trim(0)

    def stats(self) -> dict[str, int]:
        with self.lock:
            self._collect()
            return {
                "bytes_in_use": self.in_use,
                "peak_bytes_in_use": self._peak,
                "bytes_reserved": self.in_use + self._cached,
            }

    def _collect(self) -> None:
        while self._released:
            handle, size = self._released[0]
            handles = self._cache.setdefault(size, [])
            # The rest makes no call, so no interrupt can come while the block is in neither place.
            del self._released[0], self._cache[size]
            handles += [handle]
            self._cache[size] = handles
            self.in_use -= size
            self._cached += size
        if self._cached > _LEAST_CACHE:
            self._trim(min(max(self._peak, _LEAST_CACHE), _MOST_CACHE))

    def _trim(self, limit: int) -> None:
        while self._cached > limit:
            size, handles = next(iter(self._cache.items()))
            if handles:
                self._cached -= size
                self._device.free(handles.pop())
            if not handles:
                del self._cache[size]
