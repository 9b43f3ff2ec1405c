import os
import time
from functools import partial

import numpy as np
import pytest

import opsdk
from gallery.backends import BACKENDS, MEMORY
from opsdk.declare.kernel import ProgramKernel
from opsdk.simulator import SimulatedDevice
from opsdk.simulator.stream import SimulatedStream
from opsdk.testing import CheckError, ConformanceError, check_op, conformance
from support import declare, run_python

pytestmark = pytest.mark.once


class Opaque(opsdk.BackendDevice):
    """Like OpenCL: no addresses, few dtypes, a format of its own, and no life after fork."""

    dtypes = ("float32", "int32")
    formats = ("toy",)

    def alloc(self, nbytes):
        return np.zeros(nbytes, np.uint8)

    def free(self, handle):
        pass

    def stream(self):
        return type(opsdk.device("cpu").backend.stream())()


class Toy(ProgramKernel):
    """Doubles x, going `extra` elements too far."""

    formats = ("toy",)

    def __init__(self, extra):
        super().__init__(dtypes=opsdk.dtypes.FLOATING)
        object.__setattr__(self, "_extra", extra)

    def check(self, schema):
        pass

    def program(self, request):
        def run(call):
            x, out = (each.span for each in (*call.inputs, *call.outputs))
            nbytes = x.nbytes + 4 * self._extra
            doubled = 2 * x.handle[x.offset :][:nbytes].view(np.float32)
            out.handle[out.offset :][:nbytes] = doubled.view(np.uint8)

        return opsdk.Program("toy", run)


def test_what_a_device_lacks_is_unsupported_and_no_failure():
    report = conformance(opsdk.Device("toy", 0, Opaque()), ["runtime", "ops.tile"])
    unsupported = {each.name for each in report.results if each.status == "unsupported"}
    assert unsupported == {
        "runtime.reuse",
        "runtime.launch_order",
        "runtime.launch_errors",
        "ops.tile",
    }
    assert report.counts() == {"pass": 12, "fail": 0, "unsupported": 4}


@pytest.mark.parametrize(("extra", "kind"), [(1, "out_of_bounds"), (-1, "unwritten_output")])
def test_memory_faults_are_found_on_a_device_with_no_addresses(extra, kind):
    device = opsdk.Device("toy", 0, Opaque())
    options = {"reference": lambda x: 2 * x, "devices": [device], "cases": ["18"]}
    assert check_op(declare(Toy(0)).Build(), **options).passed == {("toy:0", "float32"): 1}
    with pytest.raises(CheckError) as caught:
        check_op(declare(Toy(extra)).Build(), **options)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.element) == (kind, 18 if extra > 0 else 17)


class Doubler(SimulatedDevice):
    """It runs no C. Each program, whatever its source, doubles its float32 input."""

    dtypes = ("float32",)
    formats = ("element",)

    def __init__(self, pick_stream):
        super().__init__(MEMORY)
        self.streams, self._pick_stream = [], pick_stream

    def load(self, program):
        def run(call):
            x, out = (self._memory.view(each.span) for each in (*call.inputs, *call.outputs))
            out.view(np.float32)[:] = 2 * x.view(np.float32)

        return run

    def stream(self):
        self.streams.append(stream := super().stream())
        stream.launch = lambda *work: self._pick_stream(self, stream)(*work)
        return stream


def queue_of(stream):
    return partial(SimulatedStream.launch, stream)


@pytest.mark.parametrize(
    ("pick_stream", "message"),
    [
        (lambda device, given: queue_of(device.streams[0]), "was it launched on another stream"),
        (lambda device, given: queue_of(device.stream()), "had not written its outputs"),
        (lambda device, given: lambda loaded, call: loaded(call), "on another stream"),
    ],
    ids=["the default one", "one of its own", "none"],
)
def test_a_launch_on_the_wrong_stream_is_caught_on_a_device_that_runs_no_c(pick_stream, message):
    with pytest.raises(ConformanceError, match=message):
        conformance(opsdk.Device("mine", 0, Doubler(pick_stream)), "runtime.launch_order")


def test_a_launch_on_the_right_stream_passes():
    device = opsdk.Device("mine", 0, Doubler(lambda device, given: queue_of(given)))
    assert conformance(device, "runtime.launch_order").counts()["pass"] == 1


def test_a_failure_says_what_was_promised():
    device = opsdk.Device("mine", 0, BACKENDS["wait_does_nothing"][0](MEMORY))
    with pytest.raises(ConformanceError, match="The promise: Work after a `wait` follows"):
        conformance(device, "runtime.stream_wait")


def test_a_backend_that_crashes_fails_only_that_check():
    class Crashing(SimulatedDevice):
        def alloc(self, nbytes):
            if nbytes > self.memory:
                os.abort()
            return super().alloc(nbytes)

    with pytest.raises(ConformanceError, match="by SIGABRT") as caught:
        conformance(opsdk.Device("mine", 0, Crashing(MEMORY)), "runtime")
    assert [result.name for result in caught.value.report.failures] == ["runtime.exhaustion"]


def test_a_backend_that_hangs_in_a_child_is_told_of_fork():
    class Threaded(SimulatedDevice):
        def alloc(self, nbytes):
            time.sleep(60)

    with pytest.raises(ConformanceError, match=r"after 0\.2 s; .* set survives_fork = False"):
        conformance(opsdk.Device("mine", 0, Threaded(MEMORY)), "runtime.round_trip", timeout=0.2)


def test_an_unknown_check_is_refused():
    with pytest.raises(opsdk.errors.NotFoundError, match=r"no check 'ops\.nope'"):
        conformance("npu", ["ops.nope"])


VENDOR_TESTS = """
import pytest

def test_conformance(conformance_check):
    conformance_check()

@pytest.mark.dtypes("int8", "float32")
def test_pairs(device, dtype):
    assert device.kind == "xpu" and dtype.name in ("int8", "float32")

@pytest.mark.parametrize("device", ["mine"])
def test_own_values(device):
    assert device == "mine"

class TestOwnFixture:
    @pytest.fixture
    def dtype(self):
        return "mine"

    def test_it(self, dtype):
        assert dtype == "mine"
"""


def test_a_vendor_runs_the_suite_from_pytest(tmp_path):
    (tmp_path / "test_vendor.py").write_text(VENDOR_TESTS)
    options = "-p", "opsdk.testing.pytest_plugin", "--opsdk-device", "xpu:1", "-v"
    done = run_python(
        *("-m", "pytest", *options, "-k", "not conformance or event_done or ops.tile_grad_grad"),
        cwd=tmp_path,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
    )
    assert "test_conformance[xpu:1-runtime.event_done] PASSED" in done.stdout
    assert "test_pairs[xpu:1-int8] PASSED" in done.stdout
    assert "6 passed" in done.stdout
