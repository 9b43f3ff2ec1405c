"""Running jobs in a child process, so that a crash or a hang is only a result."""

import faulthandler
import inspect
import os
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn, TypeAlias

from opsdk.errors import FatalError, OpError
from opsdk.runtime.device import Device

Emit: TypeAlias = Callable[[object], None]

_LONGEST_BUILDS = 1800  # Seconds, in all.
FORK_HINT = "; if the device's backend has threads or a driver, set survives_fork = False"


class Job(NamedTuple):
    run: Callable[[Emit], None]
    """It reports by passing events, which must pickle, to its argument."""
    may_fork: bool


@dataclass(frozen=True)
class Ended:
    """Each job's last event."""

    death: str = ""
    """What became of its process, if it did not return."""
    timed_out: bool = False


def can_fork(device: Device) -> bool:
    return device.is_host or bool(device.backend.survives_fork)


def may_use_jax(function: object) -> bool:
    """Whether it is JAX's, names JAX, or comes from a module that holds something of JAX's."""
    if "jax" not in sys.modules:
        return False
    values = [function, *getattr(function, "__globals__", {}).values()]
    origins = [
        each.__name__ if inspect.ismodule(each) else type(each).__module__ for each in values
    ]
    origins += function.__code__.co_names if inspect.isfunction(function) else ()
    return any(origin.partition(".")[0] in ("jax", "jaxlib") for origin in origins)


def supervise(jobs: Sequence[Job], receive: Callable[[int, Any], None], timeout: float) -> None:
    """Run the jobs, and pass each event on with its job's index.

    One child runs all that it may, and is replaced if it dies or is silent for `timeout` seconds.
    """
    pending = [index for index, job in enumerate(jobs) if job.may_fork]
    while pending:
        _run_in_child(jobs, pending, receive, timeout)
    for index, job in enumerate(jobs):
        if not job.may_fork:
            job.run(partial(receive, index))
            receive(index, Ended())


def _run_in_child(
    jobs: Sequence[Job], pending: list[int], receive: Callable[[int, Any], None], timeout: float
) -> None:
    """Remove from `pending` the jobs that end, which is at least one."""
    reader, writer = Pipe(duplex=False)
    _flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of threads, which the child does not need.
        pid = os.fork()
    if not pid:
        reader.close()
        _serve([jobs[index] for index in pending], writer, timeout)
    writer.close()

    timed_out = False
    try:
        while pending and not (timed_out := not reader.poll(timeout)):
            try:
                event = reader.recv()
            except (EOFError, OSError):
                break
            if isinstance(event, Exception):
                raise event
            if event is not None:
                receive(pending.pop(0) if isinstance(event, Ended) else pending[0], event)
    finally:
        reader.close()
        os.kill(pid, signal.SIGKILL)  # One that is exiting already keeps its status.
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if timed_out:
        receive(pending.pop(0), Ended(f"had not finished after {timeout:g} s", timed_out=True))
    elif pending:
        how = f"with status {code}" if code >= 0 else f"by {signal.Signals(-code).name}"
        receive(pending.pop(0), Ended(f"ended the process {how}"))


def _report_builds(send: Emit, timeout: float) -> None:
    """Break the silence while this process waits for another, since a compiler is no hang."""
    pause, waited = min(timeout / 4, 1.0), 0.0
    while waited < _LONGEST_BUILDS:
        time.sleep(pause)
        with suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            send(None)
            waited += pause


def _serve(jobs: Sequence[Job], writer: Connection, timeout: float) -> NoReturn:
    status, sending = 0, threading.Lock()

    def send(event: object) -> None:
        with sending:
            writer.send(event)

    try:
        threading.Thread(target=_report_builds, args=(send, timeout), daemon=True).start()
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # Its OpenMP would wait for threads that were not forked.
        for job in jobs:
            job.run(send)
            _flush()
            send(Ended())
    except OpError as error:
        send(error)
    except Exception:
        send(FatalError(f"the checker failed:\n{traceback.format_exc()}"))
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else 1
    finally:
        os._exit(status)


def _flush() -> None:
    for stream in sys.stdout, sys.stderr:
        if stream is not None:
            stream.flush()
