"""Row kernels, held to what they give on the CPU."""

import numpy as np
import pytest

import opsdk
from opsdk import Optional
from opsdk.dtypes import as_dtype
from opsdk.errors import CompileError, ResourceExhaustedError

AS_WRITTEN = "goto start; start:;"  # The compiler reads no goto, so such a body runs as plain C.
BOTH_WAYS = pytest.mark.parametrize("start", ["", AS_WRITTEN], ids=["tuned", "plain"])
NORM = """
    acc_t squares = 0;
    for (int i = 0; i < n; ++i) squares += x[i] * x[i];
    for (int i = 0; i < n; ++i) out[i] = sigmoid(x[i]) / sqrt(squares / n + 1) * y[i];
"""


def declare(signature, body, inputs=("X", "Y"), attrs=(), preamble=""):
    make = opsdk.rowwise if signature else lambda _, body, preamble: opsdk.elementwise(body)
    builder = opsdk.build_op("op").Inputs(inputs).Outputs(["Out"]).Attrs(attrs)
    return builder.SetKernelFn(make(signature, body, preamble=preamble))


def random(*shapes, dtype="float32"):
    rng = np.random.default_rng(0)
    return [np.array(rng.standard_normal(shape)).astype(as_dtype(dtype)) for shape in shapes]


@pytest.fixture
def assert_as_on_cpu(on_device):
    def compare(op, arrays, *attrs, tolerance=0):
        given = [each if each is None else on_device(each) for each in arrays]
        both = op(*given, *attrs), op(*arrays, *attrs)
        sides = (each if isinstance(each, tuple | list) else [each] for each in both)
        for found, expected in zip(*sides, strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            wide = found.numpy().astype(float), expected.astype(float)
            np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)

    return compare


def test_rows_broadcast_and_shared_gradients_are_summed(assert_as_on_cpu):
    op = declare("(n),(n)->(n)", NORM).DeriveGrad().Build()
    leading = [((), ()), ((300,), ()), ((3, 1), (4,)), ((2, 3, 4), (2, 1, 4)), ((0,), ())]
    for (left, right), n in zip([*leading, ((2,), ())], [2100, 70, 5, 1, 3, 0], strict=True):
        whole = np.broadcast_shapes(left, right)
        arrays = random((*left, n), (*right, n), (*whole, n), dtype="float64")
        assert_as_on_cpu(op, arrays[:2])
        assert_as_on_cpu(op.grad_op, arrays, tolerance=1e-13)


def test_an_elementwise_gradient_is_summed_over_any_axes(assert_as_on_cpu):
    op = declare(None, "out = x * tanh(y) + stop_gradient(x);").DeriveGrad().Build()
    for shapes in [(768,), (768,)], [(5, 512), (512,)], [(5, 1), (7,)], [(3000,), ()], [(0,), ()]:
        assert_as_on_cpu(
            op.grad_op, random(*shapes, np.broadcast_shapes(*shapes), dtype="bfloat16")
        )


def test_positions_and_random_numbers_are_the_cpus(assert_as_on_cpu):
    body = "long i = OPSDK_INDEX; out = x + y * i + OPSDK_UNIFORM(7, i) * OPSDK_NORMAL(8, i);"
    op = declare(None, body).Build()
    for shapes in [(768,), (768,)], [(5, 1), (7,)], [(3, 512), (512,)], [(), ()]:
        assert_as_on_cpu(op, random(*shapes, dtype="float16"))


def test_bools_are_read_and_written_as_0_or_1(on_device):
    op = declare(None, "out = x ? OPSDK_INDEX * 256 : 0;", ["X"]).Build()
    assert op(on_device(np.uint8([2, 2, 0]).view(bool))).numpy().tobytes() == b"\0\1\0"


def test_complex_numbers_are_refused(on_device):
    with pytest.raises(NotImplementedError, match="no complex arithmetic"):
        declare(None, "out = x + OPSDK_INDEX;", ["X"]).Build()(on_device(np.complex64([1])))


@BOTH_WAYS
def test_attrs_bools_absent_slots_and_matrices_reach_a_row(start, assert_as_on_cpu):
    body = """
        if (skips) return;
        for (int j = 0; j < m; ++j)
          for (int i = 0; i < d; ++i) out[j] += x[j][i] * mask[i] + (has_bias ? bias[j] : terms[1]);
        out[0] += OPSDK_INDEX * shift + !strcmp(mode, "a") + (int)(sigmoid(0.0f) * scale);
    """
    attrs = ["skips: bool", "terms: list[int]", "shift: int", "mode: str", "scale: float"]
    inputs = ["X", "Mask", Optional("Bias")]
    op = declare("(m,d),(d),(m)->(m)", start + body, inputs, attrs).Build()
    arrays = [np.arange(24).reshape(2, 3, 4), np.uint8([2, 0, 255, 1]).view(bool), None]
    for skips in False, True:
        assert_as_on_cpu(op, arrays, skips, [1, 5], 2**40, "a", 8)


def test_a_buffer_whose_size_only_the_device_knows_grows(on_device, assert_as_on_cpu):
    body = "out = x; for (int64_t k = 0; k < steps; ++k) out = tanh(out) + y;"
    op = declare("(),()->()", body, attrs=["steps: int"]).DeriveGrad().Build()
    assert_as_on_cpu(op.grad_op, random(9, 9, 9), 5000)
    with pytest.raises(ResourceExhaustedError, match="its rows need"):
        op.grad_op(*map(on_device, random(9, 9, 9)), 2**45).numpy()


@BOTH_WAYS
def test_a_bad_index_and_a_failed_check_give_their_values(start, on_device):
    body = 'OPSDK_CHECK(x[0] >= 0, "%.1f at %d%%", x[0], 3); OPSDK_CHECK(n > 1); out = x[y];'
    op = declare("(n),()->()", start + body).Build()

    def call(x, y):
        return op(on_device(np.float32(x)), on_device(y)).numpy()

    with pytest.raises(IndexError, match=r"line 1 of the body, the index -4 is outside 'x'.* 2"):
        call([1, 2], [0, -4])
    with pytest.raises(ValueError, match=r"op: -1\.5 at 3%"):
        call([-1.5, 2], 0)
    with pytest.raises(ValueError, match="the check n > 1 failed"):
        call([1], 0)
    assert call([1, 2], [1, 0]).tolist() == [2, 1]


def test_the_output_may_be_an_input(on_device):
    op = declare("(n)->(n)", "for (int i = 0; i < n; ++i) out[i] = x[n - 1 - i];", ["X"]).Build()
    x = on_device([[1, 2, 3], [4, 5, 6]])
    assert op(x, out=x).numpy().tolist() == [[3, 2, 1], [6, 5, 4]]


def test_the_functions_that_opencl_c_names_otherwise_work(assert_as_on_cpu):
    body = """out = nearbyint(x) + lrint(x) + llround(x) + ldexp(x, 2) + scalbn(x, 1) + logb(x)
                  + ilogb(x) + nextafter(x, y) + erf(x) + expm1(x) + log1p(x * x) + fmod(x, y);"""
    assert_as_on_cpu(declare("(),()->()", body).Build(), random(50, 50), tolerance=1e-6)


@pytest.mark.parametrize(
    ("body", "preamble", "message"),
    [
        ("out = f(y);", "acc_t f(acc_t v) { OPSDK_CHECK(v); return v; }", "preamble cannot fail"),
        ("acc_t copy[n]; out = y;", "", "variable length arrays are not supported"),
    ],
)
def test_what_opencl_c_cannot_do_is_named(body, preamble, message, on_device):
    op = declare("(n),()->()", AS_WRITTEN + body, preamble=preamble).Build()
    with pytest.raises(CompileError, match=f"(?s)test_rows.py.*{message}"):
        op(*map(on_device, random(3, ())))
