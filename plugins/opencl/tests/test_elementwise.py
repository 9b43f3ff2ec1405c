import numpy as np
import pytest

import opsdk
from opsdk import Optional, Vec
from opsdk.errors import CompileError


def declare(statements, inputs=("X",), outputs=("Out",), attrs=(), preamble=""):
    builder = opsdk.build_op("op").Inputs(inputs).Outputs(outputs).Attrs(attrs)
    return builder.SetKernelFn(opsdk.elementwise(statements, preamble=preamble))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_arithmetic_gives_numpys_bits(dtype, on_device, assert_same_bits):
    op = declare("out = x > 0 ? x * y + 1 : a * x / y;", ["X", "Y"], attrs=["a: float"]).Build()
    rng, wide = np.random.default_rng(0), np.result_type(dtype, np.float32)
    for shapes in [(777,), (777,)], [(5, 1, 7), (9, 1)], [(), (3,)], [(3, 1), (2, 1, 300)]:
        x, y = (rng.uniform(-4, 4, shape).astype(dtype) for shape in shapes)
        a, b = x.astype(wide), y.astype(wide)
        expected = np.where(a > 0, a * b + 1, 0.1 * a / b).astype(dtype)
        assert_same_bits(op(on_device(x), on_device(y), 0.1), expected)


def test_slots_may_be_lists_absent_of_any_dtype_or_named_like_keywords(on_device):
    statements = """
        kernel = has_bias ? bias : -1;
        for (int k = 0; k < xs_size; ++k) kernel += xs[k];
        half = kernel / 2.0f, local = kernel & 6;
    """
    builder = declare(statements, [Vec("Xs"), Optional("Bias")], ["Kernel", "Half", "Local"])
    op = builder.SetInferDtypeFn(lambda xs, bias: [np.int64, np.float16, bool]).Build()
    results = op([on_device([1, 2]), on_device([[1], [20]])])
    expected = [[[1, 2], [20, 21]], [[0.5, 1], [10, 10.5]], [[False, True], [True, True]]]
    assert [each.numpy().tolist() for each in results] == expected
    assert results[2].numpy().view(np.uint8).max() == 1


def test_attrs_of_each_type_reach_the_kernel(on_device):
    statements = """
        for (int64_t k = 0; k < terms_size; ++k) out = out * x + terms[k];
        out += negate ? -shift : shift;
        out += mode[0] == '$' && !mode[mode_size] ? 1000 * mode_size : 0;
    """
    attrs = ["terms: list[float]", "negate: bool", "shift: int", "mode: str", "tags: list[str]"]
    op, x = declare(statements, attrs=attrs).Build(), on_device([1.0, 2.0])
    assert op(x, [1, 0, 0.5], True, 2, "$é", ["a"]).numpy().tolist() == [2999.5, 3002.5]
    assert op(x, [], False, 2**40, "", []).numpy().tolist() == [2**40] * 2


def test_in_place_updates_a_view():
    op = declare("x += y;", ["X", "Y"]).SetInplaceMap({"X": "Out"}).Build()
    whole = opsdk.to_tensor([0, 1, 2, 3], "opencl")
    op(whole[1:3], opsdk.to_tensor([10], "opencl"))
    assert whole.numpy().tolist() == [0, 11, 12, 3]


def test_maths_means_what_it_does_in_c(on_device):
    statements = """
        a = square(abs(x)) + expf(x) + pow(x, 2) + fmax(x, 0.0) + pow(2, n) + tanh(x);
        b = -abs(n) + sqrt(abs(n)) + sizeof(exp(x));
    """
    preamble = "static acc_t square(acc_t v) { return v * v; }"
    op = declare(statements, ["X", "N"], ["A", "B"], preamble=preamble).Build()
    x, n = np.linspace(-3, 3, 9, dtype=np.float32), np.arange(-4, 5, dtype=np.int32)
    a, b = op(on_device(x), on_device(n))
    expected = 2 * x * x + np.exp(x) + np.maximum(x, 0) + 2.0**n + np.tanh(x)
    np.testing.assert_allclose(a.numpy(), expected, rtol=1e-6)
    np.testing.assert_allclose(b.numpy(), -abs(n) + np.sqrt(abs(n)) + 4, rtol=1e-6)


def test_a_failed_check_raises_once(on_device):
    op = declare('OPSDK_CHECK(y != 0, "division by zero"); out = x / y;', ["X", "Y"]).Build()
    with pytest.raises(ValueError, match='op: the check y != 0 failed "division by zero"'):
        op(on_device(np.arange(999)), on_device(np.arange(999) % 7)).numpy()
    assert op(on_device([6, 8]), on_device([3, 2])).numpy().tolist() == [2, 4]


def test_a_build_error_names_the_kernel_and_the_cause(on_device):
    with pytest.raises(CompileError, match=r"(?s)test_elementwise\.py:\d+ did not build.*missing"):
        declare("out = missing;").Build()(on_device([1.0]))


def test_complex_numbers_are_refused_and_not_taken_for_vectors(on_device):
    with pytest.raises(NotImplementedError, match="no complex arithmetic"):
        declare("out = x * x;").Build()(on_device([1j]))


@pytest.mark.parametrize(
    ("statements", "expected"),
    [("x += 1; if (local > 100) local = 100;", [2, 100]), ("local = 2 * x; local += x;", [3, 300])],
)
def test_in_place_goes_by_both_names(statements, expected, on_device):
    op = declare(statements, outputs=["Local"]).SetInplaceMap({"X": "Local"}).Build()
    assert op(on_device([1, 100])).numpy().tolist() == expected


def test_each_element_has_its_own_attrs_of_cs_types(on_device):
    statements = "rate /= 0.5; flag += 2; ++text; out = rate + flag + *text;"
    op = declare(statements, attrs=["rate: float", "flag: bool", "text: str"]).Build()
    assert op(on_device(np.ones(300)), 1, False, "ab").numpy().tolist() == [3 + ord("b")] * 300


def test_any_bool_byte_but_0_is_true(on_device):
    x, true = on_device(np.uint8([2, 255, 0]).view(bool)), on_device([True])
    assert declare("out = !x;").Build()(x).numpy().tolist() == [False, False, True]
    assert opsdk.ops.equal(x, true).numpy().tolist() == [True, True, False]
    assert opsdk.ops.greater_than(x, true).numpy().tolist() == [False] * 3


@pytest.mark.parametrize(("dtype", "step"), [("float16", 2**-10), ("bfloat16", 2**-7)])
def test_a_double_is_rounded_to_a_half_once(dtype, step, on_device):
    op = declare("out = x;").SetInferDtypeFn(lambda x: dtype).Build()
    x = 1 + np.array([step / 2 + 2**-40, step / 2, 3 * step / 2 - 2**-40, np.inf])
    assert op(on_device(x)).numpy().astype(float).tolist() == [1 + step, 1, 1 + step, np.inf]


@pytest.mark.parametrize("x", [np.float32([-800, -20, 0, 3, 800]), np.uint32([0, 3, 800])])
def test_sigmoid_and_stop_gradient_need_no_definition(x, on_device):
    op = declare("out = sigmoid(stop_gradient(x));").SetInferDtypeFn(lambda x: "float32").Build()
    expected = np.exp(-np.logaddexp(0, -x.astype(float)))
    np.testing.assert_allclose(op(on_device(x)).numpy(), expected, rtol=1e-6)
