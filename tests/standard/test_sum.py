import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import TensorArray, ops, to_tensor
from support import assert_same_bits, values

NUMBERS = strategies.dtypes((opsdk.dtypes.ALL - ["bool"]).names)


def left_to_right(xs):
    dtype = opsdk.dtypes.as_dtype(xs[0].dtype)
    total = xs[0].astype(np.float32 if dtype in opsdk.dtypes.HALF else dtype)
    with np.errstate(all="ignore"):
        for x in xs[1:]:
            total += x.astype(total.dtype)
        return total.astype(dtype)


@pytest.mark.parametrize(
    ("xs", "dtype", "expected"),
    [
        ([2048, 1, 1], "float16", 2050),
        ([256, 1, 1], "bfloat16", 258),
        ([1e8, 1, -1e8], "float32", 0),
        ([-0.0, -0.0], "float64", -0.0),
        ([127, 1], "int8", -128),
        ([[1, 2], [], [10, 20]], "int64", [11, 22]),
    ],
)
def test_known_answers(xs, dtype, expected, put):
    dtype = opsdk.dtypes.as_dtype(dtype)
    assert_same_bits(ops.sum([put(np.array(x, dtype)) for x in xs]), np.array(expected, dtype))


@given(st.data(), NUMBERS, strategies.shapes(), st.integers(1, 10))
def test_any_dtype_rank_and_layout_agrees_with_numpy(put, data, dtype, shape, count):
    xs = [data.draw(strategies.arrays(dtype, shape)) for _ in range(count)]
    assert_same_bits(ops.sum(list(map(put, xs))), left_to_right(xs))


@pytest.mark.parametrize("shape", [(300_007,), (5, 40_001), (3, 300, 301)])
@pytest.mark.parametrize("position", [0, 2])
def test_out_may_be_any_input_even_one_given_twice(shape, position, put):
    a, b = (strategies.fill(seed, shape, np.dtype("f2")) for seed in (1, 2))
    expected = left_to_right([a, b, b, a])
    xs = [put(a), put(b)]
    xs += xs[::-1]
    assert ops.sum(xs, xs[position]) is xs[position]
    assert_same_bits(xs[position], expected)


def test_a_thousand_inputs(put):
    assert values(ops.sum([put(np.array([1, 2]))] * 1000)) == [1000, 2000]


def test_empty_inputs_are_skipped_whatever_their_dtype(put):
    empty, other, x = put(np.ones((0, 3), bool)), put(np.ones(0)), put(np.array([1, 2]))
    assert values(ops.sum([empty, x, other])) == values(ops.sum([[], x])) == [1, 2]
    assert_same_bits(ops.sum([other, empty]), np.ones(0))


@pytest.mark.parametrize(
    ("xs", "error", "message"),
    [
        ([], ValueError, "empty list"),
        ([np.ones(0), np.ones(2), np.ones(3)], ValueError, r"\(2,\) and \(3,\)"),
        ([np.ones(2), np.ones(1)], ValueError, "one shape"),
        ([np.ones(2), np.ones(2, "f4")], TypeError, "float64 and float32"),
        ([np.ones(2, bool)], NotImplementedError, "bool"),
    ],
)
def test_bad_inputs_are_refused_before_out_changes(xs, error, message, put):
    out = put(np.full(2, 7.0))
    with pytest.raises(error, match=f"sum: .*{message}"):
        ops.sum(list(map(put, xs)), out=out)
    assert values(out) == [7, 7]


def test_an_empty_input_on_another_device_is_refused():
    with pytest.raises(ValueError, match=r"npu:0 .* xpu:0"):
        ops.sum([to_tensor([1], "npu"), to_tensor([], "xpu")])


def test_one_input_is_copied_and_lends_its_lod(device):
    x = to_tensor([1, 2], device, lod=[[0, 1, 2]])
    result = ops.sum([to_tensor([], device, lod=[[0]]), x])
    assert result.lod == x.lod
    ops.sum([result, result], out=result)
    assert values([x, result]) == [[1, 2], [2, 4]]


def test_each_gradient_is_the_outputs(put):
    xs, out_grad = [put(np.ones(2)), put(np.ones((0, 3))), put(np.ones(2))], put(np.array([3.0, 4]))
    grads = ops.sum.grad_op(xs, out_grad)
    assert (values(grads), grads[1].shape) == ([[3, 4], [], [3, 4]], (0, 3))
    assert values(ops.sum_grad.grad_op(grads)) == [6, 8]


def array_on(device, *slots, lod=None):
    return TensorArray(None if x is None else to_tensor(x, device, lod=lod) for x in slots)


def test_arrays_add_slot_by_slot(device):
    a, b = array_on(device, [1], [2]), array_on(device, [10], None, [30], [])
    total = ops.sum([a, b])
    assert values(total) == [[11], [2], [30], None]
    ops.sum([total, total], out=total)
    assert values([total, a, b]) == [[[22], [4], [60], None], [[1], [2]], [[10], None, [30], []]]


def test_out_accumulates_if_it_is_the_first_array_and_else_is_overwritten(device):
    a, b, stale = (array_on(device, *slots) for slots in ([[1]], [[10], [20]], [[7]] * 3))
    first = a[0]
    assert ops.sum([a, b], out=stale) is stale
    assert ops.sum([a, b], out=a) is a
    assert values([stale, a, first]) == [[[11], [20]], [[11], [20]], [11]]
    assert values(ops.sum([a, b], out=b)) == [[21], [40]]


def test_accumulating_spares_a_tensor_that_other_slots_hold(device):
    shared = to_tensor([1], device)
    a, b = TensorArray([shared, shared]), TensorArray([shared])
    assert values([ops.sum([a, b], out=a), b]) == [[[2], [1]], [[1]]]


def test_a_slot_with_another_lod_is_named_and_nothing_changes(device):
    a = array_on(device, [1, 2], [3, 4], lod=[[0, 2]])
    b = TensorArray([a[0].to("xpu:1").to(device), to_tensor([5, 6], device, lod=[[0, 1, 2]])])
    assert ops.sum([a, b[:1]])[0].lod == ((0, 2),)
    with pytest.raises(ValueError, match=r"slot 1 of input xs\[1\] must have the LoD"):
        ops.sum([a, b], out=a)
    assert values(a) == [[1, 2], [3, 4]]


def test_arrays_do_not_mix_with_tensors():
    with pytest.raises(ValueError, match=r"xs\[1\] is a Tensor$"):
        ops.sum([TensorArray([[1]]), to_tensor([1])])
