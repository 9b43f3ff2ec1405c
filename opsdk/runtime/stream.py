"""Streams and events: ordered queues of work on a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime import watch
from opsdk.runtime.backend import BackendEvent, Program
from opsdk.runtime.call import Call, Spec, flatten
from opsdk.runtime.watch import watchers

if TYPE_CHECKING:
    from opsdk.runtime.device import Device
    from opsdk.runtime.tensor import Tensor

# A stream holds the buffers of at most two batches of commands: to start a third, it waits for the
# first. So work that nobody waits for cannot pile up.
_BATCH = 64


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


class Event:
    """A point in a stream's queue. `Stream.record` makes one."""

    def __init__(self, stream: Stream, marker: BackendEvent) -> None:
        self._stream = stream
        self._marker = marker

    def done(self) -> bool:
        """Whether the work before this point has ended."""
        with self._stream.device._lock:
            done = self._marker.done()
            if done and watchers:
                watch.synchronized(self)
            return done

    def synchronize(self) -> None:
        """Wait for the work before this point, and raise its first error."""
        with self._stream.device._lock:
            self._stream._reach(self._marker)
            if watchers:
                watch.synchronized(self)
            self._stream._report()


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
        self._name = name
        self._queue = device._backend.stream()
        self._batch: list[object] = []
        self._previous: tuple[BackendEvent, list[object]] | None = None
        self._error: Exception | None = None

    def __str__(self) -> str:
        return f"{self.device} {self._name}"

    def __repr__(self) -> str:
        return f"<Stream on {self.device} at {id(self):#x}>"

    def __enter__(self) -> Self:
        self.device._entered.streams.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.device._entered.streams.pop()

    def record(self) -> Event:
        """Mark the present end of the queue."""
        with self.device._lock:
            event = Event(self, self._queue.record())
            if watchers:
                watch.recorded(self, event)
            return event

    def wait(self, event: Event) -> None:
        """Hold later work on this stream back until `event`."""
        if not isinstance(event, Event):
            raise InvalidTypeError(f"wait: expected an event from record(), received {event!r}")
        if event._stream.device is not self.device:
            event.synchronize()  # Two devices share no queues, so the host waits.
            return
        with self.device._lock:
            self._queue.wait(event._marker)
            self._hold(event)
            if watchers:
                watch.waited(self, event)

    def synchronize(self) -> None:
        """Wait for all of this stream's work, and raise its first error."""
        with self.device._lock:
            self._drain()
            if watchers:
                watch.synchronized(self)
            self._report()

    def copy(self, dst: Tensor, src: Tensor) -> None:
        """Queue a copy between two tensors of this device with one dtype and size."""
        self._check_own("copy", (dst, src))
        if dst.dtype != src.dtype or dst.size != src.size:
            raise InvalidArgumentError(
                f"copy: cannot copy {src.dtype} {src.shape} into {dst.dtype} {dst.shape}"
            )
        if self.device.is_host:
            np.copyto(dst.numpy(), src.numpy().reshape(dst.shape))
            return
        if dst._overlaps(src):
            src = src._clone(self)
        if dst.size:
            with self.device._lock:
                self._transfer("copy", dst, src, self._queue.copy, dst.span, src.span)
                dst._storage.writer = self

    def launch(
        self,
        program: Program,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        attrs: Sequence[Any] = (),
        *,
        name: str = "launch",
    ) -> None:
        """Queue a program, as a vendor's library does. A slot is a tensor or a list of them."""
        tensors = flatten((*inputs, *outputs))
        self._check_own(name, tensors)
        call = Call(name, self.device, tensors[0].dtype, tuple(inputs), list(outputs), attrs)
        self._launch(self.device._load(program), call)

    def _check_own(self, name: str, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if getattr(tensor, "_device", None) is not self.device:
                raise InvalidArgumentError(
                    f"{name}: expected Tensors on {self.device}, received {tensor!r}"
                )

    def _launch(self, loaded: Any, call: Call) -> None:
        if watchers:
            loaded = watch.launching(self, loaded, call)
        if self.device.is_host:  # Nothing is queued, and threads may run kernels side by side.
            self._queue.launch(loaded, call)
            return
        with self.device._lock:
            self._queue.launch(loaded, call)
            for slot in call.outputs:
                for output in slot if type(slot) is list else (slot,):
                    if output is not None and type(output) is not Spec:
                        output._storage.writer = self
            self._hold((loaded, call))

    def _upload(self, dst: Tensor, host: NDArray[Any]) -> None:
        if dst.size:
            with self.device._lock:
                self._transfer("upload", dst, host, self._queue.upload, dst.span, _as_bytes(host))

    def _download(self, host: NDArray[Any], src: Tensor) -> None:
        if src.size:
            with self.device._lock:
                self._transfer(
                    "download", host, src, self._queue.download, _as_bytes(host), src.span
                )

    # The device's lock is held in all that follows.

    def _transfer(
        self, name: str, dst: Any, src: Any, queue: Callable[..., None], *ends: Any
    ) -> None:
        if watchers:
            with watch.transferring(self, name, dst, src):
                queue(*ends)
        else:
            queue(*ends)
        self._hold((dst, src))

    def _hold(self, needed: object) -> None:
        """Keep what a command needs alive until it has run."""
        self._batch.append(needed)
        if self not in self.device._busy:
            self.device._mark_busy(self)
        if len(self._batch) >= _BATCH:
            if self._previous:
                self._reach(self._previous[0])
            self._previous, self._batch = (self._queue.record(), self._batch), []

    def _reach(self, marker: BackendEvent) -> None:
        """Wait, but keep any error for a wait that the user asked for."""
        try:
            marker.synchronize()
        except Exception as error:
            self._error = self._error or error

    def _drain(self) -> None:
        self._reach(self._queue.record())
        self._previous, self._batch = None, []
        if self._error is None:
            self.device._busy.pop(self, None)

    def _report(self) -> None:
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None
