"""What a caller sees of `opsdk.decompose`: arguments, failures, refusals and gradients."""

import inspect
import pickle

import array_api_strict
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import opsdk
from decomposition.libraries import assert_same, by_jax32, by_numpy, by_strict, by_torch, listed
from opsdk import ops
from opsdk.errors import InvalidArgumentError, OpError, OutOfRangeError, UnimplementedError
from support import declare, make_op, run_python, values

pytestmark = pytest.mark.once

LIBRARIES = [by_numpy, by_torch, by_jax32, by_strict]
X = np.float32([[1, -2, 3], [4, 5, -6]])

scale = make_op(opsdk.elementwise("out = k * x + y;"), ["X", "Y"], attrs=["k: float = 2"])
pick = declare(opsdk.rowwise("(n),()->()", "out = x[at];"), ["X", "At"]).DeriveGrad().Build()


def test_it_has_the_ops_parameters_and_pickles():
    function = pickle.loads(pickle.dumps(opsdk.decompose(scale)))
    assert str(inspect.signature(function)) == "(x, y, k: float = 2.0)"
    assert values(function([1.0, 2.0], y=1, k=3)) == [4, 7]


@pytest.mark.parametrize("array", [np.asarray, torch.tensor, jnp.asarray, array_api_strict.asarray])
def test_numbers_and_numpys_arrays_join_those_of_any_library(array):
    x = array(X)
    for y in 0.5, X[0]:
        out = opsdk.decompose(scale)(x, y)
        assert (type(out), out.dtype) == (type(x), x.dtype)
        assert_array_equal(np.asarray(out), scale(X, y))


def test_a_number_that_jit_traces_is_still_a_number():
    out = jax.jit(opsdk.decompose(scale))(3.0, jnp.ones(2, jnp.bfloat16))
    assert (out.dtype, values(out)) == (jnp.bfloat16, [7, 7])


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_an_output_is_new_memory_even_if_the_op_works_in_place(array):
    kernel = opsdk.elementwise("copy = y; x += 1;")
    op = declare(kernel, ["X", "Y"], ["Out", "Copy"]).SetInplaceMap({"X": "Out"}).Build()
    x, y = array([1.0, 2.0]), array([5.0])
    out, copy = opsdk.decompose(op)(x, y)
    copy[0] = 0
    assert values([x, y, out, copy]) == [[1, 2], [5], [2, 3], [0, 5]]


@pytest.mark.parametrize("by", LIBRARIES)
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_it_follows_a_vec_an_optional_and_each_kind_of_attr(by, mode):
    body = """
        for (int k = 0; k < x_size; ++k) out += weights[k] * x[k] * x[k];
        if (has_shift && flag) out += shift * steps;
        if (strcmp(mode, "mean") == 0) out /= x_size + (mode[mode_size - 1] == 'n');"""
    attrs = ["weights: list[float]", "mode: str", "flag: bool = True", "steps: int = 3"]
    builder = declare(
        opsdk.elementwise(body), [opsdk.Vec("X"), opsdk.Optional("Shift")], attrs=attrs
    )
    op = builder.DeriveGrad().Build()

    def calls(op, grad_op, a, b):
        grads, absent = grad_op([a, b], None, a, [1, 0.5], mode)
        assert absent is None
        return op([a, b], b, [1, 0.5], mode), op([a], None, [2], mode), *grads

    found = by(lambda *it: calls(*map(opsdk.decompose, (op, op.grad_op)), *it), X, X[0])
    for actual, expected in zip(found, calls(op, op.grad_op, X, X[0]), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-6, strict=True)


@pytest.mark.parametrize("by", LIBRARIES)
def test_the_ops_own_rules_give_dtypes_and_sizes(by):
    kernel = opsdk.rowwise("(n),()->(m)", "for (int j = 0; j < m; ++j) out[j] = x[j % n] + y;")
    builder = declare(kernel, ["X", "Y"], attrs=["width: int"]).PromoteInputs()
    op = builder.SetInferShapeFn(lambda x, y, width: (*x[:-1], width)).Build()
    assert_same(by, op, X.astype(np.int8), X[:, 0], width=5)


def test_a_call_that_the_op_refuses_gets_the_same_error():
    for arguments in (X, X[:, 0]), (X,), (X, X, "two"):
        with pytest.raises(OpError) as expected:
            scale(*arguments)
        with pytest.raises(expected.type) as raised:
            opsdk.decompose(scale)(*arguments)
        assert str(raised.value) == str(expected.value)


def test_a_grad_op_written_by_hand_decomposes():
    kernel = opsdk.elementwise("x_grad = fabs(x) < 4 ? out_grad : 0;")
    grad_op = make_op(kernel, ["X", opsdk.Grad("Out")], [opsdk.Grad("X")])
    assert_same(by_torch, grad_op, X, X)


@pytest.mark.parametrize("by", LIBRARIES)
@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
def test_a_bad_index_marks_its_row_and_no_other(by, dtype):
    x, at = np.arange(6, dtype=dtype).reshape(3, 2), np.int32([-1, 1, 2])
    mark = {"float32": np.nan, "int32": -(2**31), "uint32": 2**32 - 1}[dtype]
    assert_array_equal(by(opsdk.decompose(pick), x, at)[0], np.array([mark, 3, mark], dtype))


def test_a_failed_row_has_no_plausible_gradient():
    at, x = torch.tensor([7, 1]), torch.tensor(X, requires_grad=True)
    opsdk.decompose(pick)(x, at).sum().backward()
    for gradient in x.grad, opsdk.decompose(pick.grad_op)(x, at, torch.ones(2)):
        assert gradient[0].isnan().any()
        assert values(gradient[1]) == [0, 1, 0]


def test_a_check_on_data_marks_elements_and_one_on_attrs_raises():
    body = (
        'OPSDK_CHECK(k < 9, "%s has %5.1f%% of %lld", unit, k, 100L); OPSDK_CHECK(x > 0); out = x;'
    )
    op = make_op(opsdk.elementwise(body), attrs=["k: float", "unit: str = 'é'"])
    assert_array_equal(opsdk.decompose(op)(X, 1), np.where(X > 0, X, np.nan))
    with pytest.raises(InvalidArgumentError, match=r"^op: é has  12.0% of 100$"):
        opsdk.decompose(op)(torch.ones(2), 12)


def test_an_index_that_the_sizes_settle_raises_as_in_the_kernel():
    op = make_op(opsdk.rowwise("(n)->()", "for (int i = 0; i < n; ++i) out += x[2 * i];"))
    with pytest.raises(OutOfRangeError, match=r"op: in line 1 .* index 4 is outside 'x'.* is 3"):
        opsdk.decompose(op)(jnp.asarray(X))


def test_a_check_is_refused_if_no_output_could_show_its_failure():
    with pytest.raises(UnimplementedError, match=r"any uint8 would pass for a result; make"):
        opsdk.decompose(pick)(np.uint8([[1, 2]]), np.array([0]))


def test_an_index_that_is_surely_in_range_needs_no_mark():
    body = """
        int k = x * 3 - 99;
        out = table[x] + table[k & 7] + table[k < 0 ? 0 : k >= n ? n - 1 : k];
        if (k >= 1 && k <= n) out += table[k - 1];"""
    op = make_op(opsdk.rowwise("(),(n)->()", body), ["X", "Table"])
    x, table = np.uint8([0, 40, 255]), np.arange(256, dtype=np.uint8)
    assert_same(by_torch, op, x, table)
    with pytest.raises(UnimplementedError, match="would pass for a result"):
        opsdk.decompose(op)(x, table[1:])


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda x: x, "cannot see into .*; write one with opsdk.elementwise or opsdk.rowwise"),
        (opsdk.c_kernel("out[0] = x[0];"), "cannot see into the C kernel at .*test_calls.py"),
        (opsdk.elementwise("out = x; while (out > 1) out /= 2;"), r"write it as `for"),
        (opsdk.elementwise("out = j0(x);"), "no function j0; write it"),
        (
            opsdk.elementwise("for (int i = 0; i < (int)x; ++i) out += sin(i);"),
            "no array limits it",
        ),
        (
            opsdk.rowwise("(n)->()", "for (int i = 0; i < n; ++i)\nout = tanh(out + x[i]);"),
            r"not affine.*\n.*test_calls.py:\d+: out = tanh\(out \+ x\[i\]\);",
        ),
    ],
)
def test_a_refusal_names_the_op_the_reason_and_a_way_round(kernel, reason):
    with pytest.raises(UnimplementedError, match=f"(?s)^mine: cannot be decomposed, as .*{reason}"):
        opsdk.decompose(make_op(kernel, name="mine"))(X)


def test_complex_numbers_and_what_is_no_array_are_refused():
    with pytest.raises(UnimplementedError, match="real and imaginary parts"):
        opsdk.decompose(scale)(X + 1j, X + 1j)
    with pytest.raises(TypeError, match="input 'x': a Tensor is not an array of the array API"):
        opsdk.decompose(scale)(opsdk.to_tensor(X, "npu"), 1)
    with pytest.raises(TypeError, match=r"op: .*one library"):
        opsdk.decompose(scale)(torch.ones(1), jnp.ones(1))
    with pytest.raises(InvalidArgumentError, match="the inputs are on cpu and meta"):
        opsdk.decompose(scale)(torch.ones(1), torch.ones(1, device="meta"))


@pytest.mark.parametrize("by", LIBRARIES)
def test_the_standard_ops_decompose(by):
    def calls(given, x, y):
        tiled = given(ops.tile)(x, [2, 1, 2])
        return [
            *(given(op)(x, y) for op in (ops.equal, ops.less_than, ops.greater_equal)),
            *(given(ops.sum)([x, x, x]), tiled, given(ops.tile.grad_op)(x, tiled, [2, 1, 2])),
            *(*given(ops.sum.grad_op)([x, x], x), given(ops.size)(x)),
        ]

    for x in X, X.astype(np.int32).astype(np.uint32):
        found = by(lambda *it: calls(opsdk.decompose, *it), x, x[0])
        assert values(found) == values(calls(lambda op: op, x, x[0]))


@pytest.mark.parametrize(
    "expression",
    [
        "x > 0 ? sqrt(x) * y : 0",
        "x + stop_gradient(round(x) - x) + floor(sqrt(x + 1))",
        "fmax(x, y) + fmin(x, 0) + fabs(x) + hypot(x, 0)",
        "pow(fabs(x), y) + copysign(x, y)",
        "fmax(sqrt(x), 1) * y",
        "x * sigmoid(x * x * x)",
    ],
)
def test_autodiff_agrees_with_the_kernel_at_the_doubtful_points(expression):
    op = declare(opsdk.elementwise(f"out = {expression};"), ["X", "Y"]).DeriveGrad().Build()
    x, y, function = np.float32([-1, 0, 1, 4, 1e20]), np.float32(1), opsdk.decompose(op)
    expected = op.grad_op(x, y, np.ones_like(x))
    for jacobian, own in (
        *((each, torch.tensor) for each in (torch.func.jacrev, torch.func.jacfwd)),
        *((each, jnp.asarray) for each in (jax.jacrev, jax.jacfwd)),
    ):
        gradient = jacobian(lambda x, y: function(x, y).sum(), (0, 1))
        found = (jax.jit(gradient) if own is jnp.asarray else gradient)(own(x), own(y))
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-5, err_msg=str(jacobian))


@pytest.mark.slow
def test_torch_compile_takes_it_into_one_graph():
    function = opsdk.decompose(pick)
    compiled = torch.compile(
        lambda x, at: function(x, at) * 2, backend="aot_eager", fullgraph=True, dynamic=True
    )
    x = torch.tensor(X, requires_grad=True)
    (out,) = listed(compiled(x, torch.tensor([2, 0])))
    out.sum().backward()
    assert values([out, x.grad]) == [[6, 8], [[0, 0, 2], [2, 0, 0]]]


def test_numpys_arrays_need_no_compiler_and_no_framework():
    code = """
        import sys, opsdk
        assert "array_api_compat" not in sys.modules
        builder = opsdk.build_op("half").Inputs(["X"]).Outputs(["Out"])
        op = builder.SetKernelFn(opsdk.elementwise("out = x / 2;")).Build()
        print(opsdk.decompose(op)([-7, 7]), {"torch", "jax"} & {*sys.modules})
    """
    assert run_python(code, CC="/nonexistent").stdout == "[-3  3] set()\n"


def test_check_op_finds_a_decomposition_that_differs_from_its_kernel():
    def check(flags):
        kernel = opsdk.elementwise("out = x + (char)200;", flags=flags)
        return opsdk.testing.check_op(make_op(kernel), (X,), devices=["cpu"])

    check(["-fsigned-char"])
    with pytest.raises(AssertionError, match="but its decomposition gives"):
        check(["-funsigned-char"])
