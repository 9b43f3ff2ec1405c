"""Devices, streams and events as users see them, and the points at which hooks see their work."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

import numpy as np

from opsdk._call import Storage
from opsdk.dtypes import DTypeSet, HostArray
from opsdk.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    ResourceExhaustedError,
    UnimplementedError,
)
from opsdk.runtime import dlpack
from opsdk.runtime.backend import BackendDevice, BackendEvent, Call, Program
from opsdk.runtime.buffer import Buffer, share_bytes
from opsdk.runtime.flat import flatten
from opsdk.runtime.hooks import Point
from opsdk.runtime.scheduler import Queue, Scheduler
from opsdk.runtime.weak import WeakKeys

Direction: TypeAlias = Literal["upload", "download", "copy"]

# Queued work pins its buffers, so the device catches up once it may pin this much.
_MOST_QUEUED_BYTES = 128 << 20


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
        self.backend = backend
        self.scheduler = Scheduler(str(self), backend)
        self.dlpack_device = dlpack.CPU if self.is_host else dlpack.EXTENSION_DEVICE, index
        self.loaded: WeakKeys[Program, object] = WeakKeys()
        self._stream_numbers = itertools.count(1)
        self._entered = _Entered(Stream(self, "default stream"))
        self._uploads = Stream(self, "uploads")

    def __str__(self) -> str:
        return self.kind if self.is_host else f"{self.kind}:{self.index}"

    def __repr__(self) -> str:
        return f"opsdk.device({str(self)!r})"

    def stream(self) -> Stream:
        """Make a new stream."""
        with self.scheduler.lock:
            return Stream(self, f"stream {next(self._stream_numbers)}")

    def current_stream(self) -> Stream:
        """The stream that this thread's ops use: the innermost `with stream:`, or the default."""
        return self._entered.streams[-1]

    def synchronize(self) -> None:
        """Wait for the work of every stream, and raise the first error."""
        with self.scheduler.lock:
            self.scheduler.settle()
            synchronized.run(self)
            for queue in self.scheduler.busy:
                queue.report()

    def memory_stats(self) -> dict[str, int]:
        """`bytes_in_use`, `peak_bytes_in_use`, `bytes_reserved` and, if known, `bytes_limit`."""
        limit = self.backend.memory
        return self.scheduler.allocator.stats() | ({} if limit is None else {"bytes_limit": limit})

    def empty_cache(self) -> None:
        """Give the memory that no tensor uses back to the backend."""
        with self.scheduler.lock:
            self.scheduler.settle()
        self.scheduler.allocator.empty_cache()


class Event:
    """A point in a stream's queue. `Stream.record` makes one."""

    def __init__(self, stream: Stream, marker: BackendEvent) -> None:
        self._stream = stream
        self._marker = marker

    def done(self) -> bool:
        """Whether the work before this point has ended."""
        with self._stream.device.scheduler.lock:
            if done := self._marker.done():
                synchronized.run(self)
            return done

    def synchronize(self) -> None:
        """Wait for the work before this point, and raise its first error."""
        with self._stream.device.scheduler.lock:
            self._stream.queue.reach(self._marker)
            synchronized.run(self)
            self._stream.queue.report()


class Stream:
    """A queue of work on one device. Work on different streams is unordered without a `wait`.

    ```python
    stream = opsdk.device("npu").stream()
    with stream:
        y = op(x)
    other.wait(stream.record())
    ```
    """

    def __init__(self, device: Device, name: str) -> None:
        self.device = device
        self.queue = Queue(device.scheduler)
        self._name = name

    def __str__(self) -> str:
        return f"{self.device} {self._name}"

    def __repr__(self) -> str:
        return f"<Stream on {self.device} at {id(self):#x}>"

    @property
    def native_handle(self) -> int:
        """The driver's own pointer to this stream, to pass to a vendor's library, or else 0."""
        return self.queue.backend.native_handle

    def __enter__(self) -> Self:
        self.device._entered.streams.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.device._entered.streams.pop()

    def record(self) -> Event:
        """Mark the present end of the queue."""
        with self.device.scheduler.lock:
            return record.run(self)

    def wait(self, event: Event) -> None:
        """Hold later work on this stream back until `event`."""
        if not isinstance(event, Event):
            raise InvalidTypeError(f"wait: expected an event from record(), received {event!r}")
        if event._stream.device is not self.device:
            event.synchronize()  # Two devices share no queues, so the host waits.
            return
        with self.device.scheduler.lock:
            wait.run(self, event)

    def synchronize(self) -> None:
        """Wait for all of this stream's work, and raise its first error."""
        with self.device.scheduler.lock:
            self.queue.drain()
            synchronized.run(self)
            self.queue.report()

    def copy(self, dst: Buffer, src: Buffer) -> None:
        """Queue a copy between two tensors of this device with one dtype and size."""
        device = self.device
        check_own(device, "copy", (dst, src))
        if dst.dtype != src.dtype or dst.size != src.size:
            raise InvalidArgumentError(
                f"copy: cannot copy {src.dtype} {src.shape} into {dst.dtype} {dst.shape}"
            )
        if device.is_host:
            np.copyto(dst.storage, src.storage.reshape(dst.shape))
        elif share_bytes(dst, src):
            between = Buffer(device, src.dtype, src.shape, allocate.run(device, src.nbytes))
            self.copy(between, src)
            self.copy(dst, between)
        elif dst.size:
            with device.scheduler.lock:
                transfer.run(self, "copy", dst, src)
                dst.storage.writer = self

    def launch(
        self,
        program: Program,
        inputs: Sequence[Buffer | list[Buffer] | None],
        outputs: Sequence[Buffer | list[Buffer] | None],
        attrs: Sequence[object] = (),
        *,
        name: str = "launch",
    ) -> None:
        """Queue a program, as a vendor's library does. A slot is a tensor or a list of them."""
        tensors: Sequence[Buffer] = flatten((*inputs, *outputs))
        check_own(self.device, name, tensors)
        call = Call(name, self.device, tensors[0].dtype, tuple(inputs), list(outputs), attrs)
        launch.run(self, load(self.device, program), call)


def check_own(device: Device, name: str, tensors: Sequence[object]) -> None:
    for tensor in tensors:
        if not (isinstance(tensor, Buffer) and tensor.device is device):
            raise InvalidArgumentError(f"{name}: expected Tensors on {device}, received {tensor!r}")


def load(device: Device, program: Program) -> object:
    """Return what the backend has made of a program, which it loads once."""
    loaded = device.loaded.get(program)
    if loaded is None:
        if program.format not in device.formats:
            raise UnimplementedError(f"{device} cannot run programs in {program.format!r}")
        with device.scheduler.lock:
            loaded = device.loaded[program] = device.backend.load(program)
    return loaded


def fill(device: Device, fresh: Buffer, values: HostArray) -> None:
    """Upload to new memory, and wait. No queued work uses it, so this waits behind none."""
    with device.scheduler.lock:
        if fresh.size:
            transfer.run(device._uploads, "upload", fresh, values)
        device._uploads.synchronize()


@Point
def allocate(device: Device, nbytes: int, may_wait: bool = True) -> Storage:
    """First wait for queued work if that may free memory. A running kernel must not wait."""
    scheduler = device.scheduler
    allocator = scheduler.allocator
    if may_wait and allocator.in_use + nbytes - scheduler.settled_bytes > _MOST_QUEUED_BYTES:
        with scheduler.lock:
            scheduler.settle()
    while True:
        try:
            return allocator.allocate(nbytes)
        except MemoryError:
            if not (may_wait and scheduler.busy):
                raise _exhausted(device, nbytes) from None
        with scheduler.lock:
            scheduler.settle()
        may_wait = False


def _exhausted(device: Device, nbytes: int) -> ResourceExhaustedError:
    stats = device.memory_stats()
    of = f" of {stats['bytes_limit']}" if "bytes_limit" in stats else ""
    return ResourceExhaustedError(
        f"{device} is out of memory: asked for {nbytes} bytes, "
        f"with {stats['bytes_in_use']}{of} bytes in use"
    )


@Point
def launch(stream: Stream, loaded: object, call: Call) -> None:
    queue = stream.queue
    if stream.device.is_host:  # Nothing is queued, and threads may run kernels side by side.
        queue.backend.launch(loaded, call)
        return
    with stream.device.scheduler.lock:
        call.stream = queue.backend.native_handle
        queue.backend.launch(loaded, call)
        for slot in call.outputs:
            for output in slot if type(slot) is list else (slot,):
                if isinstance(output, Buffer):
                    output.storage.writer = stream
        queue.hold((loaded, call))


# The device's lock is held at each of the points below.


@Point
def transfer(
    stream: Stream, direction: Direction, dst: Buffer | HostArray, src: Buffer | HostArray
) -> None:
    ends = (
        each.span if isinstance(each, Buffer) else each.reshape(-1).view(np.uint8)
        for each in (dst, src)
    )
    getattr(stream.queue.backend, direction)(*ends)
    stream.queue.hold((dst, src))


@Point
def record(stream: Stream) -> Event:
    return Event(stream, stream.queue.backend.record())


@Point
def wait(stream: Stream, event: Event) -> None:
    stream.queue.backend.wait(event._marker)
    stream.queue.hold(event)


@Point
def synchronized(what: Device | Stream | Event) -> None:
    """The program has learnt that this work has ended. The SDK's own waits do not count."""
