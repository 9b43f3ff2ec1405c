import numpy as np
import pytest

import opsdk
from opsdk import Grad, Optional, Vec, c_kernel, to_tensor
from opsdk.errors import InferenceError
from support import declare, make_op, values


def test_inference_gets_only_the_attrs_that_it_names():
    op = (
        declare(
            lambda x, n, wide: np.zeros(n, "f8" if wide else "f4"), attrs=["n: int", "wide: bool"]
        )
        .SetInferShapeFn(lambda x, n: [n])
        .SetInferDtypeFn(lambda x, **attrs: "float64" if attrs["wide"] else np.float32)
        .Build()
    )
    x = np.zeros(1)
    assert [op(x, n, wide).nbytes for n, wide in [(2, True), (3, True), (3, False)]] == [16, 24, 12]


def test_plans_tell_zero_from_minus_zero_and_see_a_changed_list():
    def shape(x, a, sizes):
        return (sizes[0] + int(np.signbit(a)),)

    op = (
        declare(c_kernel(""), attrs=["a: float", "sizes: list[int]"]).SetInferShapeFn(shape).Build()
    )
    x, sizes = np.zeros(1), [1]
    assert [op(x, 0.0, sizes).size, op(x, -0.0, sizes).size] == [1, 2]
    sizes[0] = 5
    assert op(x, 0.0, sizes).size == 5


@pytest.mark.parametrize("wrap", [lambda shapes: shapes, lambda shapes: [shapes]])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_vec_output_takes_a_list_of_shapes(wrap, parts):
    builder = declare(lambda x, n: np.split(x, n), outputs=[Vec("Parts")], attrs=["n: int"])
    op = builder.SetInferShapeFn(lambda x, n: wrap([(x[0] // n,)] * n)).Build()
    assert values(op(np.arange(4), parts)) == np.arange(4).reshape(parts, -1).tolist()


def test_a_gradient_is_inferred_like_its_input():
    inputs = [Grad("Out"), Vec("Xs"), Optional("B")]
    op = make_op(c_kernel(""), inputs, [Grad(Vec("Xs")), Grad(Optional("B"))])
    xs_grad, b_grad = op(np.ones(1), [np.ones(2, "f4"), np.ones(3, "f4")])
    assert ([(each.shape, each.dtype) for each in xs_grad], b_grad) == (
        [((2,), "f4"), ((3,), "f4")],
        None,
    )


def test_an_op_may_have_no_inputs(device):
    builder = declare(c_kernel("for (int i = 0; i < n; ++i) out[i] = i;"), [], attrs=["n: int"])
    op = builder.SetInferShapeFn(lambda n: (n,)).SetInferDtypeFn(lambda: int).Build()
    assert values(op(3)) == values(op(3, out=to_tensor([9, 9, 9], device))) == [0, 1, 2]


def test_a_python_kernel_sizes_an_output_from_the_data():
    op = declare(lambda x: x[x > 0]).SetInferShapeFn(lambda x: (-1,)).Build()
    assert values([op(np.array([1, -1, 2])), op(np.array([-1, -1, 2])), op([])]) == [
        [1, 2],
        [2],
        [],
    ]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (np.ones(3), r"must be float64 \(2,\), but the kernel returned float64 \(3,\)"),
        (np.ones(2, int), "returned int64 .* SetInferDtypeFn"),
        (None, "returned None"),
        ((np.ones(2), np.ones(2)), "must return 1 outputs, and returned 2"),
    ],
)
def test_a_result_is_checked_against_inference(returned, message):
    with pytest.raises(InferenceError, match=f"op: .*{message}"):
        make_op(lambda x: returned)(np.ones(2))


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ("ab", InferenceError),
        ([(1,), (1,)], InferenceError),
        ((-2,), ValueError),
        ((1 << 62, 4), ValueError),
        ((0, 1 << 62, 4), ValueError),
        ((1,) * 65, ValueError),
        ((1 << 50,), MemoryError),
    ],
)
def test_an_impossible_shape_is_refused_before_the_kernel(shape, error, device):
    op = declare(c_kernel("abort();")).SetInferShapeFn(lambda x: shape).Build()
    with pytest.raises(error, match="op: "):
        op(to_tensor([1.0], device))


def test_outputs_share_no_memory_with_inputs_or_each_other(device):
    op = declare(outputs=["A", "B"]).SetKernelFn(lambda x: (x, x[:2]), device.kind).Build()
    x = to_tensor([1, 2], device)
    a, b = op(x)
    opsdk.ops.sum([a, a], out=a)
    assert values([x, a, b]) == [[1, 2], [2, 4], [1, 2]]


def test_a_kernel_is_skipped_only_when_every_output_is_empty():
    calls = []

    def kernel(x):
        calls.append(x.shape)
        return x, x.sum()

    make_op(kernel, outputs=["A", "B"])(np.ones((0, 3)))
    op = declare(kernel, outputs=["A", "B"]).SetInferShapeFn(lambda x: [x, ()]).Build()
    assert values(op(np.ones(0))) == [[], 0]
    assert calls == [(0,)]


@pytest.mark.parametrize("first", [True, False])
def test_ctx_gives_the_device_the_stream_and_memory(first, device):
    def kernel(ctx, x):
        assert (ctx.device, ctx.stream) == (device, stream)
        doubled = opsdk.ops.sum([x, x], out=ctx.empty(x.shape, x.dtype))
        opsdk.ops.sum([doubled, x], out=ctx.outputs[0])

    op = (
        declare()
        .SetKernelFn(kernel if first else lambda x, ctx: kernel(ctx, x), device.kind)
        .Build()
    )
    with device.stream() as stream:
        assert values(op(to_tensor([1, 2], device))) == [3, 6]


def test_a_device_kernel_must_answer_on_its_device():
    op = declare().SetKernelFn(lambda x: x.to("npu:1"), "npu").Build()
    with pytest.raises(InferenceError, match="must be on npu:0"):
        op(to_tensor([1], "npu"))
