import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import ops, to_tensor
from support import assert_same_bits, values

REPEATS = st.lists(st.sampled_from([0, 1, 1, 2, 2, 3, 5]), max_size=5)


@pytest.mark.parametrize(
    ("x", "repeats", "expected"),
    [
        ([1, 2], [2], [1, 2, 1, 2]),
        ([1, 2, 3], [1, 1], [[1, 2, 3]]),
        ([[1], [2]], [3], [[1, 1, 1], [2, 2, 2]]),
        ([[1, 2]], [2, 1], [[1, 2], [1, 2]]),
        (7, [2], [7, 7]),
        (7, [], 7),
        ([1, 2], [2, 0], [[], []]),
    ],
)
def test_known_answers(x, repeats, expected, put):
    assert values(ops.tile(put(np.array(x)), repeats)) == expected


@given(st.data(), strategies.dtypes(), strategies.shapes(), REPEATS)
def test_any_dtype_rank_and_layout_agrees_with_numpy(put, data, dtype, shape, repeats):
    x = data.draw(strategies.arrays(dtype, shape))
    assert_same_bits(ops.tile(put(x), repeats), np.tile(strategies.native(x), repeats))


def test_repeats_may_be_tensors(device):
    x = to_tensor([1], device)
    for repeats in to_tensor([2, 1], device, dtype="int32"), [to_tensor([2], device), 1]:
        assert values(ops.tile(x, repeats)) == [[1], [1]]


def test_the_result_is_a_copy(device):
    x = to_tensor([1], device)
    result = ops.tile(x, [1])
    ops.sum([result, result], out=result)
    assert values([x, result]) == [[1], [2]]


@pytest.mark.parametrize(
    ("repeats", "error"),
    [
        ([-1], ValueError),
        ([2**62], ValueError),
        ([2**32, 2**32], ValueError),
        ([2**45], MemoryError),
    ],
)
def test_impossible_repeats_are_refused_at_once(repeats, error, put):
    with pytest.raises(error, match="tile: "):
        ops.tile(put(np.ones(4)), repeats)


@pytest.mark.parametrize(("rank", "repeats"), [(7, [2]), (1, [1] * 6 + [2]), (64, [2])])
def test_only_the_npu_stops_at_rank_6(rank, repeats):
    x, received = np.ones((1,) * rank), max(rank, len(repeats))
    for name in "cpu", "xpu":
        assert ops.tile(to_tensor(x, name), repeats).shape == (1,) * (received - 1) + (2,)
    with pytest.raises(ValueError, match=f"at most 6, received {received}"):
        ops.tile(to_tensor(x, "npu"), repeats)


def repeat_by_repeat(x, out_grad, repeats):
    rank = out_grad.ndim
    sizes, repeats = (1,) * (rank - x.ndim) + x.shape, [1] * (rank - len(repeats)) + repeats
    wide = out_grad.astype(np.float32 if x.dtype in opsdk.dtypes.HALF else x.dtype)
    total = None
    with np.errstate(all="ignore"):
        for index in np.ndindex(*repeats):
            block = wide[
                (*(slice(n * i, n * i + n) for i, n in zip(index, sizes, strict=True)), ...)
            ]
            total = block if total is None else np.asarray(total + block)
        return np.zeros_like(x) if total is None else total.astype(x.dtype).reshape(x.shape)


@given(
    st.data(), strategies.dtypes((opsdk.dtypes.ALL - ["bool"]).names), strategies.shapes(3), REPEATS
)
def test_the_gradient_adds_the_repeats_in_order(put, data, dtype, shape, repeats):
    x = np.zeros(shape, dtype)
    out_grad = data.draw(strategies.arrays(dtype, np.tile(x, repeats).shape))
    expected = repeat_by_repeat(x, out_grad, repeats)
    assert_same_bits(ops.tile_grad(put(x), put(out_grad), repeats), expected)


@pytest.mark.parametrize(
    ("shape", "repeats"), [((1,), [70_001]), ((300, 201), [2, 3]), ((3, 50), [40, 30])]
)
def test_a_large_gradient_has_the_same_bits_everywhere(shape, repeats, put):
    x = np.zeros(shape, np.float32)
    out_grad = np.random.default_rng(0).standard_normal(np.tile(x, repeats).shape, np.float32)
    expected = repeat_by_repeat(x, out_grad, repeats)
    assert_same_bits(ops.tile_grad(put(x), put(out_grad), repeats), expected)


def test_the_gradient_has_a_known_value_and_a_gradient(put):
    x = put(np.array([1.0, 2.0]))
    assert values(ops.tile.grad_op(x, put(np.array([[1.0, 2], [10, 20]])), [2, 1])) == [11, 22]
    assert values(ops.tile_grad.grad_op(x, [2, 1])) == [[1, 2], [1, 2]]
    with pytest.raises(ValueError, match=r"out_grad must have shape \(4,\)"):
        ops.tile_grad(x, x, [2])
