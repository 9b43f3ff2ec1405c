"""Kernels that were built against the kernel.h of 0.1.0 still run."""

import numpy as np
import pytest

import opsdk
from opsdk import Optional, Vec, errors
from promises.released import RELEASED

# Each attr has its declaration, a value, and the kind and value that the kernel must see.
ATTRS = [
    ("a: bool", True, "0: 1"),
    ("b: int64_t", -(2**40), "1: -1099511627776"),
    ("c: float", 0.5, "2: 0.5"),
    ("d: std::string", "né", "3: né in 3 bytes"),
    ("e: std::vector<bool>", [True, False], "4: [1 0]"),
    ("f: std::vector<int>", [3, -4], "5: [3 -4]"),
    ("g: std::vector<float>", [1.5, 2], "6: 1.5 2"),
    ("h: std::vector<std::string>", ["up", "down"], "7: up down"),
]


@pytest.fixture(params=["cpu", "npu:1"])
def put(request):
    """On the CPU a call takes ndarrays, and on a device it takes tensors."""
    if request.param == "cpu":
        return np.asarray
    return lambda data: opsdk.to_tensor(data, request.param)


def fetch(result):
    return result.numpy() if isinstance(result, opsdk.Tensor) else result


def declare(symbol, inputs=("X",), outputs=("Out",), attrs=(), layout="contiguous"):
    builder = opsdk.build_op(symbol).Inputs(inputs).Outputs(outputs).Attrs(attrs)
    return builder.SetKernelFn(opsdk.c_source(RELEASED / "abi.c", symbol), layout=layout)


def test_each_field_of_the_record_is_where_it_was(put):
    declarations, values, seen = zip(*ATTRS, strict=True)
    describe = (
        declare("describe", ["X", Vec("Ys"), Optional("Z")], attrs=declarations)
        .SetInferShapeFn(lambda x, ys, z: (1000,))
        .SetInferDtypeFn(lambda x, ys, z: "uint8")
        .Build()
    )
    x, ys = put(np.ones((2, 3), np.float32)), [put(np.int16(1)), put([True])]
    place = "1:0" if put is np.asarray else "12:1"
    for _ in range(2):  # A repeated call may take another path.
        text = fetch(describe(x, ys, None, *values)).tobytes().rstrip(b"\0").decode()
        assert text.splitlines() == [
            "dtype 2/32/1, stream NULL, outputs 1",
            "input of 1",
            f"  device {place} dtype 2/32/1 offset 0 [2 3] [3 1]",
            "input of 2",
            f"  device {place} dtype 0/16/1 offset 0 [] []",
            f"  device {place} dtype 6/8/1 offset 0 [1] [1]",
            "input of 0",
            *(f"attr {each}" for each in seen),
        ]


def test_a_parallel_loop_covers_scratch_memory_once(put):
    x = np.arange(1000.0)
    np.testing.assert_array_equal(fetch(declare("square").Build()(put(x))), x * x)


@pytest.mark.parametrize("shape", [(), (50,), (4, 1)])
def test_for_each_broadcasts(put, shape):
    axpy = declare("axpy", ["X", "Y"], attrs=["a: float"], layout="elementwise")
    axpy = axpy.SetInferShapeFn(lambda x, y: x).SetInferDtypeFn(lambda x, y: x).Build()
    x, y = np.arange(200.0).reshape(50, 4).T, np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(fetch(axpy(put(x), put(y), 2)), 2 * x + y)


def test_a_kernel_allocates_the_outputs_that_were_inferred_with_no_size(put):
    ramps = (
        declare("ramps", outputs=[Vec("Outs")])
        .SetInferShapeFn(lambda x: [(-1,)] * 3)
        .SetInferDtypeFn(lambda x: ["uint8"] * 3)
        .Build()
    )
    assert [fetch(each).tolist() for each in ramps(put([0.0]))] == [[], [1], [2, 2]]


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (1, errors.InvalidArgumentError),
        (2, errors.InvalidTypeError),
        (3, errors.OutOfRangeError),
        (4, errors.ResourceExhaustedError),
        (5, errors.UnimplementedError),
        (6, errors.ExternalError),
        (7, errors.FatalError),
    ],
)
def test_each_status_raises_its_error_with_the_kernels_message(put, status, kind):
    fail = declare("fail", attrs=["status: int"]).Build()
    with pytest.raises(kind, match=f"status {status}"):
        fetch(fail(put([0.0]), status))
