"""The frame that hands rows to a row kernel, and the functions that such a kernel has inline."""

import math
import pickle
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import opsdk
from opsdk import Optional, Vec
from opsdk.dtypes import as_dtype
from opsdk.errors import InferenceError, InvalidArgumentError, UnimplementedError
from opsdk.native import rows
from opsdk.runtime.settings import FAST_PATH
from support import assert_same_bits, declare, make_op, require, run_python, values

once = pytest.mark.once

AS_WRITTEN = "goto start; start:;"  # The compiler reads no goto, so such a body runs as plain C.
PRODUCT = """
    for (int j = 0; j < m; ++j)
      for (int i = 0; i < n; ++i) out[j] += x[j][i] * y[i];"""
NORM = """
    acc_t total = 0;
    for (int i = 0; i < n; ++i) total += exp(x[i]) * y[i];
    for (int i = 0; i < n; ++i) out[i] = tanh(x[i] * total) * y[i];"""


def rowwise(signature, body, inputs=("X", "Y"), outputs=("Out",), attrs=(), preamble=""):
    return declare(opsdk.rowwise(signature, body, preamble=preamble), inputs, outputs, attrs)


@cache
def matrix_product(start=""):
    builder = rowwise("(m,n),(n)->(m)", start + PRODUCT)
    return (builder if start else builder.DeriveGrad()).Build()


@cache
def times():
    return declare(opsdk.elementwise("out = x * y;"), ["X", "Y"]).DeriveGrad().Build()


def scattered(rng, shape, dtype="float32"):
    """Small integers, whose sums are exact, in a view with any order and sign of strides."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1, 0], len(shape))
    sizes = [shape[axis] * abs(steps[axis]) if steps[axis] else 1 for axis in order]
    whole = np.array(rng.integers(-3, 4, sizes)).astype(as_dtype(dtype))
    view = whole.transpose(np.argsort(order))[(*(slice(None, None, n or 1) for n in steps), ...)]
    return np.broadcast_to(view, shape)


def summed_to(array, shape):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(np.flatnonzero(np.equal(shape, 1))), keepdims=True)


def broadcast_pairs(shape):
    """Every two shapes that broadcast to `shape` by axes of 1, and then by missing axes."""
    for keeps in product([(1, 1), (1, 0), (0, 1)], repeat=len(shape)):
        yield [tuple(n if it[k] else 1 for n, it in zip(shape, keeps, strict=True)) for k in (0, 1)]
    for start in range(1, len(shape) + 1):
        yield shape, shape[start:]
        yield shape[start:], shape


@once
@pytest.mark.parametrize(
    ("start", "dtype"), [("", "float32"), ("", "int8"), (AS_WRITTEN, "float16")]
)
def test_any_strides_and_broadcasts_give_numpys_result(start, dtype):
    rng = np.random.default_rng(0)
    leading = [*broadcast_pairs((2, 3)), *broadcast_pairs((0, 2)), ((), ()), ((700,), ())]
    for (left, right), (m, n) in product(leading, [(3, 5), (1, 40), (2, 1), (0, 3), (3, 0)]):
        x, y = scattered(rng, (*left, m, n), dtype), scattered(rng, (*right, n), dtype)
        expected = (x.astype(int) * y.astype(int)[..., None, :]).sum(-1)
        assert_same_bits(matrix_product(start)(x, y), expected.astype(x.dtype))


@once
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_rows_gradient_is_summed_over_every_broadcast(dtype):
    rng = np.random.default_rng(1)
    leading = [*broadcast_pairs((2, 3, 2)), *broadcast_pairs((0, 2)), *broadcast_pairs((900, 3))]
    for (left, right), (m, n) in product(leading, [(3, 17), (1, 1), (0, 2), (2, 0)]):
        shapes = (*left, m, n), (*right, n), (*np.broadcast_shapes(left, right), m)
        arrays = [scattered(rng, shape, dtype) for shape in shapes]
        x, y, seed = (each.astype(int) for each in arrays)
        x_grad, y_grad = matrix_product().grad_op(*arrays)
        expected = summed_to(seed[..., None] * y[..., None, :], x.shape)
        np.testing.assert_array_equal(x_grad, expected.astype(x_grad.dtype), strict=True)
        expected = summed_to((seed[..., None] * x).sum(-2), y.shape)
        np.testing.assert_array_equal(y_grad, expected.astype(y_grad.dtype), strict=True)


@once
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_an_elementwise_gradient_is_summed_over_every_broadcast(dtype):
    rng = np.random.default_rng(2)
    for shape in (2, 3, 4), (3, 2500), (2500, 3), (70, 1024), (70_000,), (0, 3), (3, 0), (1, 1):
        for left, right in broadcast_pairs(shape):
            arrays = [scattered(rng, each, dtype) for each in (left, right, shape)]
            x, y, seed = (each.astype(int) for each in arrays)
            expected = summed_to(seed * y, left), summed_to(seed * x, right)
            for found, exact in zip(times().grad_op(*arrays), expected, strict=True):
                with np.errstate(over="ignore"):
                    np.testing.assert_array_equal(found, np.array(exact, float).astype(dtype))


def test_out_may_be_strided_or_an_input():
    x, whole = np.float32([[1, 2], [3, 4]]), np.zeros(5, np.float32)
    y = np.float32([1, 10])
    matrix_product()(x, y, out=whole[3::-2])
    assert whole.tolist() == [0, 43, 0, 21, 0]
    assert matrix_product()(x, y, out=y) is y
    assert y.tolist() == [21, 43]


@pytest.mark.skipif(not FAST_PATH, reason="it is turned off")
def test_a_row_kernel_and_its_gradient_take_the_fast_path():
    op, frames = matrix_product(), []
    x, y = np.ones((2, 2), np.float32), np.ones(2, np.float32)
    grad_op = op.grad_op
    op(x, y), grad_op(x, y, y)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    op(x, y), grad_op(x, y, y)
    sys.setprofile(None)
    assert not frames


@once
@pytest.mark.parametrize("start", ["", AS_WRITTEN])
def test_numbers_bools_optionals_and_attrs_reach_a_row(start):
    body = """
        if (skips) return;
        for (int i = 0; i < 3; ++i) out[i] = x[i] * mask[i] * by + (has_bias ? bias[i] : terms[i]);
        out[0] += shift + scale + (mode[0] == 'a') + steps[steps_size - 1] + flags[1];"""
    attrs = "skips: bool", "terms: list[float]", "shift: int", "scale: float", "mode: str"
    attrs += "steps: list[int]", "flags: list[bool]"
    inputs = "X", "Mask", "By", Optional("Bias")
    op = rowwise("(3),(3),(),(3)->(3)", start + body, inputs, attrs=attrs).Build()
    x, mask = np.float32([1, 2, 3]), np.uint8([2, 0, 255]).view(bool)
    rest = [0.5, 1.5, 2.5], 100, 0.25, "a", [7, 1000], [False, True]
    assert values(op(x, mask, 2, None, False, *rest)) == [1104.75, 1.5, 8.5]
    assert values(op(x, mask, 2.0, -x, False, *rest)) == [1103.25, -2, 3]
    assert values(op(x, mask, 2, None, True, *rest)) == [0, 0, 0]
    with pytest.raises(InvalidArgumentError, match="3 in the signature, but 2 in 'x'"):
        op(x[:2], mask, 2, None, True, *rest)


@once
def test_a_shape_function_gives_a_size_that_no_input_has():
    body = "for (int j = 0; j < m; ++j) { out[j] = x[j / 2]; is_big[j] = x[j / 2] & 6; }"

    def build(shapes):
        builder = rowwise("(n)->(m),(m)", body, ["X"], ["Out", "IsBig"])
        return builder.SetInferShapeFn(shapes).SetInferDtypeFn(lambda x: [x, bool]).Build()

    out, is_big = build(lambda x: [(*x[:-1], 2 * x[-1])] * 2)([[1, 2], [4, 8]])
    assert values([out, is_big.view(np.uint8)]) == [
        [[1, 1, 2, 2], [4, 4, 8, 8]],
        [[0, 0, 1, 1], [1, 1, 0, 0]],
    ]
    with pytest.raises(IndexError, match="the index 2 is outside 'x', whose size is 2"):
        build(lambda x: [(5,)] * 2)([1, 2])
    with pytest.raises(InferenceError, match="'out' must have the shape"):
        build(lambda x: [(3, 4)] * 2)([[1, 2], [4, 8]])


@once
@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3), (4,)], "the size n is 3 in 'x', but 4 in 'y'"),
        ([(2, 3), (1,)], "the size n is 3 in 'x', but 1 in 'y'"),
        ([(3,), (3,)], r"'x' must end in the axes \(m, n\)"),
        ([(5, 2, 3), (4, 3)], r"do not broadcast: \(5,\) in 'x', \(4,\) in 'y'"),
    ],
)
def test_sizes_that_disagree_name_their_slots(shapes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        matrix_product()(*map(np.ones, shapes))


@once
@pytest.mark.parametrize("shape", [(4, 2), (5, 3), (5, 1), ()])
def test_a_gradient_that_does_not_broadcast_with_the_output_is_refused(shape):
    with pytest.raises(ValueError, match="out_grad"):
        matrix_product().grad_op(np.ones((5, 2, 3)), np.ones(3), np.ones(shape))


@once
def test_vec_in_place_and_complex_slots_are_refused_by_name():
    with pytest.raises(InvalidArgumentError, match=r"no Vec, such as .*Xs"):
        rowwise("(n)->()", "out = 1;", [Vec("Xs")]).Build()
    with pytest.raises(InvalidArgumentError, match=r"cannot update .*X.* in place"):
        rowwise("(n)->(n)", "out[0] = 1;", ["X"]).SetInplaceMap({"X": "Out"}).Build()
    with pytest.raises(UnimplementedError, match="'x' is complex128"):
        matrix_product()(np.ones((2, 2), complex), np.ones(2, complex))


@once
def test_row_ops_and_derived_grad_ops_open_in_another_process(tmp_path):
    x, y = np.float32([[1, 2], [3, 4]]), np.float32([1, 10])
    calls = [
        (matrix_product(), x, y),
        (matrix_product().grad_op, x, y, y),
        (times().grad_op, *(each.astype(float) for each in (x, y, x))),
    ]
    (tmp_path / "calls").write_bytes(pickle.dumps(calls))
    code = """
        import pickle, pathlib
        for op, *arrays in pickle.loads(pathlib.Path("calls").read_bytes()):
            print(op(*arrays)[-1].tolist())
    """
    assert run_python(code, cwd=tmp_path).stdout == "43.0\n[31.0, 42.0]\n[10.0, 20.0]\n"


DIGEST = f"""
import hashlib, numpy as np, opsdk, sys
builder = opsdk.build_op("op").Inputs(["X", "Y"]).Outputs(["Out"])
op = builder.SetKernelFn(opsdk.rowwise("(n),(n)->(n)", {NORM!r})).DeriveGrad().Build()
rng = np.random.default_rng(0)
shapes = [(3000, 7), (90, 2100)]
calls = [[rng.standard_normal(it) / 9 for it in (shape, shape[1:], shape)] for shape in shapes]
for device in sys.argv[1:]:
    digest = hashlib.sha256()
    for arrays in calls:
        x, y, seed = (opsdk.to_tensor(each, device, dtype="float32") for each in arrays)
        for result in op(x, y), *op.grad_op(x, y, seed):
            digest.update(result.numpy().tobytes())
    print(digest.hexdigest())
"""


@cache
def digests(*devices, **settings):
    return set(run_python("-c", DIGEST, *devices, **settings).stdout.split())


@once
def test_threads_and_devices_change_no_bit():
    (expected,) = digests("cpu", OPSDK_NUM_THREADS=1)
    for threads in 2, 7:
        assert digests("cpu", "npu", "xpu", OPSDK_NUM_THREADS=threads) == {expected}


@once
@pytest.mark.parametrize(("compiler", "flags"), [("gcc", "-mno-avx512f"), ("clang", "")])
def test_the_vector_width_and_the_compiler_change_no_bit(compiler, flags):
    require(compiler)
    if flags and "avx512f" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX-512 to compare AVX2 with")
    assert digests("cpu", CC=f"{compiler} {flags}") == digests("cpu", OPSDK_NUM_THREADS=1)


@once
def test_the_index_is_the_row_major_position_however_the_inputs_lie():
    elements = make_op(opsdk.elementwise("out = OPSDK_INDEX + 0 * x * y;"), ["X", "Y"])
    rows = rowwise("(n),()->()", "out = OPSDK_INDEX;").Build()
    rng = np.random.default_rng(3)
    for shape in (2, 3, 4), (3, 2500), (2500, 3), (300, 1024), (200_001,), ():
        expected = np.arange(math.prod(shape)).reshape(shape)
        for left, right in broadcast_pairs(shape):
            x, y = scattered(rng, left, "int64"), scattered(rng, right, "int64")
            assert_same_bits(np.asarray(elements(x, y)), expected)
            assert_same_bits(np.asarray(rows(x[..., None], y)), expected)


@once
def test_philox_gives_the_published_answers():
    body = """
        opsdk_words counter = {x[0], x[1], x[2], x[3]};
        opsdk_words words = opsdk_philox((uint64_t)x[5] << 32 | x[4], counter);
        out[0] = words.a, out[1] = words.b, out[2] = words.c, out[3] = words.d;"""
    # Random123's tests/kat_vectors: a counter and a key, and the words that they give.
    answers = {
        "0 0 0 0 0 0": "6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff " * 6: "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0": (
            "d16cfe09 94fdcceb 5001e420 24126ea1"
        ),
    }
    given, expected = (
        np.uint32([[int(word, 16) for word in line.split()] for line in side])
        for side in (answers, answers.values())
    )
    assert_same_bits(rowwise("(6)->(4)", body, ["X"]).Build()(given), expected)


@once
def test_random_numbers_have_their_distributions_and_are_independent():
    body = "u = OPSDK_UNIFORM(seed, OPSDK_INDEX); z = OPSDK_NORMAL(seed, OPSDK_INDEX);"
    builder = declare(opsdk.elementwise(body), ["Seed"], ["U", "Z"])
    op, count = builder.SetInferDtypeFn(lambda seed: ["float64"] * 2).Build(), 200_000
    (u, z), *others = (op(np.full(count, seed)) for seed in (0, 1, 2**32, -1))
    assert u[0] == (0x6627E8D5 >> 8) / 2**24
    assert 0 <= u.min() < u.max() < 1
    for quantiles in u, (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2:
        distance = abs(np.sort(quantiles) - np.arange(count) / count).max()
        assert distance < 1.63 / math.sqrt(count)  # Kolmogorov's bound at 1%.
    assert abs(np.mean(z**4) - 3) < 0.1
    streams = [u, z, z * z, np.roll(u, 1), np.roll(z, 1), *(it for pair in others for it in pair)]
    assert abs(np.corrcoef(streams) - np.eye(len(streams))).max() < 4.5 / math.sqrt(count)


FUNCTIONS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2.5),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 2),
    "tanh": (np.tanh, 3),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "erf": (lambda x: np.vectorize(math.erf)(x.astype(float)), 2.5),
    "erfc": (lambda x: np.vectorize(math.erfc)(x.astype(float)), 8),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "tan": (np.tan, 2.5),
    "sinh": (np.sinh, 2),
    "cosh": (np.cosh, 2),
    "exp2": (np.exp2, 1),
    "log2": (np.log2, 1),
    "log10": (np.log10, 2),
}


@cache
def inline_functions(dtype):
    """Arguments of every size and sign, and what each function gives for them."""
    body = "".join(f"out[{k}] = {name}(x);" for k, name in enumerate(FUNCTIONS))
    info, rng = np.finfo(dtype), np.random.default_rng(4)
    edges = [0, 1, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan, np.log(info.max)]
    spread = np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 1, 10_000))
    near = (rng.uniform(0, limit, 10_000) for limit in (1, 5, 1.2 * np.log(info.max)))
    x = np.concatenate([edges, spread, *near]).astype(dtype)
    x = np.concatenate([x, -x])
    results = rowwise(f"()->({len(FUNCTIONS)})", body, ["X"]).Build()(x)
    return x, dict(zip(FUNCTIONS, results.T, strict=True))


@once
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_inline_function_is_within_its_ulps_and_has_cs_special_values(name, dtype):
    (x, results), (function, most) = inline_functions(dtype), FUNCTIONS[name]
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.longdouble))
        rounded, found = exact.astype(dtype), results[name]
        is_special = ~np.isfinite(rounded) | ~np.isfinite(x) | (x == 0)
        ulps = abs(found - exact) / np.spacing(abs(rounded))
    if name == "sigmoid":  # It alone may give 0 for a subnormal number.
        ulps[(found == 0) & (exact < np.finfo(dtype).tiny)] = 0
    assert_same_bits(found[is_special], rounded[is_special])
    assert ulps[~is_special].max() < most


@once
def test_an_inline_power_is_as_good_as_one_computed_in_double():
    edges = [0, 0.5, 1, 2, 3, 2**24 - 1, 2**24 + 2, 1e-45, 1e38, np.inf, np.nan]
    sizes = [*edges, *np.random.default_rng(0).uniform(0, 30, 100)]
    x, y = np.meshgrid(*[np.float32([*sizes, *np.negative(sizes)])] * 2)
    found = rowwise("(),()->()", "out = pow(x, y);", ["X", "Y"]).Build()(x, y)
    with np.errstate(all="ignore"):
        assert_same_bits(found, np.power(x, y, dtype=float).astype(np.float32))


@once
@pytest.mark.parametrize("start", ["", AS_WRITTEN])
def test_a_name_that_the_author_declared_wins(start):
    preamble = "static acc_t sigmoid(acc_t v) { return 2 * v; }"
    body = start + "acc_t stop_gradient = 1; out = sigmoid(x) + stop_gradient;"
    assert values(rowwise("()->()", body, ["X"], preamble=preamble).Build()([3.0])) == [7]


@once
def test_a_backend_with_neither_c_nor_rows_reports_the_op_as_unsupported(monkeypatch):
    op, x = rowwise("(n)->()", "out = x[0];", ["X"]).Build(), opsdk.to_tensor([1.0], "npu")
    monkeypatch.setattr(x.device, "formats", ("element",))
    with pytest.raises(UnimplementedError, match="npu"):
        op(x)


@once
@pytest.mark.parametrize(
    ("dtype", "n", "shared"), [("float32", 43, (1, 1)), ("bfloat16", 64, (1, 70))]
)
def test_code_for_a_large_calls_own_shapes_gives_the_same_bits(dtype, n, shared, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = (3, 70, n), (*shared, n), (3, 70, n)
    x, y, seed = (rng.standard_normal(shape).astype(as_dtype(dtype)) for shape in shapes)
    results, sources = [], set()
    for least in 0, math.inf:
        monkeypatch.setattr(rows, "_LARGE_CALL", least)
        op = rowwise("(n),(n)->(n)", NORM).DeriveGrad().Build()
        results.append([op(x, y), *op.grad_op(x, y, seed)])
        sources.add(opsdk.generated_source(op.grad_op, x, y, seed))
    assert len(sources) == 2
    for special, general in zip(*results, strict=True):
        assert_same_bits(special, general)
