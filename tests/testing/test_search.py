"""Faults that show only for some shapes, attrs, values or indices. Each has a sound twin."""

import numpy as np
import pytest

import opsdk
from gallery.kernels import EACH, findings, single
from opsdk import Optional, Vec
from opsdk.errors import enforce
from opsdk.testing import CheckError, check_op
from support import declare

pytestmark = pytest.mark.once


def found(builder, reference, **options):
    return findings(builder.Build(), reference=reference, devices="cpu", **options)


def assert_only_the_wrong_one_fails(wrong, right, case, **declaration):
    (finding,) = found(declare(single(wrong), **declaration), right)
    assert finding.kind == "mismatch"
    assert case in finding.repro
    assert not found(declare(single(right), **declaration), right)


def softmax(x, top=None):
    enforce(x.ndim and x.size, "softmax needs a row")
    exps = np.exp(x - (x.max(-1, keepdims=True) if top is None else top))
    return exps / exps.sum(-1, keepdims=True)


def normalized(x, least=1e-12):
    return x / np.maximum(np.sqrt(np.square(x).sum(keepdims=True)), least)


def rows(rng, dtype):
    yield (rng.standard_normal((3, 5)).astype(dtype),), {}


def twice(x):
    return 2 * x


UNARY = {
    "64x64": (lambda x: x * (2 if x.size % 4096 or x.ndim < 2 else 1), twice),
    "2x2x3x2x2": (lambda x: x * (2 + (x.ndim > 4)), twice),
    "90001": (lambda x: x * (2 + (x.size > 90_000)), twice),
    "thresholds": (lambda x: np.where((x > 7000) & (x < 7100), x, 2 * x), twice),
    "sunken": (
        lambda x: softmax(x, np.max(np.atleast_1d(x), -1, keepdims=True, initial=0)),
        softmax,
    ),
    "zero": (lambda x: normalized(x, 0), normalized),
    "large": (lambda x: np.where(np.isfinite(x), x.astype(np.int32).astype(x.dtype), x), np.trunc),
}


@pytest.mark.parametrize("case", UNARY)
def test_a_fault_at_one_size_or_magnitude_is_found(case):
    wrong, right = UNARY[case]
    (finding,) = found(declare(single(wrong)), right)
    assert finding.kind == "mismatch"
    assert case in finding.repro
    assert not found(declare(single(right)), right)


def test_integers_that_a_double_cannot_hold_are_tried():
    def through_doubles(x):
        return np.where(np.abs(x // 2) < 2**61, x.astype(float).astype(x.dtype), x)

    (finding,) = found(declare(opsdk.dispatch_types("int64")(through_doubles)), np.copy)
    assert "large" in finding.repro


def flipped(x, axis):
    enforce(-x.ndim <= np.min(axis, initial=0) and np.max(axis, initial=0) < x.ndim, "no such axis")
    return np.flip(x, axis).copy()


@pytest.mark.parametrize(
    ("attr", "wrong", "right", "case"),
    [
        ("axis: int = -1", lambda x, axis: flipped(x, -1), flipped, "axis=0"),
        ("axis: list[int] = [0]", lambda x, axis: flipped(x, axis[:1]), flipped, "axis=[0,1]"),
        (
            "slope: float = 0.1",
            lambda x, slope: np.maximum(x, slope * x),
            lambda x, slope: np.where(x > 0, x, slope * x),
            "slope=2.5",
        ),
    ],
)
def test_an_attr_of_any_type_is_varied(attr, wrong, right, case):
    assert_only_the_wrong_one_fails(wrong, right, case, attrs=[attr])


def test_a_string_attr_takes_the_strings_in_the_kernel():
    body = f'{EACH} out[i] = strcmp(mode, "negated") ? x[i] : 1 - x[i];'
    builder = declare(single(opsdk.c_kernel(body)), attrs=['mode: str = "same"'])
    op, reference = builder.Build(), lambda x, mode: x if len(mode) == 4 else -x
    (finding,) = findings(op, reference=reference, devices="cpu")
    with pytest.raises(CheckError) as caught:
        eval(finding.repro, {"opsdk": opsdk, "op": op, "reference": reference})
    assert caught.value.findings == [finding]
    assert "negated" in finding.repro


def test_attrs_are_tried_alone_and_together():
    def right(x, a, b, c):
        return x + a + 2 * b + 4 * c

    flags = {"attrs": [f"{name}: bool = False" for name in "abc"]}
    assert_only_the_wrong_one_fails(
        lambda x, a, b, c: right(x, a and b, b, c), right, "a=", **flags
    )
    assert_only_the_wrong_one_fails(
        lambda x, a, b, c: right(x, a, b, c and (b or not a)), right, "a=true c=true", **flags
    )


def test_a_lower_bound_is_not_set_above_an_upper_one():
    kernel = single(lambda x, low, high: np.maximum(np.minimum(x, high), low))
    builder = declare(kernel, attrs=["low: float = -1", "high: float = 1"])
    assert not found(builder, lambda x, low, high: np.clip(x, low, high))


def test_each_optional_is_left_out_alone():
    def right(x, scale, bias):
        enforce(all(it is None or it.shape == x.shape for it in (scale, bias)), "one shape")
        return x * (1 if scale is None else scale) + (0 if bias is None else bias)

    def wrong(x, scale, bias):
        return right(x, scale, None if scale is None else bias)

    inputs = ["X", Optional("Scale"), Optional("Bias")]
    assert_only_the_wrong_one_fails(wrong, right, "without:scale", inputs=inputs)


def test_a_vec_is_tried_in_several_lengths():
    def total(xs):
        return np.sum(xs, axis=0)

    assert_only_the_wrong_one_fails(lambda xs: total(xs[:4]), total, "xs*5", inputs=[Vec("Xs")])


def test_a_kernel_that_takes_unequal_shapes_for_equal_is_found():
    body = f"{EACH} out[i] = x[i] + y[i];"
    (finding,) = found(declare(single(opsdk.c_kernel(body)), ["X", "Y"]), np.add)
    assert (finding.kind, finding.slot) == ("out_of_bounds", "y")
    assert "have the op refuse it" in finding.message


def test_examples_are_varied_unless_the_author_says_not_to():
    builder = declare(single(lambda x: softmax(x, 0)))
    (finding,) = found(builder.SetExamplesFn(rows), softmax)
    assert "vary=False" in finding.message
    assert not found(builder, softmax, cases=["example 1"])
    assert not found(builder, softmax, args=(np.ones(3, np.float32),))
    assert not found(builder.SetExamplesFn(rows, vary=False), softmax)


@pytest.mark.parametrize(
    ("check", "case"), [("at < x_numel", "index:-1"), ("0 <= at && at <= x_numel", "index:9")]
)
def test_an_index_is_tried_beyond_both_ends(check, case):
    def examples(rng, dtype):
        yield (rng.random(9).astype(dtype), rng.integers(9, size=4)), {}

    body = f"""for (int64_t i = 0; i < index_numel; ++i) {{
        int64_t at = index[i];
        OPSDK_CHECK({check}, "no such element");
        out[i] = x[at];
    }}"""
    builder = declare(single(opsdk.c_kernel(body)), ["X", "Index"]).SetExamplesFn(examples)
    (finding,) = found(builder.SetInferShapeFn(lambda x, index: index), lambda x, index: x[index])
    assert finding.kind == "out_of_bounds"
    assert case in finding.repro


def test_a_strided_out_is_tried():
    body = f'OPSDK_CHECK(x_ndim == 1, "1-d"); {EACH} out[i] = 2 * x[i * x_strides[0]];'
    builder = declare().SetKernelFn(single(opsdk.c_kernel(body)), layout="elementwise")
    (finding,) = found(builder, twice, cases=["8"])
    assert (finding.kind, finding.message[:18]) == ("layout", "with a sliced out=")


@pytest.mark.parametrize(
    ("case", "cause"),
    [("8 beta=1", "has no 'beta'"), ("8 k=one", "JSON"), ("example 1", "no examples")],
)
def test_a_case_that_does_not_fit_the_op_is_refused(case, cause):
    op = declare(single(lambda x, k: k * x), attrs=["k: int = 2"]).Build()
    with pytest.raises(opsdk.errors.InvalidArgumentError, match=cause):
        check_op(op, cases=[case])


def test_the_search_can_be_left_out_and_the_report_says_so():
    wrong, right = UNARY["large"]
    report = check_op(declare(single(wrong)).Build(), reference=right, search=False)
    assert "other values and attrs: search=False" in str(report)
