import sys

import pytest

import opsdk
from opsdk.errors import ExternalError, OpError, SanitizerError
from opsdk.simulator import SimulatedDevice, fail
from support import values


def double(x):
    return opsdk.ops.sum([x, x])


def test_the_nth_launch_fails_at_the_wait_and_spoils_what_depends_on_it(simulated):
    x = double(opsdk.to_tensor([1.0], simulated))
    line = sys._getframe().f_lineno
    with fail(simulated, "launch", nth=2) as fault:
        before = opsdk.ops.sum([x, x])
        failed = opsdk.ops.sum([x, x])
        dependent, independent = double(failed), double(before)
    assert (fault.fired, fault.count) == (True, 4)
    for wait in simulated.synchronize, failed.numpy, dependent.numpy, dependent.numpy:
        with pytest.raises(ExternalError, match="launch 2 on") as caught:
            wait()
        assert f"queued at {__file__}:{line + 3}" in str(caught.value)
    assert values([before, independent, double(x)]) == [[4], [8], [4]]


def test_the_nth_allocation_fails_even_if_the_cache_could_serve_it(simulated):
    x = opsdk.to_tensor([1.0], simulated)
    values([double(x), double(x)])
    in_use = simulated.memory_stats()["bytes_in_use"]
    with fail(simulated, "allocation", nth=2):
        first = double(x)
        with pytest.raises(MemoryError, match=f"(?s)allocation 2 on.*{__file__}"):
            double(x)
        assert values([first, double(x)]) == [[2], [2]]
    del first
    assert simulated.memory_stats()["bytes_in_use"] == in_use


def test_uploads_copies_and_downloads_can_each_fail(simulated):
    x, y = (opsdk.to_tensor([value], simulated) for value in (1.0, 2.0))
    with fail(simulated, "copy"), pytest.raises(ExternalError, match="upload: copy 1"):
        opsdk.to_tensor([1.0], simulated)
    with fail(simulated, "copy"), pytest.raises(ExternalError, match="download: copy 1"):
        x.numpy()
    with fail(simulated, "copy"):
        simulated.current_stream().copy(y, x)
    for _ in range(2):
        with pytest.raises(ExternalError, match=__file__):
            y.numpy()
    simulated.current_stream().copy(y, x)
    assert values([x, y]) == [[1], [1]]


def test_a_fault_keeps_to_its_device_and_its_block():
    with fail("npu:1", "launch") as fault:
        assert values(double(opsdk.to_tensor([1.0], "npu:0"))) == [2]
    assert values(double(opsdk.to_tensor([1.0], "npu:1"))) == [2]
    assert not fault.fired


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("cpu", "copy"), "not a simulated"),
        (("npu", "free"), "one of"),
        (("npu", "copy", 0), "from 1"),
    ],
)
def test_a_fault_that_cannot_happen_is_refused(arguments, cause):
    with pytest.raises(OpError, match=cause), fail(*arguments):
        pass


def test_a_freed_handle_is_a_use_after_free():
    device = SimulatedDevice(1024)
    a, b = (opsdk.Span(device.alloc(8), 0, 8) for _ in range(2))
    device.free(a.handle)
    device.alloc(8)
    with pytest.raises(SanitizerError) as caught:
        device.stream().copy(a, b)
    assert caught.value.kind == "use_after_free"
