import numpy as np
import pytest

import opsdk
from opsdk import to_tensor
from opsdk_npu import NpuOpRunner
from support import declare, values


def npu(data):
    return to_tensor(data, "npu")


def test_a_third_partys_kernel_can_chain_vendor_ops():
    def kernel(x, ctx):
        tripled = ctx.empty(x.shape, x.dtype)
        NpuOpRunner("AddN", [x, x], [tripled], {"N": 2}).run(ctx.stream)
        NpuOpRunner("Add", [tripled, x], [tripled], {}).run(ctx.stream)
        NpuOpRunner("TileD", [tripled], ctx.outputs, {"multiples": [2, 1]}).run(ctx.stream)

    op = declare().SetKernelFn(kernel, "npu").SetInferShapeFn(lambda x: (2, *x)).Build()
    assert values(op(npu([1, 2]))) == [[3, 6], [3, 6]]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "error", "message"),
    [
        ("Conv2D", [[1, 2]], {}, NotImplementedError, "it has Add, AddN"),
        ("AddN", [[1, 2]] * 2, {"N": 3}, ValueError, "N is 3, but there are 2"),
        ("AddN", [[1, 2]], {}, ValueError, r"expected the attrs \['N'\]"),
        ("Add", [[1, 2]], {}, ValueError, "expected 2 inputs"),
        ("Add", [[1, 2], [1]], {}, ValueError, r"expected shape \(2,\)"),
        ("Add", [[1, 2], [1.0, 2.0]], {}, TypeError, "expected int64"),
        ("TileD", [[1]], {"multiples": [3]}, ValueError, r"expected shape \(3,\)"),
        ("TileD", [[1]], {"multiples": [1] * 7}, ValueError, "at most 6, received 7"),
        ("Less", [[1, 2]] * 2, {}, TypeError, "expected bool"),
    ],
)
def test_a_wrong_use_is_refused_before_it_is_queued(name, inputs, attrs, error, message):
    out = npu([7, 7])
    with pytest.raises(error, match=message):
        NpuOpRunner(name, list(map(npu, inputs)), [out], attrs).run(out.device.current_stream())
    assert values(out) == [7, 7]


def test_tensors_and_streams_must_be_the_npus():
    x, stream = npu([1, 2, 3]), opsdk.device("npu").current_stream()
    with pytest.raises(ValueError, match="a stream of an NPU"):
        NpuOpRunner("Add", [x, x], [x]).run(opsdk.device("xpu").stream())
    for stranger in x.to("npu:1"), np.array([1, 2, 3]):
        with pytest.raises(ValueError, match="expected Tensors on npu:0"):
            NpuOpRunner("Add", [x, stranger], [x]).run(stream)
    with pytest.raises(ValueError, match="overlaps"):
        NpuOpRunner("Add", [x[:2], x[:2]], [x[1:]]).run(stream)
