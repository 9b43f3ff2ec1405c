"""Finding a missing wait between streams, by vector clocks, when the work is queued.

A clock names only the streams whose commands can still race, so a program may make any number.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias
from weakref import ref

from opsdk._call import Storage
from opsdk.errors import SanitizerError, about
from opsdk.runtime import device as points
from opsdk.runtime.backend import Call
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.call_site import CallSite, call_site
from opsdk.runtime.device import Device, Direction, Event, Stream
from opsdk.runtime.flat import flatten
from opsdk.runtime.weak import WeakKeys


@dataclass
class _Progress:
    tick: int = 0
    """The host has waited for the commands up to this one."""


@dataclass(eq=False)
class _Lane:
    """The commands of one stream. It lasts only while some access of theirs is remembered."""

    device: _Progress
    own: _Progress = field(default_factory=_Progress)

    def has_ended(self, tick: int) -> bool:
        return tick <= max(self.own.tick, self.device.tick)


Clock: TypeAlias = dict[ref[_Lane], int]
"""For each lane, the tick of the last command that is known to come first."""


def _pending(clock: Clock) -> Clock:
    """Return a copy, without what can no longer race."""
    return {key: tick for key, tick in clock.items() if (it := key()) and not it.has_ended(tick)}


def _finish(clock: Clock) -> None:
    """Note that the host has waited for all that a clock names."""
    for key, tick in clock.items():
        if lane := key():
            lane.own.tick = max(lane.own.tick, tick)
    clock.clear()


class _Timeline:
    """What comes before a stream's next command."""

    def __init__(self) -> None:
        self.clock: Clock = {}
        self._lane: ref[_Lane] | None = None

    def lane(self, device: _Progress) -> _Lane:
        """Return the stream's own lane, which is new if all of the last has been forgotten."""
        if self._lane is not None:
            if lane := self._lane():
                return lane
            self.clock.pop(self._lane, None)
        self._lane = ref(lane := _Lane(device))
        return lane


class _Access(NamedTuple):
    lane: _Lane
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
        return self.tick <= clock.get(ref(self.lane), 0) or self.lane.has_ended(self.tick)

    def overlaps(self, other: "_Access") -> bool:
        return max(self.start, other.start) < min(self.stop, other.stop)

    def makes_redundant(self, earlier: "_Access", clock: Clock) -> bool:
        """Whether all that could race with `earlier` would race with this too."""
        covers = self.start <= earlier.start and earlier.stop <= self.stop
        replaces = covers and (self.writes or not earlier.writes) and earlier.precedes(clock)
        return replaces or earlier.lane.has_ended(earlier.tick)


@dataclass
class _History:
    """The accesses to one allocation that may still race."""

    writes: list[_Access] = field(default_factory=list)
    reads: list[_Access] = field(default_factory=list)
    most_reads: int = 0

    def rival(self, access: _Access, clock: Clock) -> _Access | None:
        """Return the latest access that races with this one."""
        earlier = self.writes + self.reads if access.writes else self.writes
        racing = (it for it in earlier if access.overlaps(it) and not it.precedes(clock))
        return max(racing, key=lambda it: it.tick, default=None)

    def add(self, access: _Access, clock: Clock) -> None:
        self.writes = [it for it in self.writes if not access.makes_redundant(it, clock)]
        # Any number of streams may read at once, so a read weeds the others only now and then.
        if access.writes or len(self.reads) >= self.most_reads:
            self.reads = [it for it in self.reads if not access.makes_redundant(it, clock)]
            self.most_reads = 2 * len(self.reads)
        (self.writes if access.writes else self.reads).append(access)


class RaceDetector:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._ticks = itertools.count(1)
        self._devices: WeakKeys[Device, _Progress] = WeakKeys()
        self._timelines: WeakKeys[Stream, _Timeline] = WeakKeys()
        self._events: WeakKeys[Event, Clock] = WeakKeys()
        self._histories: WeakKeys[Storage, _History] = WeakKeys()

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
            lane = timeline.lane(self._devices.setdefault(stream.device, _Progress()))
            clock = timeline.clock
            tick = clock[ref(lane)] = next(self._ticks)
            uses = []
            for tensors, is_write in (reads, False), (writes, True):
                for tensor in tensors:
                    if isinstance(tensor, Buffer):
                        extent = tensor.offset, tensor.offset + tensor.nbytes
                        access = _Access(lane, tick, *extent, is_write, name, str(stream), site)
                        history = self._histories.setdefault(tensor.storage, _History())
                        if earlier := history.rival(access, clock):
                            raise _race(tensor, earlier, access)
                        uses.append((history, access))
            for history, access in uses:
                history.add(access, clock)

    def _timeline(self, stream: Stream) -> _Timeline:
        return self._timelines.setdefault(stream, _Timeline())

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
            timeline = self._timeline(stream)
            timeline.clock = _pending(timeline.clock)
            self._events[event] = timeline.clock.copy()
        return event

    def _waiting(self, proceed: Callable[..., None], stream: Stream, event: Event) -> None:
        proceed(stream, event)
        with self._lock:
            clock = self._timeline(stream).clock
            for key, tick in self._events.get(event, {}).items():
                clock[key] = max(clock.get(key, 0), tick)

    def _synchronized(self, proceed: Callable[..., None], what: Device | Stream | Event) -> None:
        proceed(what)
        with self._lock:
            if isinstance(what, Stream):
                _finish(self._timeline(what).clock)
            elif isinstance(what, Event):
                _finish(self._events.get(what, {}))
            else:
                self._devices.setdefault(what, _Progress()).tick = next(self._ticks)


class StreamRaceError(SanitizerError):
    """A race that a wait would mend, and not a change to a kernel's loops."""


def _race(tensor: Buffer, first: _Access, second: _Access) -> SanitizerError:
    error = StreamRaceError(
        f"two streams race for a {tensor.dtype} {tensor.shape} tensor.\n"
        f"  first:  {first}\n"
        f"  second: {second}\n"
        f"Add `second.wait(first.record())` before {second.site}, "
        f"where first is {first.stream} and second is {second.stream}.",
        "race",
    )
    return about(second.name, error)
