"""Faults on demand, for testing how a program copes with a device that fails."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NoReturn, TypeAlias, get_args

from opsdk import _replay
from opsdk.errors import ExternalError, InvalidArgumentError, ResourceExhaustedError
from opsdk.runtime import lookup
from opsdk.runtime.allocator import Storage
from opsdk.runtime.call import Call
from opsdk.runtime.call_site import call_site
from opsdk.runtime.device import Device
from opsdk.runtime.stream import Stream
from opsdk.runtime.watch import Watcher, is_quiet, watching
from opsdk.simulator.backend import SimulatedDevice
from opsdk.simulator.stream import SimulatedStream

Operation: TypeAlias = Literal["allocation", "copy", "launch"]


class Fault(Watcher):
    """A failure that is due. `count` is how many such operations the device has been asked for."""

    def __init__(self, device: Device, operation: Operation, nth: int) -> None:
        self.count = 0
        self._lock = threading.Lock()
        self._device = device
        self._operation = operation
        self._nth = nth
        self._message = f"{operation} {nth} on {device} failed, as opsdk.simulator.fail asked"

    @property
    def fired(self) -> bool:
        return self.count >= self._nth

    def _is_due(self, device: Device, operation: Operation) -> bool:
        if device is not self._device or operation != self._operation or is_quiet.get():
            return False
        with self._lock:
            self.count += 1
            return self.count == self._nth

    def allocated(self, device: Device, storage: Storage, nbytes: int) -> None:
        # Counted above the cache, or the nth would depend on what had run before.
        if self._is_due(device, "allocation"):
            raise ResourceExhaustedError(
                f"{self._message}\nThe {nbytes} bytes were asked for at {call_site()}."
            )

    def launching(self, stream: Stream, loaded: Any, call: Call) -> Any:
        def launch(call: Call) -> NoReturn:
            raise ExternalError(f"{call.name}: {self._message}")

        return launch if self._is_due(stream.device, "launch") else loaded

    @contextmanager
    def transferring(self, stream: Stream, name: str, dst: Any, src: Any) -> Iterator[None]:
        def move(dst: Any, src: Any) -> NoReturn:
            raise ExternalError(f"{name}: {self._message}")

        if not self._is_due(stream.device, "copy"):
            yield
            return
        queue = stream._queue
        assert isinstance(queue, SimulatedStream)
        working, queue.move = queue.move, move
        try:
            yield
        finally:
            queue.move = working


@contextmanager
def fail(device: str | Device, operation: Operation, nth: int = 1) -> Iterator[Fault]:
    """Fail the nth "allocation", "copy" or "launch" that the block asks of a simulated device.

    An allocation fails at once. Queued work fails at the next wait, and what it should have
    written cannot be read. Uploads and downloads count as copies.

    ```python
    with opsdk.simulator.fail("npu", "launch", nth=2):
        y = op(op(x))
    y.numpy()  # ExternalError, with the line that queued the launch
    ```
    """
    target = lookup.device(device)
    if not isinstance(target._backend, SimulatedDevice):
        raise InvalidArgumentError(f"fail: {target} is not a simulated device")
    if operation not in get_args(Operation):
        raise InvalidArgumentError(
            f"fail: the operation must be one of {get_args(Operation)}, received {operation!r}"
        )
    if type(nth) is not int or nth < 1:
        raise InvalidArgumentError(f"fail: nth must be an int from 1 up, received {nth!r}")
    fault = Fault(target, operation, nth)
    _replay.suspend()
    try:
        with watching(fault):
            yield fault
    finally:
        _replay.resume()
