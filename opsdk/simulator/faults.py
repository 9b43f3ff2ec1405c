"""Faults on demand, for testing how a program copes with a device that fails."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, NoReturn, TypeAlias, get_args

from opsdk._call import Storage
from opsdk.errors import ExternalError, InvalidArgumentError, ResourceExhaustedError, about
from opsdk.runtime import lookup
from opsdk.runtime.backend import Call
from opsdk.runtime.call_site import call_site
from opsdk.runtime.device import Device, Direction, Stream, allocate, launch, transfer
from opsdk.simulator.backend import SimulatedDevice
from opsdk.simulator.stream import SimulatedStream

Operation: TypeAlias = Literal["allocation", "copy", "launch"]


class Fault:
    """A failure that is due. `count` is how many such operations the device has been asked for."""

    def __init__(self, device: Device, operation: Operation, nth: int) -> None:
        self.count = 0
        self._lock = threading.Lock()
        self._device = device
        self._nth = nth
        self._message = f"{operation} {nth} on {device} failed, as opsdk.simulator.fail asked"

    @property
    def fired(self) -> bool:
        return self.count >= self._nth

    def _is_due(self, device: Device) -> bool:
        if device is not self._device:
            return False
        with self._lock:
            self.count += 1
            return self.count == self._nth

    def _allocating(
        self, proceed: Callable[..., Storage], device: Device, nbytes: int, may_wait: bool = True
    ) -> Storage:
        # It is counted above the cache, or the nth would depend on what had run before.
        if self._is_due(device):
            raise ResourceExhaustedError(
                f"{self._message}\nThe {nbytes} bytes were asked for at {call_site()}."
            )
        return proceed(device, nbytes, may_wait)

    def _launching(
        self, proceed: Callable[..., None], stream: Stream, loaded: object, call: Call
    ) -> None:
        def failing(call: Call) -> NoReturn:
            raise about(call.name, ExternalError(self._message))

        proceed(stream, failing if self._is_due(stream.device) else loaded, call)

    def _copying(
        self,
        proceed: Callable[..., None],
        stream: Stream,
        direction: Direction,
        dst: object,
        src: object,
    ) -> None:
        def failing(dst: object, src: object) -> NoReturn:
            raise about(direction, ExternalError(self._message))

        if not self._is_due(stream.device):
            return proceed(stream, direction, dst, src)
        queue = stream.queue.backend
        assert isinstance(queue, SimulatedStream)
        working, queue.move = queue.move, failing
        try:
            proceed(stream, direction, dst, src)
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
    if not isinstance(target.backend, SimulatedDevice):
        raise InvalidArgumentError(f"fail: {target} is not a simulated device")
    if operation not in get_args(Operation):
        raise InvalidArgumentError(
            f"fail: the operation must be one of {get_args(Operation)}, received {operation!r}"
        )
    if type(nth) is not int or nth < 1:
        raise InvalidArgumentError(f"fail: nth must be an int from 1 up, received {nth!r}")
    fault = Fault(target, operation, nth)
    hooks: dict[Operation, AbstractContextManager[None]] = {
        "allocation": allocate.hooked(fault._allocating),
        "copy": transfer.hooked(fault._copying),
        "launch": launch.hooked(fault._launching),
    }
    with hooks[operation]:
        yield fault
