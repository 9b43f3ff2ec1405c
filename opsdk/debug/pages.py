"""Memory between guard pages, and the quarantine where it stays once freed."""

import mmap
from collections import deque
from typing import Literal, TypeAlias

from opsdk._native import ffi, lib
from opsdk.errors import ResourceExhaustedError

Edge: TypeAlias = Literal["start", "end"]

# Guards and the quarantine take addresses, but no memory.
_GUARD = 1 << 20
_MOST_QUARANTINED = 1024


def _reserve(address: int, size: int) -> int:
    """Map pages that cannot be touched, anywhere or in place of others."""
    flags = lib.MAP_PRIVATE | lib.MAP_ANONYMOUS | (lib.MAP_FIXED if address else 0)
    mapped = lib.mmap(ffi.cast("void *", address), size, lib.PROT_NONE, flags, -1, 0)
    if int(ffi.cast("intptr_t", mapped)) == -1:
        raise ResourceExhaustedError(f"the sanitizer cannot map {size} bytes")
    return int(ffi.cast("uintptr_t", mapped))


def _protect(address: int, size: int, access: int) -> None:
    if size and lib.mprotect(ffi.cast("void *", address), size, access):
        raise ResourceExhaustedError(f"the sanitizer cannot protect {size} bytes")


class Pages:
    """`nbytes` at `address`, with one edge flush against memory that faults when touched."""

    def __init__(self, nbytes: int, edge: Edge, label: str) -> None:
        self.nbytes = nbytes
        self.label = label
        self.is_freed = self.is_read_only = False
        self._inner = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        self._size = self._inner + 2 * _GUARD
        self._base = _reserve(0, self._size)
        self.address = self._base + _GUARD + (self._inner - nbytes if edge == "end" else 0)
        _protect(self._base + _GUARD, self._inner, lib.PROT_READ | lib.PROT_WRITE)

    def __contains__(self, address: int) -> bool:
        """Whether the address lies in it or in its guards."""
        return self._base <= address < self._base + self._size

    def make_read_only(self) -> None:
        self.is_read_only = True
        _protect(self._base + _GUARD, self._inner, lib.PROT_READ)

    def make_guards_readable(self) -> None:
        for guard in self._base, self._base + _GUARD + self._inner:
            _protect(guard, _GUARD, lib.PROT_READ)

    def free(self) -> None:
        if not self.is_freed:
            self.is_freed = True
            _reserve(self._base, self._size)
            _quarantine.append(self)
            if len(_quarantine) > _MOST_QUARANTINED:
                oldest = _quarantine.popleft()
                lib.munmap(ffi.cast("void *", oldest._base), oldest._size)


_quarantine: deque[Pages] = deque()


def freed_at(address: int) -> Pages | None:
    return next((pages for pages in tuple(_quarantine) if address in pages), None)
