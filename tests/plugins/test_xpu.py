import pytest

import opsdk
import opsdk_xpu
from opsdk import to_tensor
from opsdk.errors import ExternalError
from opsdk.simulator import SimulatedDevice
from support import declare, values


def xpu(data):
    return to_tensor(data, "xpu")


def test_a_third_partys_kernel_can_call_the_vendors_functions():
    def between(x, low, high, ctx):
        above, below = ctx.empty(x.shape, bool), ctx.empty(x.shape, bool)
        assert opsdk_xpu.broadcast_greater_equal(ctx, x, low, above) == 0
        assert opsdk_xpu.broadcast_less_than(ctx.stream, x, high, below) == 0
        opsdk_xpu.check(opsdk_xpu.broadcast_equal(ctx, above, below, ctx.outputs[0]))

    op = declare(None, ["X", "Low", "High"]).SetKernelFn(between, "xpu")
    op = op.SetInferDtypeFn(lambda x, low, high: bool).Build()
    assert values(op(xpu([0, 1, 2, 3]), 1, 3)) == [False, True, True, False]


def test_each_fault_has_its_status():
    x, out = xpu([1, 2]), xpu([True, True])
    context = opsdk_xpu.Context(x.device.current_stream())
    less = opsdk_xpu.broadcast_less_than
    assert less(context, x, xpu([1, 2, 3]), out) == 1
    assert less(context, x, xpu([1.0]), out) == 1
    assert less(context, x, x, x) == 1
    assert less(context, x, x.to("npu"), out) == 1
    assert less(None, x, x, out) == 1
    assert less(opsdk_xpu.Context(context.stream, workspace=0), x, x, out) == 3
    assert less(context, xpu([1j]), xpu([1j]), out) == 4
    assert values(out) == [True, True]


def test_a_failing_driver_is_a_runtime_error_and_an_external_error_in_an_op():
    class Broken(SimulatedDevice):
        def load(self, program):
            raise ExternalError("the driver is gone")

    x = to_tensor([1], opsdk.Device("xpu", 9, Broken(1 << 20)))
    with pytest.raises(ExternalError, match=r"broadcast_equal .* status 2 \(runtime error\)"):
        opsdk.ops.equal(x, x)


@pytest.mark.parametrize(
    ("status", "meaning"),
    [(1, "invalid parameter"), (3, "not enough workspace"), (4, "not implemented"), (9, "unknown")],
)
def test_a_status_becomes_an_external_error(status, meaning):
    with pytest.raises(OSError, match=rf"mine failed with XPU status {status} \({meaning}\)"):
        opsdk_xpu.check(status, "mine")
