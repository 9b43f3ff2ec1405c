"""`opsdk.profile`: where the time goes, by op and by stream."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsdk import tables
from opsdk.call.op import Invocation, invoke
from opsdk.dtypes import HostArray
from opsdk.runtime.arrays import Array
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.call_site import call_site
from opsdk.runtime.device import Direction, Stream, transfer
from opsdk.runtime.flat import Flat


@dataclass
class Activity:
    """One call or copy. Times are in seconds since the profile began."""

    name: str
    category: str
    device: str
    lane: str
    site: str
    start: float
    duration: float = 0.0
    nbytes: int = 0
    fell_back_from: str | None = None
    thread: int = 0

    @property
    def end(self) -> float:
        return self.start + self.duration


@dataclass
class Total:
    """All the calls of one op on one device."""

    name: str
    device: str
    calls: int = 0
    seconds: float = 0.0
    nbytes: int = 0
    fallbacks: int = 0


class Profile:
    """What `opsdk.profile()` saw. Print it for a table."""

    def __init__(self) -> None:
        self.activities: list[Activity] = []

    def totals(self) -> list[Total]:
        """By op and device, the slowest first."""
        totals: dict[tuple[str, str], Total] = {}
        for activity in self.activities:
            key = activity.name, activity.device
            total = totals.setdefault(key, Total(*key))
            total.calls += 1
            total.seconds += activity.duration
            total.nbytes += activity.nbytes
            total.fallbacks += activity.fell_back_from is not None
        return sorted(totals.values(), key=lambda total: -total.seconds)

    def table(self) -> str:
        rows = (
            (
                total.name,
                total.device,
                total.calls,
                tables.readable_time(total.seconds),
                tables.readable_time(total.seconds / total.calls),
                tables.readable_size(total.nbytes),
                total.fallbacks,
            )
            for total in self.totals()
        )
        return tables.render(["Op", "Device", "Calls", "Time", "Mean", "Bytes", "Fallbacks"], rows)

    __repr__ = table

    def chrome_trace(self) -> dict[str, Any]:
        """The Trace Event Format, with a process for each device and a thread for each stream."""
        processes: dict[str, int] = {}
        lanes: dict[tuple[str, str], int] = {}
        events: list[dict[str, object]] = []
        for each, lane in _laid_out(self.activities):
            details = {"bytes": each.nbytes, "site": each.site}
            if each.fell_back_from:
                details["fell_back_from"] = each.fell_back_from
            events.append(
                {
                    "name": each.name,
                    "cat": each.category,
                    "ph": "X",
                    "ts": each.start * 1e6,
                    "dur": each.duration * 1e6,
                    "pid": processes.setdefault(each.device, len(processes) + 1),
                    # A thread whose id is its process's would be shown as the main one.
                    "tid": lanes.setdefault((each.device, lane), len(lanes) + 1001),
                    "args": details,
                }
            )
        names = [
            {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": device}}
            for device, pid in processes.items()
        ]
        names += [
            {
                "name": "thread_name",
                "ph": "M",
                "pid": processes[device],
                "tid": tid,
                "args": {"name": lane},
            }
            for (device, lane), tid in lanes.items()
        ]
        return {"traceEvents": names + events, "displayTimeUnit": "ms"}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file that Perfetto and chrome://tracing open."""
        Path(path).write_text(json.dumps(self.chrome_trace()), encoding="utf-8")


def _laid_out(activities: Iterable[Activity]) -> Iterator[tuple[Activity, str]]:
    """Each activity, with a lane on which it overlaps nothing but the calls that made it.

    A viewer takes a lane for a stack of calls, so threads that share a stream spill into more.
    """
    lanes: dict[tuple[str, str], list[list[Activity]]] = {}
    for each in sorted(activities, key=lambda each: (each.start, -each.end)):
        stacks = lanes.setdefault((each.device, each.lane), [])
        stacks[:] = [[it for it in stack if it.end > each.start] for stack in stacks]
        within = [it for it in stacks if it and _is_within(each, it[-1])]
        if not within and all(stacks):
            stacks.append([])
        row = stacks.index(within[0] if within else [])
        stacks[row].append(each)
        yield each, f"{each.lane} #{row + 1}" if row else each.lane


def _is_within(inner: Activity, outer: Activity) -> bool:
    return inner.thread == outer.thread and inner.end <= outer.end


def _finish(stream: Stream) -> None:
    """Wait for a stream. Its errors are kept for the wait at which the program would see them."""
    with stream.device.scheduler.lock:
        stream.queue.reach(stream.queue.backend.record())


class _Recorder:
    """A backend has no timers, so each piece of work is timed by waiting for it."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._origin = time.perf_counter()

    @contextmanager
    def _timed(self, stream: Stream, name: str, category: str) -> Iterator[Activity]:
        lane, thread = str(stream), threading.current_thread()
        if stream.device.is_host and thread is not threading.main_thread():
            lane += f" ({thread.name})"  # On the host, threads run side by side.
        site = str(call_site())
        _finish(stream)
        start = time.perf_counter() - self._origin
        activity = Activity(name, category, str(stream.device), lane, site, start)
        activity.thread = threading.get_ident()
        try:
            yield activity
            _finish(stream)
        finally:
            activity.duration = time.perf_counter() - self._origin - start
            self._profile.activities.append(activity)

    def calling(self, proceed: Callable[..., Flat[Array]], call: Invocation) -> Flat[Array]:
        with self._timed(call.plan.device.current_stream(), call.op.name, "op") as activity:
            if call.home is not call.plan.device:
                activity.fell_back_from = str(call.home)
            outputs = proceed(call)
        activity.nbytes = sum(each.nbytes for each in (*call.inputs, *outputs.tensors))
        return outputs

    def transferring(
        self,
        proceed: Callable[..., None],
        stream: Stream,
        direction: Direction,
        dst: Buffer | HostArray,
        src: Buffer | HostArray,
    ) -> None:
        with self._timed(stream, f"({direction})", "copy") as activity:
            activity.nbytes = src.nbytes
            proceed(stream, direction, dst, src)


@contextmanager
def profile() -> Iterator[Profile]:
    """Time every op and copy within the block, in any thread.

    ```python
    with opsdk.profile() as profile:
        step()
    print(profile)
    profile.export_chrome_trace("trace.json")
    ```
    """
    recorder = _Recorder(result := Profile())
    with invoke.hooked(recorder.calling), transfer.hooked(recorder.transferring):
        yield result
