import numpy as np
import pytest

import strategies
from opsdk import Vec, c_kernel, to_tensor
from support import declare, make_op, values


def reverse_into(x, ctx):
    for i, value in enumerate(x):
        ctx.outputs[0][-1 - i] = value


IN_C = make_op(c_kernel("for (int i = 0; i < x_numel; ++i) out[x_numel - 1 - i] = x[i];"))
REVERSALS = [IN_C, make_op(lambda x: x[::-1]), make_op(reverse_into)]


def accumulate(x, y):
    x += y


ACCUMULATIONS = [
    declare(kernel, ["X", "Y"]).SetInplaceMap({"X": "Out"}).Build()
    for kernel in (accumulate, c_kernel("for (int i = 0; i < x_numel; ++i) x[i] += y[i];"))
]


@pytest.mark.parametrize("op", REVERSALS)
@pytest.mark.parametrize("layout", strategies.WRITABLE)
def test_out_may_have_any_layout(op, layout):
    out = strategies.LAYOUTS[layout](np.zeros(3, int))
    assert op(np.array([1, 2, 3]), out=out) is out
    assert values(out) == [3, 2, 1]


@pytest.mark.parametrize("op", REVERSALS)
@pytest.mark.parametrize(("start", "expected"), [(0, [3, 2, 1, 4]), (1, [1, 3, 2, 1])])
def test_out_may_overlap_an_input(op, start, expected):
    whole = np.array([1, 2, 3, 4])
    op(whole[:3], out=whole[start : start + 3])
    assert values(whole) == expected


@pytest.mark.parametrize(("start", "expected"), [(0, [3, 2, 1, 4]), (1, [1, 3, 2, 1])])
def test_out_may_overlap_an_input_on_a_device(start, expected, device):
    whole = to_tensor([1, 2, 3, 4], device)
    IN_C(whole[:3], out=whole[start : start + 3])
    assert values(whole) == expected


@pytest.mark.parametrize("op", REVERSALS)
@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.full(4, 7), ValueError, r"shape \(3,\) for 'out', received \(4,\)"),
        (np.full(3, 7.0), TypeError, "must be int64"),
        (strategies.LAYOUTS["read-only"](np.full(3, 7)), ValueError, "read-only"),
        (np.lib.stride_tricks.as_strided(np.array([7]), (3,), (0,)), ValueError, "broadcast"),
        ([7, 7, 7], ValueError, "received a list"),
    ],
)
def test_a_refused_out_is_untouched(op, out, error, message):
    with pytest.raises(error, match=message):
        op(np.array([1, 2, 3]), out=out)
    assert set(out) == {7}


def test_out_must_be_on_the_inputs_device():
    with pytest.raises(ValueError, match="'x' is on npu:0 and 'out' is on cpu"):
        IN_C(to_tensor([1], "npu"), out=np.array([0]))


def test_several_outputs_take_a_tuple():
    op = make_op(lambda x: (x + 1, x + 2), outputs=["A", "B"])
    x, b = np.array([0]), np.array([0])
    assert op(x, out=(None, b))[1] is b
    assert values(op(x, out=(b, x))) == [[1], [2]]
    with pytest.raises(ValueError, match="overlaps"):
        op(x, out=(b, b))
    with pytest.raises(TypeError, match="tuple"):
        op(x, out=b)


def test_an_input_called_out_takes_the_keyword():
    assert make_op(lambda out: out * 2, ["Out"], ["Y"])(out=np.array(4)) == 8


@pytest.mark.parametrize("op", ACCUMULATIONS)
@pytest.mark.parametrize("layout", strategies.WRITABLE)
def test_an_in_place_input_is_updated_and_returned(op, layout):
    x = strategies.LAYOUTS[layout](np.array([[1, 2], [3, 4]]))
    assert op(x, np.full((2, 2), 10)) is x
    assert values(x) == [[11, 12], [13, 14]]


@pytest.mark.parametrize("op", ACCUMULATIONS)
def test_an_in_place_input_must_be_writable_and_alone(op):
    whole = np.arange(4)
    op(np.arange(3), np.arange(3))  # The refusal must not depend on this being a new kind of call.
    for x, message in [
        (whole[:3], "overlaps another argument"),
        (strategies.LAYOUTS["read-only"](whole[:3]), "read-only"),
        ([0, 1, 2], "received a list"),
    ]:
        with pytest.raises(ValueError, match=f"in-place input 'x' .*{message}"):
            op(x, whole[1:])
    assert values(whole) == [0, 1, 2, 3]
    op(whole[::2], whole[1::2])
    assert values(whole) == [1, 1, 5, 3]


def test_a_vec_is_updated_in_place_and_keeps_its_lods(device):
    kernel = c_kernel("for (int k = 0; k < xs_size; ++k) xs[k][0] += 1; *n = xs_size;")
    builder = declare(kernel, [Vec("Xs")], [Vec("Ys"), "N"]).SetInplaceMap({Vec("Xs"): Vec("Ys")})
    op = builder.SetInferShapeFn(lambda xs: ()).Build()
    xs = [to_tensor([1], device, lod=[[0, 1]]), to_tensor([5], device)]
    ys, n = op(xs)
    assert (ys, values(xs), values(n), xs[0].lod) == (xs, [[2], [6]], 2, ((0, 1),))
    with pytest.raises(ValueError, match="overlaps"):
        op([xs[0], xs[0]])
