import runpy
from functools import cache

import numpy as np
import pytest

import opsdk
from support import ROOT, assert_same_bits, run_python, values

EXAMPLES = ROOT / "docs" / "examples"

INTEGRAL = {"int8", "uint8", "int16", "int32", "int64"}
FLOATING = {"float32", "float64"}
COMPLEX = {"complex64", "complex128"}
ACCEPTED = {
    "dispatch_test_integer": INTEGRAL,
    "dispatch_test_complex": COMPLEX,
    "dispatch_test_float_and_integer": FLOATING | INTEGRAL,
    "dispatch_test_float_and_complex": FLOATING | COMPLEX,
    "dispatch_test_float_and_integer_and_complex": FLOATING | INTEGRAL | COMPLEX,
}


@cache
def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("demo", "30 of 30 results match"),
        ("dispatch_ops", "no kernel for float64 on cpu"),
        ("nms", "[1 2]"),
        ("rms_norm", "[[0.8485"),
        ("sequence_pool", "[[2.]\n [7.]]"),
        ("swiglu", "[["),
        ("adam", "[ "),
    ],
)
def test_each_example_runs_as_a_script(name, printed):
    assert printed in run_python(EXAMPLES / f"{name}.py").stdout


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_dispatch_op_takes_exactly_its_dtypes(name, device):
    op, accepted = example("dispatch_ops")[name], set()
    for dtype in opsdk.dtypes.ALL:
        x = np.arange(6).reshape(2, 3).astype(dtype)
        if dtype.name in ACCEPTED[name]:
            assert_same_bits(op(opsdk.to_tensor(x, device)), x)
            accepted.add(dtype.name)
        else:
            with pytest.raises(NotImplementedError, match=f"{name}: no kernel for {dtype.name} "):
                op(opsdk.to_tensor(x, device))
    assert accepted == ACCEPTED[name]


def test_swiglu_and_its_gradient_have_known_values(device):
    ops = example("swiglu")
    gate, up, ones = (opsdk.to_tensor(v, device) for v in ([0.0, np.log(3)], [5.0, 2.0], [1.0, 1]))
    assert values(ops["swiglu"](gate, up)) == pytest.approx([0, 1.5 * np.log(3)])
    gate_grad, up_grad = values(ops["swiglu_grad"](gate, up, ones))
    assert gate_grad == pytest.approx([2.5, 1.5 * (1 + np.log(3) / 4)])
    assert up_grad == pytest.approx([0, 0.75 * np.log(3)])


def test_rms_norm_grad_matches_finite_differences():
    rms_norm = example("rms_norm")["rms_norm"]
    x, weight, out_grad, dx, dw = np.random.default_rng(0).standard_normal((5, 3, 7))
    x_grad, weight_grad = rms_norm.grad_op(x, weight[0], out_grad, 1e-6)

    def loss(step):
        return np.sum(rms_norm(x + step * dx, weight[0] + step * dw[0]) * out_grad)

    slope = np.sum(x_grad * dx) + np.sum(weight_grad * dw[0])
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-6)


def test_nms_keeps_the_best_of_each_cluster(device):
    boxes = opsdk.to_tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]], device)
    scores = opsdk.to_tensor([0.8, 0.9, 0.7], device)
    nms = example("nms")["nms"]
    assert values(nms(boxes, scores)) == [1, 2]
    assert values(nms(boxes, scores, threshold=0.9)) == [1, 0, 2]
    assert values(nms(boxes[:0], scores[:0])) == []


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("sum", [[4], [0], [21]]), ("mean", [[2], [0], [7]]), ("max", [[3], [0], [9]])],
)
def test_sequence_pool_follows_the_lod(mode, expected, device):
    x = opsdk.to_tensor([[1.0], [3], [5], [9], [7]], device, lod=[[0, 2, 2, 5]])
    assert values(example("sequence_pool")["sequence_pool"](x, mode=mode)) == expected


def test_adam_finds_a_minimum_in_place():
    param = np.zeros(2)
    example("adam")["minimise"](lambda x: 2 * (x - [3, -1]), param, steps=400)
    assert param == pytest.approx([3, -1], abs=1e-4)
