import json
import pickle
import subprocess

import numpy as np
import pytest

import opsdk
from gallery.kernels import (
    EACH,
    KERNELS,
    LEAKY,
    findings,
    in_c,
    in_python,
    leaky,
    single,
    with_gradient,
)
from opsdk import Grad
from opsdk.testing import CheckError, check_op
from support import declare, make_op, run_python

pytestmark = pytest.mark.once

X = np.array([-1, 2, -3], np.float32)


def test_a_finding_names_the_smallest_shape_and_the_element():
    op = in_c(f"{EACH} out[i] = i == 300 ? 0 : {LEAKY};")
    (finding,) = findings(op, devices="npu")
    assert (finding.kind, finding.op, finding.device) == ("mismatch", "leaky_relu", "npu:0")
    assert (finding.dtype, finding.shape) == ("float32", (301,))
    assert (finding.slot, finding.element) == ("out", 300)
    assert "out[300] is 0.0, but the reference gives" in finding.message


@pytest.mark.parametrize(
    "name", ["vector_tail", "gradient_one_percent_off", "attr_ignored", "abort"]
)
def test_the_line_in_a_finding_reproduces_it(name):
    op = KERNELS[name].broken()
    finding = findings(op, devices="cpu", dtypes="float32")[0]
    with pytest.raises(CheckError) as caught:
        eval(finding.repro, {"opsdk": opsdk, "leaky_relu": op})
    assert caught.value.findings == [finding]


def test_a_kernel_whose_own_streams_race_is_nondeterministic():
    def kernel(x):
        with x.device.stream():
            doubled = opsdk.ops.sum([x, x])
        return opsdk.ops.sum([doubled, x])

    op = opsdk.build_op("triple").Inputs(["X"]).Outputs(["Out"])
    op = op.SetKernelFn(kernel, device="npu").Build()
    (finding,) = findings(op, devices="npu", dtypes="float32", cases="18")
    assert (finding.kind, "two streams race" in finding.message) == ("nondeterministic", True)


def test_a_bug_in_one_dtype_is_laid_at_that_dtype():
    assert {each.dtype for each in findings(KERNELS["float16_only"].broken())} == {"float16"}


def test_a_fault_of_the_grad_op_is_laid_at_the_grad_op():
    assert findings(KERNELS["gradient_overrun"].broken(), devices="cpu")[0].op == "leaky_relu_grad"
    assert {each.op for each in findings(KERNELS["second_order"].broken())} == {"cube_grad_grad"}


def test_the_error_is_an_assertion_that_survives_pickling_and_json():
    with pytest.raises(AssertionError, match="unwritten_output in leaky_relu on cpu") as caught:
        check_op(KERNELS["last_element_in_python"].broken(), (X,))
    assert pickle.loads(pickle.dumps(caught.value)).findings == caught.value.findings
    assert json.loads(json.dumps(caught.value.report.to_json()))["findings"][0]["element"] == 2


def test_given_arguments_are_left_alone_and_may_be_on_a_device():
    x = X.copy()
    assert findings(KERNELS["input_written_in_python"].broken(), args=(x,))
    assert x.tolist() == X.tolist()
    report = check_op(in_python(leaky), (opsdk.to_tensor(X, "npu"),), {"alpha": 0.5})
    assert report.passed == {("cpu", "float32"): 1}


def test_kwargs_alone_fix_the_attrs_of_generated_cases():
    op = KERNELS["attr_ignored"].broken()
    assert not findings(op, kwargs={"alpha": 0.01}, devices="cpu")
    assert findings(op, kwargs={"alpha": 0.02}, devices="cpu", cases="18")


def test_the_report_says_what_was_not_checked():
    report = check_op(make_op(single(lambda x: x + 1)), skip=["alias"])
    assert {skip.what for skip in report.skipped} == {
        "alias",
        "values",
        "gradients",
        "npu:0",
        "xpu:0",
    }
    assert "values: there is no reference" in str(report)


def test_the_report_names_an_input_that_matters_and_has_no_gradient():
    def constants(forward, backward):
        grad = make_op(single(backward), ["X", "Y", Grad("Out")], [Grad("X")], name="grad")
        report = check_op(declare(single(forward), ["X", "Y"]).SetGradOp(grad).Build())
        return [skip.what for skip in report.skipped if "a constant" in skip.why]

    assert constants(lambda x, y: x * y, lambda x, y, g: y * g) == ["gradient of 'y' in op"]
    assert not constants(lambda x, y: x * (y > 0), lambda x, y, g: g * (y > 0))


def test_a_kernel_that_needs_an_integer_input_is_told_of_examples():
    op = make_op(single(opsdk.c_kernel("out[0] = x[index[0]];")), ["X", "Index"])
    assert "give args or SetExamplesFn" in findings(op, devices="cpu", cases="1")[0].message


def test_an_op_on_which_nothing_can_be_run_fails():
    def refuses(x):
        raise ValueError("x must be a 7 by 7 matrix")

    with pytest.raises(CheckError, match=r"nothing could be run: .*7 by 7"):
        check_op(make_op(single(refuses)))
    with pytest.raises(CheckError, match="nothing could be run: the op has no kernel"):
        check_op(in_python(leaky), devices="npu")


def test_a_kernel_that_trips_is_not_taken_to_refuse():
    op = in_python(lambda x, alpha: leaky(x, alpha) + 0 * x[0])
    assert "IndexError" in findings(op, cases="scalar")[0].message


def test_a_listed_dtype_that_does_not_compile_is_a_finding():
    assert "did not build" in findings(in_c("no such statement;"), devices="cpu")[0].message


def test_a_kernel_that_hangs_is_a_finding():
    op = in_c("for (volatile int forever = 1; forever;) continue;")
    op(X[:0])  # Compiles it, but does not run it.
    (finding,) = findings(op, args=(X,), timeout=1)
    assert (finding.kind, finding.message) == ("crash", "the op had not finished after 1 s")


def test_the_caller_outlives_a_python_kernel_that_crashes():
    done = run_python("""
        import ctypes, opsdk
        kernel = opsdk.dispatch_types("float32")(lambda x: ctypes.string_at(8))
        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()
        try:
            opsdk.testing.check_op(op)
        except AssertionError as error:
            print(error.findings[0].message)
    """)
    assert done.stdout == "the op ended the process by SIGSEGV\n"


def test_examples_take_the_place_of_generated_cases():
    def examples(rng, dtype):
        yield (rng.random((4, 4)).astype(dtype),), {}
        yield (), {"x": np.eye(2, dtype=dtype)}

    builder = declare(single(np.linalg.inv)).SetExamplesFn(examples, vary=False)
    report = check_op(builder.Build(), reference=np.linalg.pinv)
    assert report.passed == {("cpu", "float32"): 2}
    assert "other values and attrs: the examples have vary=False" in str(report)
    (finding,) = findings(builder.Build(), reference=np.transpose)
    assert 'cases=["example 1"]' in finding.repro


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"args": X}, "args must be a tuple"),
        ({"args": (X, 1.0, 2.0)}, "at most 2 arguments"),
        ({"kwargs": {"beta": 1}}, "no attr 'beta'"),
        ({"devices": ["tpu"]}, "no device 'tpu'"),
        ({"dtypes": ["float8"]}, "not a dtype"),
        ({"cases": ["3 by 5"]}, "no case '3 by 5'"),
        ({"skip": ["crash"]}, "skip takes"),
        ({"timeout": 0}, "timeout must be positive"),
        ({"reference": lambda: 0}, "the reference takes"),
        ({"reference": X}, "reference must be a function"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(opsdk.errors.OpError, match=cause):
        check_op(in_python(leaky), **options)


def test_a_kernel_may_use_jax_which_cannot_be_forked():
    done = run_python("""
        import jax.numpy as jnp, numpy as np, opsdk
        jnp.ones(3).block_until_ready()
        kernel = lambda x: np.asarray(jnp.abs(x))
        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"]).SetKernelFn(kernel).Build()
        print(opsdk.testing.check_op(op, (np.float32([-1, 2]),), reference=abs, timeout=20))
    """)
    assert "op: passed" in done.stdout
    assert "the checks cannot fork" in done.stdout


def test_a_gradient_in_a_half_type_alone_is_checked_through_the_reference():
    def backward(x, out_grad, alpha):
        return 1.05 * np.where(x > 0, out_grad, alpha * out_grad)

    op = with_gradient(backward, opsdk.dispatch_types("float16"))
    assert [finding.kind for finding in findings(op, cases="18")] == ["gradient"]


def test_the_report_names_a_branch_that_no_case_reached():
    op = in_c(f"if (x_ndim == x_numel + 77) abort(); {EACH} out[i] = {LEAKY};")
    report = check_op(op, devices="cpu")
    (unreached,) = [skip for skip in report.skipped if "no case reached" in skip.why]
    assert "abort()" in unreached.why


def test_a_race_is_a_finding_of_its_own_kind_and_can_be_skipped():
    op = in_c(f"data_t t; OPSDK_PARALLEL_FOR(i, x_numel) {{ t = {LEAKY}; out[i] = t; }}")
    assert [finding.kind for finding in findings(op, devices="cpu", cases="8")] == ["race"]
    assert not findings(op, devices="cpu", cases="8", skip="race")


def test_an_impure_kernel_is_told_why_it_matters():
    op = make_op(single(lambda x: x + np.random.random()))
    (finding,) = findings(op)
    assert finding.kind == "nondeterministic"
    assert "uses `random`. Under jit" in finding.message


def test_a_kernel_whose_result_depends_on_earlier_calls_is_impure():
    largest = [0]

    def kernel(x):
        largest[0] = max(largest[0], x.size)
        return x + largest[0]

    (finding,) = findings(make_op(single(kernel)))
    assert "before the other cases, the same call gave" in finding.message


def test_the_time_that_another_process_takes_is_no_hang():
    waits = [["sleep", "2"]]

    def builds_once(x):
        while waits:
            subprocess.run(waits.pop(), check=True)
        return -x

    assert check_op(make_op(single(builds_once)), (X,), timeout=1).ok
