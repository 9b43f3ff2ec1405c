"""Weak mappings that run no Python when an entry goes.

Those of `weakref` do, and Python discards what is raised there, so a Ctrl-C could get lost.
"""

from collections.abc import Iterator, MutableMapping
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import ref

K = TypeVar("K")
V = TypeVar("V")


class WeakKeys(MutableMapping[K, V]):
    """A mapping whose entries last as long as their keys."""

    def __init__(self) -> None:
        self._entries: dict[ref[K], V] = {}

    def __getitem__(self, key: K) -> V:
        return self._entries[ref(key)]

    def get(self, key: K, default: Any = None) -> Any:
        """The inherited one would raise and catch an error for each key that is absent."""
        return self._entries.get(ref(key), default)

    def __setitem__(self, key: K, value: V) -> None:
        self._entries[ref(key, self._entries.pop)] = value

    def __delitem__(self, key: K) -> None:
        del self._entries[ref(key)]

    def __iter__(self) -> Iterator[K]:
        return (key for each in self._entries.copy() if (key := each()) is not None)

    def __len__(self) -> int:
        return len(self._entries)


class WeakValues(Generic[K, V]):
    """A table whose entries last as long as their values."""

    def __init__(self) -> None:
        self._entries: dict[K, ref[V]] = {}

    def __setitem__(self, key: K, value: V) -> None:
        self._entries[key] = ref(value, partial(self._entries.pop, key))

    def __getitem__(self, key: K) -> V:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return None if entry is None else entry()
