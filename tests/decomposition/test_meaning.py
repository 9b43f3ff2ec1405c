"""C's meaning holds in every library, and on devices without 64 bits."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import opsdk
from decomposition.libraries import (
    assert_same,
    by_jax,
    by_jax32,
    by_numpy,
    by_onnx,
    by_strict,
    by_strict32,
    by_torch,
)
from opsdk.errors import UnimplementedError
from support import declare, make_op

pytestmark = pytest.mark.once

SLOW = pytest.mark.slow
ONNX = pytest.param(by_onnx, marks=SLOW)
WIDE = [by_numpy, by_torch, by_jax, by_strict]
NARROW = [by_jax32, by_strict32]


def op_of(expressions, inputs=("X", "Y"), dtype=None):
    """An elementwise op with an output for each expression."""
    body = "".join(f"out{n} = {text};\n" for n, text in enumerate(expressions))
    builder = declare(opsdk.elementwise(body), inputs, [f"Out{n}" for n in range(len(expressions))])
    return (builder.SetInferDtypeFn(lambda *given: dtype) if dtype else builder).Build()


def pairs(values, dtype):
    return tuple(np.array(list(itertools.product(values, repeat=2)), dtype).T.copy())


UNARY = (
    "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor lgamma "
    "log log10 log1p log2 logb nearbyint rint round sigmoid sin sinh sqrt tan tanh tgamma trunc"
)
BINARY = "atan2 copysign fdim fmax fmin fmod hypot pow remainder"
FUNCTIONS = op_of(
    [
        *(f"{name}(x)" for name in UNARY.split()),
        *(f"{name}(x, y)" for name in BINARY.split()),
        *("fma(x, y, x)", "ldexp(x, -3)", "ldexp(x, 4000)", "ilogb(x)", "!!signbit(x) * (x == x)"),
        "fabs(x) < 99 ? lround(x) * 100 + lrint(x) + (int)x / 8.0 : 0",
        "!!isnan(x) + 2 * !!isinf(x) + 4 * !!isnormal(x) + 8 * (x && y)",
    ]
)
REALS = [
    0.0,
    -0.0,
    1e-9,
    0.3,
    -0.5,
    1,
    -1,
    1.5,
    2,
    -2.5,
    3,
    4.75,
    -8,
    27.5,
    np.inf,
    -np.inf,
    np.nan,
]


@pytest.mark.parametrize("by", [by_numpy, by_torch, by_strict, pytest.param(by_jax, marks=SLOW)])
def test_each_function_of_doubles_is_that_of_c(by):
    assert_same(by, FUNCTIONS, *pairs(REALS, np.float64), rtol=1e-12, atol=2e-14)


@pytest.mark.parametrize("by", [by_strict32, by_torch, ONNX])
def test_each_function_of_floats_is_that_of_c(by):
    assert_same(by, FUNCTIONS, *pairs(REALS, np.float32), rtol=3e-5, atol=1e-5)


INTEGERS = op_of(
    [
        *(f"x {op} y" for op in ["+", "-", "*", "&", "|", "^", "<", ">=", "=="]),
        *(f"y && (x > 0 || y != -1) ? x {op} y : 7" for op in "/%"),
        *("x << (y & 15)", "x >> (y & 15)", "~x", "-x", "(int8_t)x", "(uint16_t)x", "(bool)x"),
        *("(uint32_t)x / 3", "(uint32_t)x < (uint32_t)y", "(float)x / 4 > (float)(uint32_t)y"),
        "(uint32_t)(fabsf((float)(int16_t)x) * 131000)",
    ]
)


def extremes(dtype):
    limits = np.iinfo(dtype)
    near = [limits.min, limits.min + 1, -7, -1, 0, 1, 2, 7, 100, limits.max // 2 + 2, limits.max]
    return pairs([each for each in near if each >= limits.min], dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("by", [by_numpy, by_torch, by_strict])
def test_integers_wrap_and_divide_as_in_c(by, dtype):
    assert_same(by, INTEGERS, *extremes(dtype))


@pytest.mark.parametrize("by", [by_jax, *NARROW, ONNX])
def test_integers_of_32_bits_need_no_wider(by):
    assert_same(by, INTEGERS, *extremes("int32"))


HASHES = op_of(
    [
        "((int64_t)x * y) >> 31",
        "((uint64_t)x * 0x9E3779B97F4A7C15 ^ (uint64_t)y << 29) >> (y & 63)",
        "-((int64_t)x << (y & 63)) >> (x & 63)",
        "(int64_t)x * y < (int64_t)y * 70000 - 5000000000",
        "(uint64_t)((int64_t)x * y) >= (uint32_t)y",
        "(float)((int64_t)x * y) / 0x1p45f",
        "((int64_t)x + y) / 0x1p21f",
        "(x > y ? (int64_t)x * y : 1L << 40) >> 20",
    ],
    dtype="int32",
)


@pytest.mark.parametrize("by", [by_torch, *NARROW])
def test_arithmetic_that_outgrows_32_bits_is_exact_on_any_device(by):
    assert_same(by, HASHES, *extremes("int32"))


def test_a_wide_integer_is_divided_exactly_in_two_words():
    op = op_of(["(int64_t)x * 48271 % 2147483647", "y ? (int64_t)x * x / y : 0"], dtype="int32")
    assert_same(by_strict32, op, *extremes("int32"))


def test_wide_integers_are_summed_exactly_and_any_other_recurrence_of_them_is_refused():
    def op(step):
        body = (
            f"int64_t t = 0; for (int i = 0; i < n; ++i) out[i] = (t {step}) >> 31; last = t >> 9;"
        )
        return make_op(opsdk.rowwise("(n)->(n),()", body), outputs=["Out", "Last"])

    x = np.random.default_rng(0).integers(-(2**26), 2**26, (2, 300), np.int32)
    assert_same(by_strict32, op("+= (int64_t)x[i] * x[0]"), x)
    assert_same(by_strict32, op("+= x[i]"), abs(x))
    with pytest.raises(UnimplementedError, match=r"op: .* need 64 bits.*jax_enable_x64"):
        assert_same(by_jax32, op("= t * 1000003 + x[i]"), x)


DRAWS = (
    declare(
        opsdk.rowwise(
            "(n),()->(n),(n)",
            """for (int i = 0; i < n; ++i) {
                uniform[i] = OPSDK_UNIFORM(seed, OPSDK_INDEX * n + i);
                normal[i] = OPSDK_NORMAL(seed + salt, ((int64_t)i << 33) + OPSDK_INDEX);
            }""",
        ),
        ["X", "Seed"],
        ["Uniform", "Normal"],
        ["salt: int = 0"],
    )
    .SetInputDtypes({"Seed": "int64"})
    .Build()
)


MASK = op_of(["OPSDK_UNIFORM(y, OPSDK_INDEX)"])


@pytest.mark.parametrize("by", [by_numpy, by_torch, by_strict32])
def test_random_numbers_are_the_kernels_own(by):
    x, seeds = np.zeros((2, 3, 9), np.float32), np.array([5, -5, 2**31 - 1])
    assert_same(by, DRAWS, x, seeds, salt=2**50 + 3, atol=2e-6)
    assert_same(by, MASK, x, seeds[:, None].astype(np.int32))


def test_a_seed_from_python_keeps_its_64_bits_on_any_device():
    x, seed = np.zeros((2, 9), np.float32), -(2**60) - 1
    uniform, _ = by_strict32(lambda x: opsdk.decompose(DRAWS)(x, seed), x)
    np.testing.assert_array_equal(uniform, DRAWS(x, seed)[0])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("by", [by_numpy, by_torch, by_jax32])
def test_halves_are_computed_in_float(by, dtype):
    body = "for (int i = 0; i < n; ++i) out += x[i] * x[i]; out = sqrt(out / n);"
    assert_same(by, make_op(opsdk.rowwise("(n)->()", body)), np.full((2, 4096), 320, dtype))


@pytest.mark.parametrize("by", [*WIDE, ONNX])
def test_a_double_stays_one(by):
    op = op_of(
        ["(float)((double)x * x / 1e30)", "(x + 0.1) - x == 0.1f", "(x * 0 + 0.1 - 0.1f) * 1e9"],
        ["X"],
    )
    assert_same(by, op, np.float32([1e30, 1]), rtol=1e-6)


@pytest.mark.parametrize("by", [by_torch, by_strict])
@pytest.mark.parametrize("dtype", ["uint32", "uint64", "int8"])
def test_a_rows_integers_are_folded_in_their_own_order(by, dtype):
    body = """for (int i = 0; i < n; ++i) {
        if (x[i] > top) top = x[i];
        total += x[i];
        running[i] = hash = hash * 31 + x[i];
    }"""
    op = make_op(
        opsdk.rowwise("(n)->(),(),(),(n)", body), outputs=["Top", "Total", "Hash", "Running"]
    )
    assert_same(by, op, np.stack(extremes(dtype))[:, :40])
