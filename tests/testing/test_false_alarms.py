"""Correct ops that are easy to accuse."""

import numpy as np
import pytest

import opsdk
from opsdk import Grad, LoD, Optional, Vec
from opsdk.errors import enforce
from opsdk.testing import check_op
from support import declare

pytestmark = pytest.mark.once

floats = opsdk.dispatch_floating_and_half_types

CASES = ["1", "3x5", "67 positive", "67 wide", "67 special", "67 infinite", "67 nan"]


def widely(function):
    """As a kernel for half types would be written: in float32, rounded once."""

    def kernel(*arrays):
        dtype = arrays[0].dtype
        wide = (each.astype(np.promote_types(dtype, np.float32)) for each in arrays)
        return np.asarray(function(*wide)).astype(dtype)

    return kernel


def softmax(x):
    enforce(x.ndim and x.shape[-1], "softmax needs a last axis")
    exps = np.exp(x - x.max(-1, keepdims=True))
    return exps / exps.sum(-1, keepdims=True)


def checked_log(x):
    enforce((x > 0).all(), "x must be positive")
    return np.log(x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# A function, and its gradient from x, out and out_grad.
UNARY = {
    "relu": (lambda x: np.maximum(x, 0), lambda x, y, g: g * (x > 0)),
    "abs": (np.abs, lambda x, y, g: g * np.sign(x)),
    "floor": (np.floor, lambda x, y, g: 0 * g),
    "relu6": (lambda x: np.clip(x, 0, 6), lambda x, y, g: g * ((x > 0) & (x < 6))),
    "sqrt": (np.sqrt, lambda x, y, g: g / (2 * y)),
    "log": (np.log, lambda x, y, g: g / x),
    "checked_log": (checked_log, lambda x, y, g: g / x),
    "reciprocal": (lambda x: 1 / x, lambda x, y, g: -g * y * y),
    "exp": (np.exp, lambda x, y, g: g * y),
    "tan": (np.tan, lambda x, y, g: g * (1 + y * y)),
    "fast_sine": (lambda x: np.sin(30 * x), lambda x, y, g: 30 * g * np.cos(30 * x)),
    "tanh": (np.tanh, lambda x, y, g: g * (1 - y * y)),
    "softplus": (lambda x: np.logaddexp(0, x), lambda x, y, g: g * sigmoid(x)),
    "shifted": (lambda x: x + 1000, lambda x, y, g: g),
    "softmax": (softmax, lambda x, y, g: y * (g - (g * y).sum(-1, keepdims=True))),
    "identity": (lambda x: x, lambda x, y, g: g),
}


def unary(name, dispatch):
    forward, backward = UNARY[name]
    grad = declare(dispatch(widely(backward)), ["X", "Out", Grad("Out")], [Grad("X")], name="grad")
    builder = declare(dispatch(widely(forward)), name=name).SetGradOp(grad.Build())
    return builder.SetReferenceFn(lambda x: forward(x.astype(float))).Build()


@pytest.mark.parametrize("name", UNARY)
def test_kinks_poles_domains_and_half_types_are_no_fault(name):
    assert min(check_op(unary(name, floats), cases=CASES).passed.values()) >= 4


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ["relu", "floor", "tan", "softplus", "shifted", "softmax"])
def test_nor_are_they_with_no_wider_kernel_to_differentiate(name, dtype):
    assert min(check_op(unary(name, opsdk.dispatch_types(dtype)), cases=CASES).passed.values()) >= 4


@pytest.mark.parametrize("name", ["relu", "abs", "floor", "sqrt"])
def test_any_gradient_will_do_exactly_at_a_kink(name):
    assert check_op(unary(name, floats), (np.array([-1.0, 0.0, 0.0, 1.0, 2.5]),)).ok


def test_a_sum_may_add_in_another_order():
    body = """acc_t sum = 0;
        for (int64_t i = x_numel; i--;) sum += OPSDK_LOAD(x, i);
        OPSDK_STORE(out, 0, sum);"""
    builder = declare(floats(opsdk.c_kernel(body))).SetInferShapeFn(lambda x: ())
    assert check_op(builder.Build(), reference=widely(np.sum), devices="npu").ok


def test_a_formula_may_cancel_where_its_reference_does_not():
    gelu = "out = 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)));"

    def reference(x):
        return x * sigmoid(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))

    op = declare(floats(opsdk.elementwise(gelu))).Build()
    assert check_op(op, reference=widely(reference), devices="cpu").ok


def test_an_op_that_rejects_inputs_is_tried_on_the_rest():
    kernel = opsdk.elementwise('OPSDK_CHECK(x >= 0, "x is negative"); out = sqrt(x);')
    op = declare(opsdk.dispatch_types("float32")(kernel)).SetReferenceFn(np.sqrt).Build()
    report = check_op(op, devices=["cpu", "npu"])
    assert min(report.passed.values()) >= 15
    assert any("x is negative" in skip.why for skip in report.skipped)


def test_a_kernel_that_lists_no_dtypes_need_not_suit_them_all():
    report = check_op(declare(lambda x: x / 2).SetReferenceFn(lambda x: 0.5 * x).Build())
    assert report.passed["cpu", "float32"]
    assert not report.passed["cpu", "int8"]
    assert "lists no dtypes" in str(report)


def test_complex_gradients_are_conjugated():
    def square(backward):
        grad = declare(opsdk.dispatch_complex_types(backward), ["X", Grad("Out")], [Grad("X")])
        return (
            declare(opsdk.dispatch_complex_types(lambda x: x * x)).SetGradOp(grad.Build()).Build()
        )

    assert check_op(square(lambda x, out_grad: 2 * np.conj(x) * out_grad)).ok
    with pytest.raises(opsdk.testing.CheckError, match="the gradient of x"):
        check_op(square(lambda x, out_grad: 2 * x * out_grad))


def test_every_form_of_slot_is_generated():
    def kernel(xs, bias, x, x_lod, scale):
        lengths = np.diff(x_lod).astype(x.dtype)
        return [each * scale for each in xs], lengths + (0 if bias is None else bias.sum())

    inputs = [Vec("Xs"), Optional("Bias"), "X", LoD("X")]
    builder = declare(
        opsdk.dispatch_floating_types(kernel), inputs, [Vec("Ys"), "Lengths"], ["scale: float"]
    )
    builder.SetInferShapeFn(lambda xs, bias, x, x_lod: [xs, (x_lod[0] - 1,)])
    assert min(check_op(builder.SetReferenceFn(kernel).Build()).passed.values()) >= 20


def test_a_broadcast_gradient_is_summed():
    single = opsdk.dispatch_types("float32")
    backward = single(lambda x, y, out_grad: (y * out_grad, x * out_grad))
    grad = declare(backward, ["X", "Y", Grad("Out")], [Grad("X"), Grad("Y")], name="grad").Build()
    op = declare(single(opsdk.elementwise("out = x * y;")), ["X", "Y"]).SetGradOp(grad).Build()
    report = check_op(op, reference=np.multiply, devices="cpu", cases=["2x3x5 broadcast"])
    assert report.passed == {("cpu", "float32"): 1}
    assert not any(skip.what == "gradient of op" for skip in report.skipped)


def test_an_op_with_no_inputs_is_run_on_the_host():
    builder = declare(lambda n: np.arange(n), [], attrs=["n: int"]).SetInferShapeFn(lambda n: (n,))
    op = builder.SetInferDtypeFn(lambda: np.int64).SetReferenceFn(lambda n: list(range(n))).Build()
    (place,) = check_op(op).passed
    assert place[0] == "cpu"


def test_a_kernel_that_calls_erf_is_compared_with_its_decomposition_on_a_scalar():
    op = declare(opsdk.elementwise("out = erf(x / 2);")).Build()
    report = check_op(op, devices="cpu", dtypes="float64", cases="scalar")
    assert "decomposition" not in str(report)
