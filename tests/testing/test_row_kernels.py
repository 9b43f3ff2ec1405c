"""A row kernel is checked from its signature and its body alone."""

from dataclasses import replace

import numpy as np
import pytest

import opsdk
from opsdk.errors import SanitizerError
from opsdk.native import row_program
from opsdk.testing import CheckError, check_op
from support import declare, make_op, values

pytestmark = pytest.mark.once

TOTAL = "for (int i = 0; i < n; ++i) out += x[i];"


def check(op, **options):
    return check_op(op, devices=["cpu"], dtypes=["float64"], **options)


def assert_all_checked(report):
    assert not [each for each in report.skipped if each.what.startswith(("case", "values"))]


def test_labels_are_drawn_as_valid_indices_and_gradients_pass_to_the_second_order():
    kernel = opsdk.rowwise("(n),()->()", "out = x[label] * x[label] * x[n - 1];")
    op = declare(kernel, ["X", "Label"]).DeriveGrad().Build()
    assert_all_checked(check(op, cases=["1", "3x5", "2x3x5 broadcast"]))


def test_an_index_is_found_in_a_body_that_the_compiler_cannot_read():
    kernel = opsdk.rowwise("(n),()->()", "goto end; end: out = x[at];")
    assert_all_checked(check(make_op(kernel, ["X", "At"]), cases=["3x5"]))


@pytest.mark.parametrize("tie", ["n == 2 * h", "n == h && n % 4 == 0"])
def test_sizes_that_the_body_ties_together_are_found(tie):
    kernel = opsdk.rowwise("(n),(h)->()", f"OPSDK_CHECK({tie}); out = x[0] + y[0];")
    assert_all_checked(check(make_op(kernel, ["X", "Y"]), cases=["1", "3x67"]))


def test_tuned_code_that_drops_the_end_of_a_long_row_is_caught(monkeypatch):
    def traced(schema, types, rows, body, preamble, sound=row_program.traced):
        shortened = replace(body, text=body.text.replace("out +=", "if (i < 32) out +="))
        return sound(schema, types, rows, shortened, preamble)

    monkeypatch.setattr(row_program, "traced", traced)
    with pytest.raises(CheckError) as caught:
        check(make_op(opsdk.rowwise("(n)->()", TOTAL)))
    assert [(it.kind, it.shape) for it in caught.value.findings] == [("mismatch", (33,))]


def test_a_second_order_that_disagrees_with_the_first_is_caught():
    kernel = opsdk.rowwise("()->()", "acc_t s = stop_gradient(x); out = s * s + 2 * s * (x - s);")
    with pytest.raises(CheckError) as caught:
        check(declare(kernel).DeriveGrad().Build(), cases=["3x1"])
    assert [(it.kind, it.op) for it in caught.value.findings] == [("gradient", "op_grad_grad")]


def test_the_sanitizer_finds_a_pointer_that_leaves_its_row(device):
    kernel = opsdk.rowwise("(n),()->()", "memcpy(&out, x + at, sizeof out);")
    op, x = make_op(kernel, ["X", "At"]), opsdk.to_tensor(np.ones((2, 3)), device)
    with opsdk.sanitize():
        assert values(op(x, opsdk.to_tensor(2, device))) == [1, 1]
        with pytest.raises(SanitizerError, match="read element 6 of the input 'x'"):
            op(x, opsdk.to_tensor(3, device))


def test_a_body_that_leaves_its_row_on_every_call_does_not_pass_on_the_empty_ones():
    body = "for (int i = 0; i <= n; ++i) out[i] = x[i] * y[i];"
    op = make_op(opsdk.rowwise("(n),(n)->(n)", body), ["X", "Y"])
    with pytest.raises(CheckError, match="nothing could be run"):
        check(op, cases=["0x3,3", "3x5"])
    with pytest.raises(CheckError, match="out_of_bounds"):
        check(op, cases=["3x5"], reference=np.multiply)
