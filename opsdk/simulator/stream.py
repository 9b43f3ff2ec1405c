"""A simulated stream: a queue that runs only when someone waits, or when it is full."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.errors import ExternalError, OpError, ResourceExhaustedError, continued
from opsdk.runtime.backend import BackendEvent, BackendStream, Call, Span
from opsdk.runtime.buffer import Buffer
from opsdk.runtime.call_site import CallSite, raw_call_site
from opsdk.runtime.flat import flatten
from opsdk.simulator.memory import Memory

QUEUE_DEPTH = 64

# A function, its arguments, what it reads, what it writes, and who queued it.
_Command = tuple[
    Callable[..., object], tuple[object, ...], Sequence[object], Sequence[object], tuple[str, int]
]


class SimulatedEvent(BackendEvent):
    __slots__ = ("position", "stream")

    def __init__(self, stream: SimulatedStream, position: int) -> None:
        self.stream = stream
        self.position = position

    def done(self) -> bool:
        # Time passes for a program that polls: one command each time it asks.
        finished = self.stream.finished >= self.position
        self.stream.run_until(min(self.position, self.stream.finished + 1))
        return finished

    def synchronize(self) -> None:
        self.stream.run_until(self.position)
        self.stream.report(self.position)


class SimulatedStream(BackendStream):
    def __init__(self, memory: Memory) -> None:
        self.finished = 0
        self.move: Callable[..., None] = np.copyto  # `fail` puts a faulty one here.
        self._memory = memory
        self._queue: deque[_Command] = deque()
        self._errors: deque[tuple[int, Exception]] = deque()

    def upload(self, span: Span, host: NDArray[np.uint8]) -> None:
        self._enqueue(self.move, (self._memory.view(span), host), (), (span,))

    def download(self, host: NDArray[np.uint8], span: Span) -> None:
        self._enqueue(self.move, (host, self._memory.view(span)), (span,), ())

    def copy(self, dst: Span, src: Span) -> None:
        self._enqueue(self.move, (self._memory.view(dst), self._memory.view(src)), (src,), (dst,))

    def launch(self, loaded: Any, call: Call) -> None:
        self._enqueue(loaded, (call,), call.inputs, call.outputs)

    def record(self) -> SimulatedEvent:
        return SimulatedEvent(self, self.finished + len(self._queue))

    def wait(self, event: SimulatedEvent) -> None:
        if event.stream is not self:
            self._enqueue(event.stream.run_until, (event.position,), (), ())

    def _enqueue(
        self,
        function: Callable[..., object],
        arguments: tuple[object, ...],
        reads: Sequence[object],
        writes: Sequence[object],
    ) -> None:
        if len(self._queue) >= QUEUE_DEPTH:
            self.run_until(self.finished + 1)
        self._queue.append((function, arguments, reads, writes, raw_call_site()))

    def run_until(self, position: int) -> None:
        memory = self._memory
        while self.finished < position:
            function, arguments, reads, writes, site = self._queue.popleft()
            self.finished += 1
            # A command whose input was never written does not run: it would act on garbage.
            if memory.spoiled and (cause := memory.spoiler(_spans(reads))):
                self._fail(cause, writes, f"\nThe work queued at {CallSite(*site)} depends on it.")
                continue
            try:
                function(*arguments)
            except Exception as error:
                self._fail(_located(error, CallSite(*site)), writes)
            else:
                if memory.spoiled:
                    for span in _spans(writes):
                        memory.restore(span)

    def _fail(self, cause: OpError, writes: Sequence[object], consequence: str = "") -> None:
        for span in _spans(writes):
            self._memory.spoil(span, cause)
        self._errors.append((self.finished, continued(cause, consequence)))

    def report(self, position: int) -> None:
        """Raise the first error up to `position`, and forget the ones that followed from it."""
        errors = self._errors
        if errors and errors[0][0] <= position:
            first = errors[0][1]
            while errors and errors[0][0] <= position:
                errors.popleft()
            raise first


def _spans(operands: Sequence[object]) -> list[Span]:
    return [
        each.span if isinstance(each, Buffer) else each
        for each in flatten(operands)
        if isinstance(each, Buffer | Span)
    ]


def _located(error: Exception, site: CallSite) -> OpError:
    where = f"\nThe work was queued at {site}."
    if isinstance(error, OpError):
        return continued(error, where)
    kind = ResourceExhaustedError if isinstance(error, MemoryError) else ExternalError
    return continued(kind(f"{type(error).__name__}: {error}"), where)
