"""Broken backends. Each changes one method of the simulated device, which is the twin of all."""

from dataclasses import replace

import opsdk
from opsdk import Span
from opsdk.simulator import SimulatedDevice
from opsdk.simulator.stream import SimulatedEvent, SimulatedStream

MEMORY = 64 << 20


class UploadIgnoresOffset(SimulatedStream):
    def upload(self, span, host):
        super().upload(span._replace(offset=0), host)


class DownloadIgnoresOffset(SimulatedStream):
    def download(self, host, span):
        super().download(host, span._replace(offset=0))


class CopyDropsOddBytes(SimulatedStream):
    def copy(self, dst, src):
        super().copy(*(Span(each.handle, each.offset, each.nbytes // 4 * 4) for each in (dst, src)))


class UploadJumpsTheQueue(SimulatedStream):
    def upload(self, span, host):
        self._memory.view(span)[:] = host


class UploadKeepsTheHostArray(SimulatedStream):
    def __init__(self, memory):
        super().__init__(memory)
        self._borrowed = {}

    def upload(self, span, host):
        self._borrowed[span] = host
        super().upload(span, host)

    def download(self, host, span):
        if span in self._borrowed:
            super().upload(span, self._borrowed[span])
        super().download(host, span)


class WaitDoesNothing(SimulatedStream):
    def wait(self, event):
        pass


class AlwaysDone(SimulatedEvent):
    def done(self):
        return True


class EventsAreAlwaysDone(SimulatedStream):
    def record(self):
        return AlwaysDone(self, super().record().position)


class ErrorsAreSwallowed(SimulatedStream):
    def report(self, position):
        pass


class LaunchesOnTheFirstStream(SimulatedDevice):
    def __init__(self, memory):
        super().__init__(memory)
        self._first = super().stream()

    def stream(self):
        stream = super().stream()
        stream.launch = self._first.launch
        return stream


class KernelsGetNoHandle(SimulatedStream):
    native_handle = 0xACE

    def launch(self, loaded, call):
        super().launch(loaded, replace(call, stream=0))


def with_stream(stream_class):
    class Device(SimulatedDevice):
        def stream(self):
            return stream_class(self._memory)

    return Device


class FreeLeaks(SimulatedDevice):
    def free(self, handle):
        pass


class ExhaustionIsARuntimeError(SimulatedDevice):
    def alloc(self, nbytes):
        if nbytes > self.memory:
            raise RuntimeError("error -4")
        return super().alloc(nbytes)


class AllocationsAreShared(SimulatedDevice):
    """Its pool forgets that a block has been handed out."""

    def __init__(self, memory):
        super().__init__(memory)
        self._pool = {}

    def alloc(self, nbytes):
        if nbytes not in self._pool:
            self._pool[nbytes] = super().alloc(nbytes)
        return self._pool[nbytes]

    def free(self, handle):
        pass


# Each one's class, and the check that must fail.
BACKENDS = {
    "upload_ignores_offset": (with_stream(UploadIgnoresOffset), "upload_offsets"),
    "download_ignores_offset": (with_stream(DownloadIgnoresOffset), "download_offsets"),
    "copy_drops_odd_bytes": (with_stream(CopyDropsOddBytes), "copy_offsets"),
    "upload_jumps_the_queue": (with_stream(UploadJumpsTheQueue), "stream_order"),
    "upload_keeps_the_host_array": (with_stream(UploadKeepsTheHostArray), "upload_lifetime"),
    "wait_does_nothing": (with_stream(WaitDoesNothing), "stream_wait"),
    "events_are_always_done": (with_stream(EventsAreAlwaysDone), "event_done"),
    "errors_are_swallowed": (with_stream(ErrorsAreSwallowed), "launch_errors"),
    "launches_on_the_first_stream": (LaunchesOnTheFirstStream, "launch_order"),
    "kernels_get_no_handle": (with_stream(KernelsGetNoHandle), "launch_order"),
    "free_leaks": (FreeLeaks, "reuse"),
    "exhaustion_is_a_runtime_error": (ExhaustionIsARuntimeError, "exhaustion"),
    "allocations_are_shared": (AllocationsAreShared, "allocation"),
}


def failed_checks(device_class=SimulatedDevice):
    try:
        report = opsdk.testing.conformance(opsdk.Device("mine", 0, device_class(MEMORY)), "runtime")
    except opsdk.testing.ConformanceError as error:
        report = error.report
    return {result.name.removeprefix("runtime.") for result in report.failures}
