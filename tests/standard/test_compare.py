import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import ops, to_tensor
from support import assert_same_bits, values

T, F = True, False
RELATIONS = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
}
NUMBERS = [T, F, 0, 1, -1, 2, 127, 128, 256, 2**53 + 1, 2**63 - 1, 2**63, 2**64, -(2**70)]
NUMBERS += [0.5, -0.5, 1.0, -0.0, 0.1, 1e-50, 254.5, 2.0**53, 2.0**63, -(2.0**63), 2.0**64, 1e300]
NUMBERS += [np.inf, -np.inf, np.nan, 1 + 0j, 0.1 + 0j, 1 + 1j, complex(2.0**63, 0)]


def relations(dtype):
    return list(RELATIONS)[: 2 if dtype.kind == "c" else 6]


@pytest.mark.parametrize(
    ("name", "x", "y", "expected"),
    [
        ("less_than", [2], [[1], [2], [3]], [[F], [F], [T]]),
        ("less_than", [[1], [2], [3]], [2], [[T], [F], [F]]),
        ("equal", [1e-9, np.inf, np.nan, -0.0], [2e-9, np.inf, np.nan, 0.0], [F, T, F, T]),
        ("not_equal", [np.nan, 1], [np.nan, np.nan], [T, T]),
        ("less_equal", [np.nan, 1, 1], [1, np.nan, 1], [F, F, T]),
        ("greater_equal", [np.nan, 1, 1], [1, np.nan, 1], [F, F, T]),
        ("equal", [2**53 + 1], 2**53, [F]),
        ("greater_than", np.array([0, 200], np.uint8), -1, [T, T]),
        ("less_than", np.array([0, 1], np.int32), 0.5, [T, F]),
        ("equal", [1 + 2j, 1 + 3j], [1 + 2j], [T, F]),
    ],
)
def test_known_answers(name, x, y, expected, put):
    y = y if np.isscalar(y) else put(np.array(y))
    assert_same_bits(getattr(ops, name)(put(np.array(x)), y), expected)


def test_an_empty_broadcast_has_the_right_shape(put):
    result = ops.less_than(put(np.ones((1, 3))), put(np.ones((0, 1))))
    assert (result.dtype, result.shape) == (bool, (0, 3))


@given(st.data(), strategies.dtypes(), strategies.broadcastable())
def test_any_dtype_rank_and_layout_agrees_with_numpy(put, data, dtype, shapes):
    x, y = (data.draw(strategies.arrays(dtype, shape)) for shape in shapes)
    for name in relations(dtype):
        with np.errstate(invalid="ignore"):
            assert_same_bits(getattr(ops, name)(put(x), put(y)), RELATIONS[name](x, y))


@pytest.mark.parametrize("shapes", [(600_011, 600_011), ((701, 1), 1031), ((200_003, 3), 3)])
def test_inputs_large_enough_for_threads(shapes, put):
    x, y = (strategies.fill(seed, shape, np.dtype("f4")) for seed, shape in enumerate(shapes))
    assert_same_bits(ops.greater_equal(put(x), put(y)), x >= y)


@pytest.mark.parametrize("name", opsdk.dtypes.ALL.names)
def test_a_python_number_gets_numpy_2s_answer(name):
    x = strategies.fill(0, (200,), opsdk.dtypes.as_dtype(name))
    if name in ("int64", "uint64"):
        x[:4] = [2**53 - 1, 2**53, 2**53 + 1, 2**53 + 2]
    tensor = to_tensor(x, "xpu")
    for number in NUMBERS:
        for relation in relations(np.dtype(complex) if isinstance(number, complex) else x.dtype):
            op, reference = getattr(ops, relation), RELATIONS[relation]
            is_huge = isinstance(number, int) and abs(number) >= 2**63
            wide = x.astype(np.uint8) if name == "bool" and is_huge else x  # NumPy would refuse.
            same = float(number) if name == "bfloat16" and is_huge else number
            with np.errstate(all="ignore"):
                assert values(op(x, number)) == values(reference(wide, same)), (relation, number)
                assert values(op(number, tensor)) == values(reference(same, wide)), (
                    number,
                    relation,
                )


def test_two_python_numbers_or_a_list():
    assert values([ops.less_than(1, 1.5), ops.equal(2, [1, 2])]) == [T, [F, T]]


def test_bad_operands_are_refused(put):
    x = put(np.ones(2, np.float32))
    with pytest.raises(TypeError, match=r"less_than: .*float32 and float64"):
        ops.less_than(x, put(np.ones(2)))
    with pytest.raises(ValueError, match=r"\(2,\) and \(3,\)"):
        ops.less_than(x, put(np.ones(3, np.float32)))
    with pytest.raises(NotImplementedError, match="complex128"):
        ops.less_than(put(np.ones(2, complex)), put(np.ones(2, complex)))
    with pytest.raises(NotImplementedError, match="no order"):
        ops.less_than(x, 1j)


def test_the_result_has_the_lod_of_x_where_its_rows_are_kept(device):
    x, y = to_tensor([[1], [2]], device, lod=[[0, 2]]), to_tensor([[[0]]] * 3, device)
    assert ops.equal(x, x).lod == ops.less_than(x, 0.5).lod == ((0, 2),)
    assert ops.equal(x, y).lod == ops.equal(y[:2], x).lod == ops.less_than(0.5, x).lod == ()


def test_a_bool_result_may_overwrite_an_operand(put):
    x, y = put(np.array([T, T, F, F] * 20)), put(np.array([T, F, T, F] * 20))
    assert values(ops.less_than(x, y, out=x)) == [F, F, T, F] * 20
