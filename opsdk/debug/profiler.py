"""`opsdk.profile`: where the time goes, by op and by stream."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsdk import tables
from opsdk.call.interception import Invocation, Proceed, intercept
from opsdk.runtime.call import flatten
from opsdk.runtime.call_site import call_site
from opsdk.runtime.stream import Stream
from opsdk.runtime.watch import Watcher, is_quiet, watching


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
        events: list[dict[str, Any]] = []
        for each in sorted(self.activities, key=lambda each: each.start):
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
                    "tid": lanes.setdefault((each.device, each.lane), len(lanes) + 1001),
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


def _finish(stream: Stream) -> None:
    """Wait for a stream. Its errors are kept for the wait at which the program would see them."""
    with stream.device._lock:
        stream._reach(stream._queue.record())


class _Recorder(Watcher):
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
        try:
            yield activity
            _finish(stream)
        finally:
            activity.duration = time.perf_counter() - self._origin - start
            self._profile.activities.append(activity)

    def __call__(self, proceed: Proceed, invocation: Invocation) -> Sequence[Any]:
        if is_quiet.get():
            return proceed(invocation)
        stream = invocation.plan.device.current_stream()
        with self._timed(stream, invocation.op.name, "op") as activity:
            if invocation.fell_back_from:
                activity.fell_back_from = str(invocation.fell_back_from)
            outputs = proceed(invocation)
        activity.nbytes = sum(each.nbytes for each in flatten((*invocation.inputs, *outputs)))
        return outputs

    @contextmanager
    def transferring(self, stream: Stream, name: str, dst: Any, src: Any) -> Iterator[None]:
        with self._timed(stream, f"({name})", "copy") as activity:
            activity.nbytes = src.nbytes
            yield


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
    with watching(recorder), intercept(recorder):
        yield result
