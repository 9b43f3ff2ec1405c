"""What the core counts on from a backend's memory, streams and events: one check for each promise.

The checks go to the backend directly, past the allocator's cache, and use only its interface.
"""

import time
from collections.abc import Callable

import numpy as np

from opsdk.runtime.backend import Span
from opsdk.runtime.conversion import to_tensor
from opsdk.testing.backend.fixture import Broken, Fixture, expect, finish
from opsdk.testing.backend.launches import launch_errors, launch_order
from opsdk.testing.op.optest import Unchecked

_SIZES = (1, 3, 64, 1000, 4097, (1 << 20) + 5)
_RANGES = ((0, 1), (1, 1), (1, 62), (7, 100), (256, 512), (999, 1))  # Offsets and sizes in 1000.
_PATIENCE = 10.0  # Seconds.


def _sizes(fixture: Fixture) -> list[int]:
    return [size for size in _SIZES if size * 8 <= (fixture.backend.memory or size * 8)]


def round_trip(fixture: Fixture) -> None:
    """What is uploaded comes back."""
    for size in _sizes(fixture):
        span, data = fixture.filled(size)
        expect(fixture.read(span), data, "after an upload and a download")


def allocation(fixture: Fixture) -> None:
    """Live allocations share no byte, and freeing one leaves the others alone."""
    spare = fixture.backend.alloc(1000)
    blocks = [fixture.filled(size) for size in _sizes(fixture) * 2]
    fixture.backend.free(spare)
    blocks += [fixture.filled(size) for size in (1000, 2000)]
    for span, data in blocks:
        expect(fixture.read(span), data, "after writes to other allocations")


def upload_offsets(fixture: Fixture) -> None:
    """An upload writes its span and nothing else."""
    whole, expected = fixture.filled(1000)
    for offset, size in _RANGES:
        expected[offset : offset + size] = data = fixture.noise(size)
        fixture.stream.upload(Span(whole.handle, offset, size), data)
        expect(fixture.read(whole), expected, f"after an upload of {size} bytes at offset {offset}")


def download_offsets(fixture: Fixture) -> None:
    """A download reads its span."""
    whole, data = fixture.filled(1000)
    for offset, size in _RANGES:
        when = f"in a download of {size} bytes from offset {offset}"
        expect(fixture.read(Span(whole.handle, offset, size)), data[offset : offset + size], when)


def copy_offsets(fixture: Fixture) -> None:
    """A copy goes from span to span, between two allocations or within one."""
    (src, data), (dst, expected) = fixture.filled(1000), fixture.filled(1000)
    for offset, size in _RANGES:
        to = 1000 - offset - size
        fixture.stream.copy(Span(dst.handle, to, size), Span(src.handle, offset, size))
        expected[to : to + size] = data[offset : offset + size]
        expect(
            fixture.read(dst),
            expected,
            f"after a copy of {size} bytes from offset {offset} to {to}",
        )
    expect(fixture.read(src), data, "in the source of a copy")
    fixture.stream.copy(Span(dst.handle, 501, 400), Span(dst.handle, 3, 400))
    expected[501:901] = expected[3:403]
    expect(fixture.read(dst), expected, "after a copy within one allocation")


def stream_order(fixture: Fixture) -> None:
    """A stream's commands take effect in order, however many are queued."""
    (a, _), (b, _) = fixture.filled(256), fixture.filled(256)
    fixture.keep_busy(fixture.stream)
    rounds = [(fixture.noise(256), fixture.noise(256)) for _ in range(100)]
    for sent, received in rounds:
        fixture.stream.upload(a, sent)
        fixture.stream.copy(b, a)
        fixture.stream.download(received, b)
    finish(fixture.stream)
    for number, (sent, received) in enumerate(rounds):
        expect(received, sent, f"in round {number} of upload, copy and download with no wait")


def event_synchronize(fixture: Fixture) -> None:
    """When `synchronize` returns, the work before the event has ended, and `done` says so."""
    span, data = fixture.filled(1000)
    fixture.keep_busy(fixture.stream)
    fixture.stream.download(host := fixture.noise(1000), span)
    event = fixture.stream.record()
    fixture.stream.upload(span, fixture.noise(1000))
    for _ in range(2):
        event.synchronize()
        expect(host, data, "in a download before an event that was waited for")
        if not event.done():
            raise Broken("done() is False after synchronize() has returned")


def event_done(fixture: Fixture) -> None:
    """Polling `done` ends, and not before the work has."""
    span, data = fixture.filled(1000)
    fixture.keep_busy(fixture.stream)
    fixture.stream.download(host := fixture.noise(1000), span)
    event, deadline = fixture.stream.record(), time.monotonic() + _PATIENCE
    while not event.done():
        if time.monotonic() > deadline:
            raise Broken(f"done() is still False after {_PATIENCE:g} s; is the queue ever flushed?")
        time.sleep(0)
    expect(host, data, "in a download before an event whose done() is True")


def stream_wait(fixture: Fixture) -> None:
    """Work after a `wait` follows the work before its event, through a chain of streams too."""
    first, second, third = (fixture.new_stream() for _ in range(3))
    (a, _), (b, _) = fixture.filled(1000), fixture.filled(1000)
    fixture.keep_busy(first)
    first.upload(a, data := fixture.noise(1000))
    first.wait(first.record())
    second.wait(event := first.record())
    second.copy(b, a)
    third.wait(second.record())
    expect(fixture.read(b, third), data, "on a stream that waited for the one that wrote it")
    third.wait(event)
    expect(fixture.read(a, third), data, "after a wait for an event that had passed")


def upload_lifetime(fixture: Fixture) -> None:
    """Once an upload has ended, the device has no more need of the host's array."""
    for size in _sizes(fixture):
        span, _ = fixture.filled(size)
        fixture.stream.upload(span, host := fixture.noise(size))
        finish(fixture.stream)
        data, host[:] = host.copy(), ~host
        expect(fixture.read(span), data, "after the host's array changed")


def dtypes(fixture: Fixture) -> None:
    """A tensor of each dtype that the device lists keeps its bits, as does a view of it."""
    for dtype in fixture.device.dtypes:
        data = fixture.noise(37 * dtype.itemsize)
        if dtype.kind == "b":
            data &= 1
        tensor = to_tensor(data.view(dtype), fixture.device)
        expect(tensor.numpy().view(np.uint8), data, f"in a {dtype} tensor")
        expect(tensor[5:].numpy().view(np.uint8), data[5 * dtype.itemsize :], f"in a {dtype} view")


def exhaustion(fixture: Fixture) -> None:
    """Asking for too much raises `MemoryError`, and the device works afterwards."""
    for size in filter(None, (fixture.backend.memory and fixture.backend.memory + 1, 1 << 60)):
        try:
            fixture.backend.free(fixture.backend.alloc(size))
        except MemoryError:
            continue
        except Exception as error:
            raise Broken(f"alloc({size}) must raise MemoryError, and raised {error!r}") from None
        raise Broken(f"alloc({size}) succeeded, though the device has less memory than that")
    span, data = fixture.filled(1000)
    expect(fixture.read(span), data, "after an allocation had failed")


def reuse(fixture: Fixture) -> None:
    """Memory that is freed can be allocated again."""
    if fixture.backend.memory is None:
        raise Unchecked("the device does not state its memory")
    size = max(fixture.backend.memory // 64, 1)
    for count in range(80):
        try:
            fixture.backend.free(fixture.backend.alloc(size))
        except MemoryError:
            if not count:
                raise Unchecked(f"{size} bytes were not free to begin with") from None
            raise Broken(
                f"alloc({size}) failed after {count} of them had each been freed"
            ) from None


CONTRACT: dict[str, Callable[[Fixture], None]] = {
    check.__name__: check
    for check in (
        *(round_trip, allocation, upload_offsets, download_offsets, copy_offsets),
        *(stream_order, event_synchronize, event_done, stream_wait, upload_lifetime),
        *(dtypes, exhaustion, reuse, launch_order, launch_errors),
    )
}
