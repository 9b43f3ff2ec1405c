"""The names in a snippet mean what C says."""

import numpy as np
import pytest

import opsdk
from opsdk import Vec, c_kernel, elementwise, to_tensor
from opsdk.native.snippet import Snippet
from opsdk.native.uses import Use, use_of
from support import assert_same_bits, declare, make_op, values

pytestmark = pytest.mark.once

PREAMBLE = """
#define BUMP(v) ((v) += 1)
#define APPLY(f, ...) f(__VA_ARGS__)
#define TWICE(v) (2 * (v))
#define RESET x = 0
#define CLAMP if (out > 100) out = 100
struct point { double x; };
static void bump(double by, double *const v) { *v += by; }
static double peek(double *unused, const double *v) { return *v; }
"""


def is_written(text, name="x", **more):
    snippets = Snippet.here("body", text), Snippet.here("preamble", PREAMBLE)
    return Use.WRITTEN in use_of(name, *snippets, **more)


def in_place(statements, inputs=("X",), outputs=("Out",)):
    builder = declare(elementwise(statements, preamble=PREAMBLE), inputs, outputs)
    return builder.SetInplaceMap({inputs[0]: outputs[0]}).Build()


@pytest.mark.parametrize(
    "text",
    [
        *("x = 1;", "x <<= 1;", "x++;", "y = --x;", "((x)) *= 2;", "x /* = */ \\\n -= 1;"),
        *("if (y) x = 1;", "if (y) ; else (x) = 1;", "__imag__ x = 0;", "y = x = 1;"),
        *("BUMP(x);", "APPLY(BUMP, x);", "RESET;", "#define SET(a, b) a ## b = 1\nSET(x, );"),
        *("bump(1, &x);", "modf(y, &x);", "double *p = &x;", "memcpy(&x, &y, 8);"),
        *("*(long *)&x ^= 1;", "((char *)&x)[7] = 0;", "{ int x = 0; } x = 1;"),
        *("double *all[] = {&y, &x};", "bump(1, (&x));", "bump(1, y ? &y : &x);"),
        *("for (int x = 0; x < 2; ++x) f(x); x = 1;", "for (int x = 0;;) { f(); } x = 1;"),
    ],
)
def test_a_write_is_seen(text):
    assert is_written(text)


@pytest.mark.parametrize(
    "text",
    [
        *("y = x == 1;", "y = x >= 1 || x != 2 || x <= 3;", "y = 1 & x;", "y = (y) & x && x;"),
        *("// x = 1", 'puts("x = 1");', "if (x) ++y;", "y = y++ + x;", "table[x] = 1;"),
        *("p.x = q->x = x;", "{ double x = 1; x += 1; }", "for (int x = 0; x < 2; ++x) x += 1;"),
        *("y = TWICE(x);", "BUMP(y);", "y = peek(&y, &x);", "const double *p = &x;"),
        *("memcpy(&y, &x, sizeof x);", "y = *(long *)&x;", "xx = 1;", "y = (x", "y = x))]"),
    ],
)
def test_a_read_is_not_taken_for_a_write(text):
    assert not is_written(text)


def test_an_array_is_written_by_way_of_its_elements():
    for text in "xs[n[0]] += 1;", "*xs = 1;", "bump(1, xs);", "bump(1, &xs[1]);", "++xs[0];":
        assert is_written(text, "xs", is_array=True)
    for text in "y = xs[n++];", "y = *xs;", "y = peek(0, xs + 1);", "y = sizeof(xs);":
        assert not is_written(text, "xs", is_array=True)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("x += 1; if (out > 100) out = 100;", [2, 100]),
        ("BUMP(x); CLAMP;", [2, 100]),
        ("bump(1, &x); out *= 2;", [4, 202]),
        ("out *= 2; x += 1; if (x < 9) return; out = -x;", [3, -201]),
        ("out = 2 * x; out += x;", [3, 300]),
        ("out = 0; struct point p; p.x = peek(0, &x); out += p.x + x;", [2, 200]),
    ],
)
def test_an_in_place_input_is_the_output_if_written_and_else_the_old_value(statements, expected):
    assert values(in_place(statements)(np.array([1.0, 100.0]))) == expected


def test_an_in_place_vec_goes_by_both_names(compiler):
    statements = "for (int k = 0; k < outs_size; ++k) xs[k] += 1, outs[k] *= 2;"
    op = in_place(statements, [Vec("Xs")], [Vec("Outs")])
    assert values(op([np.ones(1), np.zeros(1)])) == [[4], [2]]


@pytest.mark.parametrize(
    ("attr", "statements", "expected"),
    [
        ("rate: float = 1", "rate /= 0.5; out = x * rate;", 2),
        ("rate: float = 1", "bump(2, &rate); out = rate;", 3),
        ("n: int = 3", "while (n-- > 0) out += x;", 3),
        ("flag: bool = false", "flag = !flag; out = flag;", 1),
        ('text: str = "abc"', "while (*text) ++text, ++out;", 3),
    ],
)
def test_each_element_starts_with_the_calls_attrs(attr, statements, expected):
    op = make_op(elementwise(statements, preamble=PREAMBLE), attrs=[attr])
    assert values(op(np.ones(131))) == [expected] * 131


BYTES = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.mark.parametrize("kind", [elementwise, c_kernel])
def test_any_bool_byte_but_0_is_true(kind, compiler):
    text = "out = !x + 2 * (x == true) + 4 * x;"
    if kind is c_kernel:
        text = "for (int i = 0; i < x_numel; ++i) out[i] = !x[i] + 2 * (x[i] == true) + 4 * x[i];"
    op, x = declare(kind(text)).SetInferDtypeFn(lambda x: "int32").Build(), BYTES.copy()
    for given in x.view(bool), to_tensor(x.view(bool), "npu"):
        assert values(op(given)) == values(np.where(BYTES, 6, 1))
    assert values(x) == values(BYTES)


def test_bool_bytes_are_read_through_any_strides_and_in_a_vec():
    body = """
        for (int i = 0; i < xs_shape[0][0]; ++i)
          for (int j = 0; j < xs_shape[0][1]; ++j)
            *out++ = !xs[0][i * xs_strides[0][0] + j * xs_strides[0][1]];
    """
    op = declare(None, [Vec("Xs")]).SetKernelFn(c_kernel(body), layout="strided").Build()
    for view in BYTES[::-3, ::2], BYTES.T, BYTES[:, :5], np.broadcast_to(BYTES[0], (2, 16)):
        assert values(op([view.view(bool)])) == values(view == 0)


def test_bool_bytes_are_read_in_place():
    kernel = c_kernel("for (int i = 0; i < x_numel; ++i) out[i] = !out[i];")
    x = BYTES.copy()
    declare(kernel).SetInplaceMap({"X": "Out"}).Build()(x.view(bool))
    assert values(x) == values(BYTES == 0)


def beside_each_tie(dtype):
    """Doubles on either side of the middle between each two halves, and the half nearest each."""
    infinity = np.array(np.inf, dtype).view(np.uint16)
    halves = np.arange(infinity, dtype=np.uint16).view(dtype)
    ties = (halves[:-1].astype(np.float64) + halves[1:].astype(np.float64)) / 2
    x = np.concatenate([np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e300, np.nan, 1e-300]])
    nearest = np.concatenate([halves[:-1], halves[1:], np.array([np.inf, np.nan, 0], dtype)])
    return np.concatenate([x, -x]), np.concatenate([nearest, -nearest])


@pytest.mark.parametrize("dtype", opsdk.dtypes.HALF)
def test_a_double_is_rounded_to_a_half_once(dtype, compiler):
    x, nearest = beside_each_tie(dtype)
    store = c_kernel("for (int i = 0; i < x_numel; ++i) OPSDK_STORE(out, i, x[i]);")
    for kernel in elementwise("out = x;"), store:
        assert_same_bits(declare(kernel).SetInferDtypeFn(lambda x: dtype).Build()(x), nearest)
    assert_same_bits(in_place("x *= y;", ["X", "Y"])(np.ones(x.shape, dtype), x), nearest)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_an_integer_is_rounded_to_a_bfloat16_once(dtype):
    for kernel in elementwise("out = x;"), c_kernel("OPSDK_STORE(out, 0, *x);"):
        op = declare(kernel).SetInferDtypeFn(lambda x: "bfloat16").Build()
        assert values(op(np.array([2**30 + 2**22 + 1], dtype))) == [2**30 + 2**23]


def test_a_half_output_whose_address_is_taken_is_a_float():
    op = declare(elementwise("modff(x, &out);")).SetInferDtypeFn(lambda x: "float16").Build()
    assert values(op([2.5])) == [2]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_arithmetic_follows_its_formulas(dtype, compiler):
    a, b, c, d = np.random.default_rng(0).standard_normal((4, 1001)).astype(dtype(0).real.dtype)
    x, y = a + 1j * b, c + 1j * d
    product = make_op(elementwise("out = x * y;"), ["X", "Y"])(x, y)
    assert_same_bits(product, (a * c - b * d) + 1j * (a * d + b * c))
    product = make_op(elementwise("out = x * conj(y);"), ["X", "Y"])(x, y)
    assert_same_bits(product, (a * c + b * d) + 1j * (b * c - a * d))
    quotient = make_op(elementwise("out = x / y;"), ["X", "Y"])(x, y)
    exact = x.astype(np.clongdouble) / y
    assert (abs(quotient - exact) <= 4 * np.finfo(dtype).eps * abs(exact)).all()
