"""What an author sees of the compiler: errors with lines, and gradients for each kind of slot."""

import numpy as np
import pytest

import opsdk
from opsdk.compiler.source import MOST_CHARACTERS, MOST_NESTING
from opsdk.errors import OpError
from support import declare

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("out = x[0] +* ;", "syntax error"),
        ("while (out < 9) out += 1 + fabs(x[0]);", "for \\(int i"),
        ("out = lgamma(x[0]);", "stop_gradient"),
        ("out = mystery(x[0]);", "mystery"),
    ],
)
def test_what_cannot_be_derived_is_refused_with_its_line(statement, reason):
    kernel = opsdk.rowwise("(n)->()", f"out = 0;\n{statement}\nout += 1;")
    with pytest.raises(OpError, match=reason) as raised:
        declare(kernel).DeriveGrad().Build()
    assert statement in str(raised.value)
    assert "test_ops.py" in str(raised.value)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        pytest.param(" " * MOST_CHARACTERS + "out = 1;", f"limit is {MOST_CHARACTERS}", id="size"),
        pytest.param("{" * (MOST_NESTING + 1), f"more than {MOST_NESTING} deep", id="nesting"),
        pytest.param(")" * 5000 + "x[" * 5000, f"more than {MOST_NESTING} deep", id="unbalanced"),
    ],
)
def test_a_body_past_the_limits_is_refused_at_once(body, reason):
    with pytest.raises(OpError, match=reason):
        opsdk.rowwise("(n)->()", body)


@pytest.mark.parametrize("start", ["", "goto on; on:"], ids=["tuned", "plain"])
def test_an_index_out_of_range_names_its_line_and_its_slot(start):
    kernel = opsdk.rowwise("(n)->()", f"{start};\nout = x[(int)x[0]];")
    op = declare(kernel).Build()
    assert op(np.array([1.0, 5.0])) == 5
    for index in 2, -1:
        with pytest.raises(OpError, match=f"line 2 .* index {index} is outside 'x'"):
            op(np.array([index, 5.0]))


@pytest.mark.parametrize("element", ["*(x + k)", "(x + 1)[k - 1]", "pick(x, k)"])
def test_a_pointer_is_checked_in_a_loop_that_ends_early(element):
    body = f"for (int i = 0; i < n; ++i) {{ int k = x[i]; if (!k) break; out += {element}; }}"
    preamble = "static acc_t pick(const acc_t row[], int k) { return row[k]; }" * ("pick" in body)
    op = declare(opsdk.rowwise("(n)->()", body, preamble=preamble)).Build()
    with pytest.raises(OpError, match="index 7 is outside 'x'"):
        op(np.array([1.0, 7.0]))


def test_a_branch_that_is_not_taken_stays_within_an_empty_matrix():
    body = "for (int i = 0; i < n; ++i) out += m > 0 ? x[0][i] * x[m - 1][i] : 1;"
    op = declare(opsdk.rowwise("(m,n)->()", body)).DeriveGrad().Build()
    empty = np.zeros((0, 3_000_000))
    assert op(empty) == 3_000_000
    assert op.grad_op(empty, np.ones(())).shape == empty.shape


def test_an_elementwise_gradient_follows_a_vec_an_optional_and_attrs():
    body = """
        for (int k = 0; k < x_size; ++k) out += weights[k] * x[k] * x[k];
        if (has_scale) out *= scale;
        if (strcmp(mode, "mean") == 0) out /= x_size;"""
    inputs, attrs = [opsdk.Vec("X"), opsdk.Optional("Scale")], ["weights: list[float]", "mode: str"]
    grad = declare(opsdk.elementwise(body), inputs, attrs=attrs).DeriveGrad().Build().grad_op
    x, scale, seed = [np.array([1.0, 2.0]), np.array([3.0, 4.0])], np.array([10.0]), np.ones(2)

    x_grad, scale_grad = grad(x, scale, seed, [1.0, 2.0], "mean")
    np.testing.assert_array_equal(x_grad, [[10, 20], [60, 80]])
    np.testing.assert_array_equal(scale_grad, [27.5])
    x_grad, scale_grad = grad(x, None, seed, [1.0, 2.0], "sum")
    np.testing.assert_array_equal(x_grad, [[2, 4], [12, 16]])
    assert scale_grad is None
    with pytest.raises(OpError, match="index 1 is outside 'weights'"):
        grad(x, None, seed, [1.0], "sum")


@pytest.mark.parametrize("body", ["out = x * x;", "out *= x;", "x *= x;"])
def test_an_update_in_place_has_a_gradient_by_either_name(body):
    op = declare(opsdk.elementwise(body)).SetInplaceMap({"X": "Out"}).DeriveGrad().Build()
    np.testing.assert_array_equal(op.grad_op(np.array([1.0, 3.0]), np.ones(2)), [2, 6])


def test_an_integer_output_takes_no_gradient_when_the_input_is_a_vec():
    body = "for (int k = 0; k < x_size; ++k) out += x[k];\nis_big = out > 9;"
    builder = declare(opsdk.elementwise(body), [opsdk.Vec("X")], ["Out", "IsBig"])
    op = builder.SetInferDtypeFn(lambda x: [x[0], "int32"]).DeriveGrad().Build()
    np.testing.assert_array_equal(op.grad_op([np.ones(1), np.ones(1)], [3.0]), [[3], [3]])
