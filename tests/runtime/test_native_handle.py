"""What a vendor's kernel needs in order to queue work on the vendor's own stream."""

import pickle

import numpy as np
import pytest

import opsdk
from opsdk.simulator import SimulatedDevice
from support import make_op

REPORT_STREAM = """\
#include <opsdk/kernel.h>
OPSDK_KERNEL(report) {
  *(uint64_t *)call->outputs[0].tensors->data = (uintptr_t)call->stream;
  return OPSDK_OK;
}
"""


class WithHandles(SimulatedDevice):
    last_handle = 1 << 63

    def stream(self):
        stream = super().stream()
        stream.native_handle = self.last_handle = self.last_handle + 8
        return stream


class Vendors(WithHandles):
    formats = ("acme",)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "report.c"
    path.write_text(REPORT_STREAM)
    return path


@pytest.fixture(scope="module")
def stream_seen(source):
    op = make_op(opsdk.c_source(source, "report"))
    return lambda device: op(opsdk.to_tensor(np.uint64(0), device)).item()


def test_a_c_kernel_gets_the_handle_of_the_current_stream(stream_seen):
    device = opsdk.Device("mine", 0, WithHandles(1 << 20))
    streams = [device.current_stream(), device.stream(), device.stream()]
    for stream in streams * 2:  # The second round finds its plan ready.
        with stream:
            assert stream_seen(device) == stream.native_handle > 1 << 63


def test_the_sanitizer_passes_the_handle_on(stream_seen):
    device = opsdk.Device("mine", 0, WithHandles(1 << 20))
    with opsdk.sanitize(), device.stream() as stream:
        assert stream_seen(device) == stream.native_handle


def test_a_stream_with_no_handle_gives_null(stream_seen):
    assert stream_seen("cpu") == stream_seen("npu") == 0


def test_a_source_with_a_vendors_format_serves_only_its_devices(source):
    op = pickle.loads(pickle.dumps(make_op(opsdk.c_source(source, "report", format="acme"))))
    device = opsdk.Device("mine", 0, Vendors(1 << 20))
    with opsdk.sanitize(), device.stream() as stream:
        assert op(opsdk.to_tensor(np.uint64(0), device)).item() == stream.native_handle
    with pytest.raises(NotImplementedError, match="no kernel for uint64 on cpu"):
        op(np.uint64(0))


@pytest.mark.parametrize("format", ["c", "element", "", 3])
def test_a_format_that_is_no_vendors_is_refused(source, format):
    with pytest.raises(ValueError, match="format must be a name of a backend's own"):
        opsdk.c_source(source, "report", format=format)
