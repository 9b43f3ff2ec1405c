"""The header's tensor maths against NumPy, and whole sources against real Paddle."""

import math
import pickle

import numpy as np
import pytest

from support import run_python

X = np.float32([3, 1, 4, 1.5, 5, 9, 2, 6, 5.5, 3.5, 8, 7] * 2).reshape(2, 3, 4)
X[1] += 0.25
ROW = np.float32([2, 7, 1, 8])
INDICES = np.int64([[2, 0, 1, 1], [0, 1, 2, 0]])
SIGNED = np.int32([7, -7, 7, -7, 6, 0]), np.int32([2, 2, -2, -2, -3, 5])
MASKS = X > 4, X[::-1] < 6
POINTS = np.int64([[1, 2], [0, 0], [1, 2]])
SPECIAL = np.float32([1, np.nan, -np.inf, 0])


def added(x, where, updates):
    np.add.at(out := x.copy(), where, updates)
    return out


def gelu(x):
    tanh = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return x / 2 * (2 + np.vectorize(math.erf)(x / np.sqrt(2)) + tanh)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def put(x, indices, updates, add=False):
    out = x.copy()
    for (row, column), index in np.ndenumerate(indices):
        out[row, index] = updates[row, column] + add * out[row, index]
    return out


CASES = [
    ("operators", [X, ROW], lambda x, y: (x + y) * x - y / x),
    ("operators", [X[:, :, :1].copy(), X[0]], lambda x, y: (x + y) * x - y / x),
    ("operators", [X + 1j, ROW - 2j], lambda x, y: (x + y) * x - y / x),
    ("scalars", [X.astype(np.float64)], lambda x: (2 - x) * 3 + 12 / x + x / 4),
    ("methods", [X, ROW], lambda x, y: np.maximum(abs(x * y - x), y) ** 2),
    (
        "methods",
        [np.int32([-3, 5]), np.int32([4])],
        lambda x, y: np.maximum(abs(x * y - x), y) ** 2,
    ),
    ("compare", [X, X[::-1].copy()], lambda x, y: np.where(x > y, x, y * 2)),
    ("unary", [X], lambda x: np.exp(x) + np.log(x) / (1 + np.exp(-x)) - np.sqrt(x)),
    ("more_methods", [X], lambda x: np.minimum(np.exp(np.floor(np.log(x))), x).mT @ x),
    ("clip", [X], lambda x: x.clip(2, 4) * 2 + 1),
    ("cast", [-X], lambda x: x.astype(np.int32).astype(np.float16)),
    ("full", [X], lambda x: np.full((2, 2), 31, np.float32)),
    ("sum", [X], lambda x: x.sum((0, 2), keepdims=True)),
    ("total", [np.int32([2**31 - 1] * 2)], lambda x: np.int64(2**32 - 2)),
    ("mean", [X], lambda x: x.mean(1)),
    ("extremes", [X], lambda x: np.ptp(x, 1)),
    ("matmul", [X, X[0].T.copy()], np.matmul),
    ("matmul", [X, ROW], np.matmul),
    ("matmul", [ROW[:3], X], np.matmul),
    ("matmul", [ROW, ROW], np.matmul),
    ("matmul_transposed", [X, X[0, :2, :3].copy()], lambda x, y: x.mT @ y.T),
    ("sorted", [X[0]], lambda x: np.sort(x, 0)),
    ("order", [X.round()], lambda x: np.argsort(-x, stable=True)),
    ("gather", [X, np.int32([2, 0, 2])], lambda x, i: x[:, i]),
    ("take", [X[0, :2], INDICES], lambda x, i: np.take_along_axis(x, i, 1)),
    ("put", [X[0, :2], INDICES[:, :3].copy(), X[1, :2, :3].copy()], put),
    ("put_add", [X[0, :2], INDICES, X[1, :2]], lambda *arrays: put(*arrays, add=True)),
    ("slice", [X], lambda x: x[:, 1, -3:]),
    ("transpose", [X], lambda x: x.transpose(2, 0, 1)),
    ("reshape", [X], lambda x: x.reshape(2, 12)),
    ("in_place", [X], lambda x: (24 / x)[None, ..., None]),
    ("stack", [X], lambda x: np.stack([x[:1], x[1:]], 2)),
    ("repeat", [X[0]], lambda x: np.stack([np.tile(x, (2, 1, 2))] * 2)),
    ("bitwise", SIGNED, lambda x, y: (x & y | ~x) ^ y),
    ("bitwise", MASKS, lambda x, y: (x & y | ~x) ^ y),
    ("logical", MASKS, lambda x, y: (x & y) ^ ~x),
    ("floor_divide", SIGNED, np.floor_divide),
    ("floor_divide", [X - 5, ROW - 4], np.floor_divide),
    ("remainder", SIGNED, np.remainder),
    ("remainder", [X - 5, ROW - 4], np.remainder),
    ("rounding", [X - 5], lambda x: x.round() + np.trunc(x) * np.sign(x)),
    ("angles", [X, X[::-1].copy()], lambda x, y: np.arctan2(x, y) + np.arcsinh(x) + np.exp(x)),
    ("fmax", [SPECIAL, SPECIAL[::-1].copy()], np.fmax),
    ("finite", [SPECIAL], lambda x: np.ones(4, bool)),
    ("activations", [X - 2], lambda x: np.where(x < 0, x / 2 + np.expm1(x), 2 * x + x.clip(0, 6))),
    ("gelu", [np.float64([-1.5, 0, 0.25, 2])], gelu),
    ("softmax", [X.astype(np.float64)], lambda x: softmax(x) + np.log(softmax(x))),
    ("argmax", [X.round()], lambda x: x.argmax(1, keepdims=True)),
    ("argmin", [X], lambda x: np.int32(x.argmin())),
    ("topk", [X], lambda x: np.argsort(-x, 1)[:, :2]),
    ("cumsum", [X], lambda x: x.cumsum(1)),
    ("offsets", [INDICES], lambda x: x.sum() - x.cumsum()),
    ("products", [X[0]], lambda x: x.cumprod(0) / x.prod(0)),
    ("any", [X[0] > 4], lambda x: x.any(0) ^ x.all(0)),
    ("addmm", [X[0], np.outer(ROW, ROW), ROW], lambda x, y, v: 2 * x + 3 * x @ y + v @ v),
    ("masked_select", [X, MASKS[0]], lambda x, mask: x[mask]),
    ("masked_fill", [X, MASKS[0]], lambda x, mask: np.where(mask, -1, x)),
    ("nonzero", [X // 6], np.argwhere),
    ("gather_nd", [X, POINTS], lambda x, at: x[tuple(at.T)]),
    ("index_add", [X, np.int32([2, 0, 2]), -2 * X], lambda x, i, y: added(x, np.s_[:, i], y)),
    ("scatter", [X[0], np.int64([2, 2]), X[1, :2]], lambda x, i, y: np.stack([*x[:2], y.sum(0)])),
    ("scatter_nd_add", [X, POINTS, X[0]], lambda x, at, y: added(x, tuple(at.T), y)),
    ("one_hot", [INDICES], lambda x: np.eye(4, dtype=np.float32)[x]),
    ("triangles", [X], lambda x: np.tril(x, 1) - 2 * np.triu(x, -1)),
    ("flip", [X], lambda x: x[::-1, :, ::-1]),
    ("roll", [X], lambda x: np.roll(x, (1, -5), (1, 2)) - np.roll(x, 5)),
    ("unbind", [X], lambda x: x[:, 2] + x[1].sum()),
    ("interleave", [X], lambda x: x.repeat(2, 1)),
    ("fill", [X], lambda x: x + 3),
    ("arange", np.int64([[9], [0], [-4]]), lambda *_: np.int64([9, 5, 1])),
    ("sizes_from_tensors", [np.int32([2, 3]), ROW[1:2]], lambda *_: np.full((2, 3), 8, np.float32)),
]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-6, strict=True)


@pytest.mark.parametrize(("name", "operands", "reference"), CASES, ids=[case[0] for case in CASES])
def test_maths_agrees_with_numpy(portable, name, operands, reference):
    assert_close(portable.evaluate(list(operands), name), reference(*operands))


def test_maths_takes_halves_empty_tensors_and_nan(portable):
    assert_close(portable.evaluate([np.float16([1, 3])], "clip"), np.float16([5, 7]))
    assert_close(portable.evaluate([X[:0], ROW], "operators"), X[:0])
    assert_close(portable.evaluate([X[:, :, :0], X[0, :0]], "matmul"), np.zeros_like(X))
    assert_close(portable.evaluate([X[:, :0]], "cumsum"), X[:, :0])
    assert_close(portable.evaluate([X[:0], X[:0] > 0], "masked_select"), ROW[:0])
    assert_close(portable.evaluate([0 * X], "nonzero"), np.zeros((0, 3), np.int64))
    assert_close(portable.evaluate([SPECIAL[None]], "argmax"), np.int64([[1]]))
    assert_close(
        portable.evaluate([np.float32([np.nan, 2, 1])], "sorted"), np.float32([1, 2, np.nan])
    )


@pytest.mark.parametrize(
    ("name", "operands", "kind", "message"),
    [
        ("compare", [X, ROW[:3]], ValueError, r"cannot broadcast: \[2, 3, 4\] and \[3\]"),
        ("operators", [np.int8([0]), np.int8([1])], ValueError, "division by zero"),
        ("matmul", [X, X], ValueError, "cannot multiply"),
        ("gather", [X, np.int64([3])], IndexError, "index 3 is out of range for size 3"),
        ("gather", [X, ROW], TypeError, "indices must be integers"),
        ("take", [X[0, :1], INDICES], ValueError, "do not fit"),
        ("mean", [ROW], IndexError, "axis 1 is out of range"),
        ("extremes", [X[:, :0]], ValueError, "at least one element"),
        ("reshape", [X[0, :, :3]], ValueError, "cannot reshape"),
        ("unary", [X + 1j], NotImplementedError, "complex64"),
        ("bitwise", [X, X], TypeError, "take integers or bools"),
        ("remainder", [np.int8([1]), np.int8([0])], ValueError, "division by zero"),
        ("argmax", [X[:, :0]], ValueError, "at least one element"),
        ("topk", [X[:, :1]], IndexError, r"cannot take \[0, 2\)"),
        ("gather_nd", [X, POINTS + 1], IndexError, "index 2 is out of range for size 2"),
        ("gather_nd", [ROW, POINTS], ValueError, "do not fit"),
        ("index_add", [X, np.int32([0]), X], ValueError, "do not fit"),
        ("arange", [np.int8(0), np.int8(1), np.int8(0)], ValueError, "never reach its end"),
    ],
)
def test_maths_refuses_operands_that_do_not_fit(portable, name, operands, kind, message):
    with pytest.raises(kind, match=message):
        portable.evaluate(operands, name)


IN_PADDLE = """
    import os, pickle, paddle
    from paddle.utils.cpp_extension import load

    ops = load("portable", ["unity.cc"], ["-O0"], build_directory=os.getcwd())
    with open("given", "rb") as file:
        cases, arrays = pickle.load(file)
    x, w, bias, grad = (paddle.to_tensor(each, stop_gradient=False) for each in arrays)

    def with_grads(out, inputs, **options):
        return [out, *paddle.grad(out, inputs, grad[: out.shape[0]], **options)]

    first = with_grads(ops.growth(x, 0.5), [x], create_graph=True)
    results = [
        *(ops.evaluate(list(map(paddle.to_tensor, operands)), name) for name, operands in cases),
        *first,
        with_grads(first[1], [x])[1],
        *with_grads(ops.affine(x, w, bias), [x, w, bias]),
        *with_grads(ops.join([x, w]), [x, w]),
        *with_grads(ops.blend(x * 1, (y := x * 2)), [y]),
    ]
    with open("found", "wb") as file:
        pickle.dump([each.numpy() for each in results], file)
"""


@pytest.mark.slow
def test_real_paddle_gives_the_same_outputs_and_gradients(portable, sources, tmp_path):
    x, w, bias, grad = arrays = [
        np.random.default_rng(0).normal(size=shape) for shape in [(2, 3), (3, 3), (3,), (5, 3)]
    ]
    cases = [(name, list(operands)) for name, operands, _ in CASES]
    (tmp_path / "given").write_bytes(pickle.dumps((cases, arrays)))
    (tmp_path / "unity.cc").write_text(f'#include "{sources / "portable.cc"}"\n')
    run_python(IN_PADDLE, cwd=tmp_path)

    ops, top = portable, grad[:2]
    y = ops.growth(x, 0.5)
    y_grad, _ = ops.growth.grad_op.grad_op(y, top, top, 0.5)
    ours = [
        *(ops.evaluate(operands, name) for name, operands in cases),
        *(y, ops.growth.grad_op(y, top, 0.5), ops.growth.grad_op(y, y_grad, 0.5)),
        *(ops.affine(x, w, bias), *ops.affine.grad_op(x, w, bias, top)),
        *(ops.join([x, w]), *ops.join.grad_op([x, w], grad)),
        *(ops.blend(x * 1, x * 2), ops.blend.grad_op(x * 2, top)[1]),
    ]
    for actual, expected in zip(ours, pickle.loads((tmp_path / "found").read_bytes()), strict=True):
        assert_close(actual, expected)
