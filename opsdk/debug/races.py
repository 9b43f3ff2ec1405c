"""Finding a missing wait between streams, by vector clocks, when the work is queued."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from opsdk._call import Storage
from opsdk.errors import SanitizerError, about
from opsdk.runtime import device as points
from opsdk.runtime.backend import Call
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.call_site import CallSite, call_site
from opsdk.runtime.device import Device, Direction, Event, Stream
from opsdk.runtime.flat import flatten

Clock: TypeAlias = dict[int, int]
"""For each stream's number, how many of its commands are known to come first."""


def _merge(clock: Clock, other: Clock) -> None:
    for number, tick in other.items():
        clock[number] = max(clock.get(number, 0), tick)


@dataclass
class _Timeline:
    number: int
    clock: Clock = field(default_factory=dict)


class _Access(NamedTuple):
    number: int
    tick: int
    start: int
    stop: int
    writes: bool
    name: str
    stream: str
    site: CallSite

    def __str__(self) -> str:
        verb = "writes" if self.writes else "reads"
        return f"{self.name} {verb} it on {self.stream}, queued at {self.site}"

    def precedes(self, clock: Clock) -> bool:
        return self.tick <= clock.get(self.number, 0)

    def conflicts(self, other: "_Access") -> bool:
        overlap = max(self.start, other.start) < min(self.stop, other.stop)
        return overlap and (self.writes or other.writes)

    def supersedes(self, earlier: "_Access") -> bool:
        """Whether all that could race with `earlier` would race with this too."""
        covers = self.start <= earlier.start and earlier.stop <= self.stop
        return covers and (self.writes or (self.number == earlier.number and not earlier.writes))


class RaceDetector:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._numbers = itertools.count()
        self._host: Clock = {}
        self._timelines: WeakKeyDictionary[Stream, _Timeline] = WeakKeyDictionary()
        self._events: WeakKeyDictionary[Event, Clock] = WeakKeyDictionary()
        # Kept by device as well, because a stream may be dropped before the device is waited for.
        self._queued: WeakKeyDictionary[Device, Clock] = WeakKeyDictionary()
        self._accesses: WeakKeyDictionary[Storage, list[_Access]] = WeakKeyDictionary()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            points.launch.hooked(self._launching),
            points.transfer.hooked(self._transferring),
            points.record.hooked(self._recording),
            points.wait.hooked(self._waiting),
            points.synchronized.hooked(self._synchronized),
        ):
            yield

    def access(
        self, stream: Stream, name: str, reads: Iterable[object], writes: Iterable[object]
    ) -> None:
        """Note a command, or raise if nothing orders it after one that it conflicts with."""
        if stream.device.is_host:
            return
        site = call_site()
        with self._lock:
            timeline = self._timeline(stream)
            number, clock = timeline.number, timeline.clock
            tick = clock[number] = clock.get(number, 0) + 1
            self._queued.setdefault(stream.device, {})[number] = tick
            uses = []
            for tensors, is_write in (reads, False), (writes, True):
                for tensor in tensors:
                    if isinstance(tensor, Buffer):
                        extent = tensor.offset, tensor.offset + tensor.nbytes
                        access = _Access(number, tick, *extent, is_write, name, str(stream), site)
                        self._check(tensor, access, clock)
                        uses.append((tensor.storage, access))
            for storage, access in uses:
                kept = [
                    earlier
                    for earlier in self._accesses.get(storage, ())
                    if not (earlier.precedes(self._host) or access.supersedes(earlier))
                ]
                self._accesses[storage] = [*kept, access]

    def _check(self, tensor: Buffer, access: _Access, clock: Clock) -> None:
        for earlier in reversed(self._accesses.get(tensor.storage, ())):
            if access.conflicts(earlier) and not earlier.precedes(clock):
                error = SanitizerError(
                    f"two streams race for a {tensor.dtype} {tensor.shape} tensor.\n"
                    f"  first:  {earlier}\n"
                    f"  second: {access}\n"
                    f"Add `second.wait(first.record())` before {access.site}, "
                    f"where first is {earlier.stream} and second is {access.stream}.",
                    "race",
                )
                raise about(access.name, error)

    def _timeline(self, stream: Stream) -> _Timeline:
        """A stream's timeline. What it is given now follows all that the host has waited for."""
        if stream not in self._timelines:
            self._timelines[stream] = _Timeline(next(self._numbers))
        timeline = self._timelines[stream]
        _merge(timeline.clock, self._host)
        return timeline

    def _launching(
        self, proceed: Callable[..., None], stream: Stream, loaded: object, call: Call
    ) -> None:
        self.access(stream, call.name, flatten(call.inputs), flatten(call.outputs))
        proceed(stream, loaded, call)

    def _transferring(
        self,
        proceed: Callable[..., None],
        stream: Stream,
        direction: Direction,
        dst: object,
        src: object,
    ) -> None:
        self.access(stream, direction, [src], [dst])
        proceed(stream, direction, dst, src)

    def _recording(self, proceed: Callable[..., Event], stream: Stream) -> Event:
        event = proceed(stream)
        with self._lock:
            self._events[event] = dict(self._timeline(stream).clock)
        return event

    def _waiting(self, proceed: Callable[..., None], stream: Stream, event: Event) -> None:
        proceed(stream, event)
        with self._lock:
            _merge(self._timeline(stream).clock, self._events.get(event, {}))

    def _synchronized(self, proceed: Callable[..., None], what: Device | Stream | Event) -> None:
        proceed(what)
        with self._lock:
            if isinstance(what, Stream):
                _merge(self._host, self._timeline(what).clock)
            elif isinstance(what, Event):
                _merge(self._host, self._events.get(what, {}))
            else:
                _merge(self._host, self._queued.pop(what, {}))
