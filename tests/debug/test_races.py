import gc
import sys

import numpy as np
import pytest

import opsdk
from opsdk.debug import races
from opsdk.errors import SanitizerError
from support import values


@pytest.fixture
def two(simulated):
    """A tensor, and two streams, under the sanitizer."""
    with opsdk.sanitize():
        yield opsdk.to_tensor(np.arange(4.0), simulated), simulated.stream(), simulated.stream()


def double(stream, x, **out):
    with stream:
        return opsdk.ops.sum([x, x], **out)


def test_a_missing_wait_is_reported_with_both_sites_and_the_cure(two):
    x, first, second = two
    line = sys._getframe().f_lineno
    with first:
        y = opsdk.ops.sum([x, x])
    with second, pytest.raises(SanitizerError) as caught:
        opsdk.ops.tile(y, [2])
    assert caught.value.kind == "race"
    assert f"writes it on {first}, queued at {__file__}:{line + 2}" in str(caught.value)
    assert f"tile reads it on {second}, queued at {__file__}:{line + 4}" in str(caught.value)
    assert "second.wait(first.record())" in str(caught.value)


def poll(event):
    while not event.done():
        pass


def through_a_third(first, second, y):
    third = first.device.stream()
    third.wait(first.record())
    second.wait(third.record())


ORDERINGS = {
    "wait": lambda first, second, y: second.wait(first.record()),
    "chain": through_a_third,
    "stream": lambda first, second, y: first.synchronize(),
    "event": lambda first, second, y: first.record().synchronize(),
    "poll": lambda first, second, y: poll(first.record()),
    "device": lambda first, second, y: first.device.synchronize(),
    "read": lambda first, second, y: y.numpy(),
}


@pytest.mark.parametrize("ordering", ORDERINGS)
def test_any_way_of_ordering_the_two_will_do(two, ordering):
    x, first, second = two
    y = double(first, x)
    ORDERINGS[ordering](first, second, y)
    assert values(double(second, y)) == [0, 4, 8, 12]


def test_an_event_from_before_the_write_does_not_help(two):
    x, first, second = two
    early = first.record()
    y = double(first, x)
    second.wait(early)
    with pytest.raises(SanitizerError, match="race"):
        double(second, y)


def test_the_sdks_own_waits_do_not_help(two):
    x, first, second = two
    y = double(first, x)
    first.device.empty_cache()
    with pytest.raises(SanitizerError, match="race"):
        double(second, y)


def test_a_write_races_with_an_earlier_read_but_a_read_does_not(two):
    x, first, second = two
    double(first, x)
    double(second, x)
    with pytest.raises(SanitizerError, match=r"first: +\w+ reads"):
        double(second, x, out=x)


def test_only_bytes_that_overlap_race(two):
    x, first, second = two
    first.copy(x[:1], x[1:2])
    second.copy(x[3:], x[2:3])
    with pytest.raises(SanitizerError, match="race"):
        second.copy(x[2:3], x[:1])


def test_reused_memory_starts_with_no_history(two):
    x, first, second = two
    for _ in range(20):
        double(first, x)
        assert values(double(second, x)) == [0, 2, 4, 6]


def test_a_write_races_with_any_one_of_many_reads(simulated):
    with opsdk.sanitize():
        for unordered in range(7):
            x, writer = opsdk.to_tensor(np.arange(4.0), simulated), simulated.stream()
            readers = [simulated.stream() for _ in range(7)]
            for reader in readers:
                double(reader, x)
            culprit = readers.pop(unordered)
            for reader in readers:
                writer.wait(reader.record())
            with pytest.raises(SanitizerError, match=f"reads it on {culprit},"):
                double(writer, x, out=x)


def test_a_stream_that_has_gone_still_races(two):
    x, first, second = two
    y = double(first.device.stream(), x)
    first.device.empty_cache()
    gc.collect()
    with pytest.raises(SanitizerError, match="race"):
        double(second, y)


def test_a_wait_for_the_device_does_not_cover_later_work(two):
    x, first, second = two
    double(first, x)
    first.device.synchronize()
    y = double(first, x)
    with pytest.raises(SanitizerError, match="race"):
        double(second, y)


def lines_run(action):
    """A measure of work that does not depend on the machine."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if frame.f_code.co_filename == races.__file__ else None

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(None)
    return count


ENDINGS = {
    "stream": lambda stream, last: stream.synchronize(),
    "event": lambda stream, last: stream.record().synchronize(),
    "device": lambda stream, last: stream.device.synchronize(),
    "join": lambda stream, last: last.wait(stream.record()),
    "none": lambda stream, last: None,
}


@pytest.mark.once
@pytest.mark.parametrize("ending", ENDINGS)
def test_earlier_streams_do_not_make_a_call_dearer(ending):
    device, kept = opsdk.device("npu"), []

    def use_new_streams(count):
        for _ in range(count):
            kept.append(stream := device.stream())
            stream.wait(last.record())
            stream.copy(opsdk.to_tensor([0.0], device), x)
            ENDINGS[ending](stream, last)

    with opsdk.sanitize():
        x, last = opsdk.to_tensor([1.0], device), device.stream()
        early = lines_run(lambda: use_new_streams(128))
        use_new_streams(256)
        assert lines_run(lambda: use_new_streams(128)) < 1.2 * early
    device.synchronize()
