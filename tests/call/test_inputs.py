import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import LoD, Optional, Vec, c_kernel, to_tensor
from opsdk.errors import OpError
from support import assert_same_bits, declare, make_op, values

add = make_op(lambda x, y, scale: (x + y) * scale, ["X", "Y"], attrs=["scale: int = 1"], name="add")
second = (
    declare(lambda x, y: y, ["X", "Y"])
    .SetInferShapeFn(lambda x, y: y)
    .SetInferDtypeFn(lambda x, y: y)
    .Build()
)


def test_arguments_go_by_position_or_keyword():
    x, y = np.array([1]), np.array([2])
    assert [add(x, y), add(x, y, 2), add(y=y, scale=3, x=x)] == [3, 6, 9]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (1, {}, "'y' is missing"),
        (4, {}, "at most 3 arguments, got 4"),
        (2, {"x": 1}, "'x' was given twice"),
        (2, {"sclae": 1}, "no parameter 'sclae'"),
    ],
)
def test_a_wrong_call_shows_the_signature(args, kwargs, message):
    with pytest.raises(TypeError, match=rf"add: .*{message}; call it as add\(x, y, scale"):
        add(*[np.array(1)] * args, **kwargs)


def test_the_result_has_the_kind_of_the_inputs():
    assert type(add([1], (2,))) is type(add(1, 2)) is np.ndarray
    assert type(add(np.ma.ones(1).data.view(np.recarray), array.array("d", [1]))) is np.ndarray
    assert type(add(np.array([1]), to_tensor([2]))) is opsdk.Tensor


@given(st.data(), strategies.dtypes(), strategies.shapes())
def test_a_kernel_sees_contiguous_native_data_whatever_the_layout(data, dtype, shape):
    def kernel(x):
        assert (x.flags.c_contiguous, x.flags.aligned, x.dtype.isnative) == (True, True, True)
        return x

    x = data.draw(strategies.arrays(dtype, shape))
    for op in make_op(kernel), COPY:
        result = op(x)
        assert_same_bits(result, strategies.native(x))
        assert result.flags.writeable
        assert not np.shares_memory(result, x)


COPY = make_op(c_kernel("memcpy(out, x, x_numel * sizeof *x);"))


def test_a_strided_kernel_gets_its_input_as_it_is():
    seen, x = [], np.arange(6)[::-2]
    declare().SetKernelFn(lambda x: seen.append(x) or x, layout="strided").Build()(x)
    assert seen[0] is x


@pytest.mark.parametrize("name", opsdk.dtypes.ALL.names)
@pytest.mark.parametrize("number", [True, 3, 0.5, 2j])
def test_a_number_is_promoted_as_in_numpy_2(name, number):
    x = np.ones(2, opsdk.dtypes.as_dtype(name))
    widened = name == "bfloat16" and number == 0.5  # Older ml_dtypes widen it.
    expected = x.dtype if widened else np.result_type(x, number)
    assert_same_bits(second(x, number), np.array(number, expected))


def test_a_number_does_not_lead_or_leave_the_device(device):
    op = make_op(opsdk.elementwise("out = x - y;"), ["X", "Y"])
    y = to_tensor([1, 2], device, dtype="float32")
    assert_same_bits(op(10, y), np.array([9, 8], np.float32))
    assert values(op(y, [1.0, 1.0])) == [0, 1]


def test_a_numpy_scalar_keeps_its_dtype():
    assert second(np.ones(1, np.float32), np.float64(1)).dtype == np.float64


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (None, TypeError, "received None"),
        ("text", TypeError, "received a str"),
        ({1: 2}, TypeError, "received a dict"),
        ([[1], [2, 3]], ValueError, "inhomogeneous"),
        (np.array(["a"]), TypeError, "no dtype <U1"),
        (np.ones(1, np.longdouble), TypeError, "no dtype float128"),
        (np.ma.masked_array([1], [True]), TypeError, "lose its mask"),
        (300, ValueError, "300 does not fit in uint8"),
    ],
)
def test_what_is_no_tensor_is_refused(bad, error, message):
    with pytest.raises(error, match=f"add: .*{message}") as caught:
        add(np.ones(1, np.uint8), bad)
    assert isinstance(caught.value, OpError)


@pytest.mark.parametrize("other", ["cpu", "npu:1", "xpu:0", None])
def test_inputs_on_two_devices_are_refused(other):
    y = to_tensor([1], other) if other else np.array([1])
    with pytest.raises(ValueError, match=f"'x' is on npu:0 and 'y' is on {other or 'cpu'}"):
        add(to_tensor([1], "npu"), y)


def test_vec_and_optional_inputs():
    def kernel(bias, xs, scale):
        assert type(xs) is list
        return sum(xs) * scale + (0 if bias is None else bias)

    op, x = make_op(kernel, [Optional("Bias"), Vec("Xs")], attrs=["scale: int"]), np.array([1])
    assert [op(None, (x, x), 2), op(xs=[x], scale=3), op(x, [x], 3)] == [4, 3, 4]
    with pytest.raises(TypeError, match="input 'xs': expected a list of tensors"):
        op(None, x, 1)


lengths = (
    declare(
        c_kernel("for (int i = 0; i < out_numel; ++i) out[i] = x_lod[i + 1] - x_lod[i];"),
        ["X", LoD("X")],
    )
    .SetInferShapeFn(lambda x, x_lod: (x_lod[0] - 1,))
    .Build()
)


def test_a_lod_input_comes_from_the_tensor_or_the_caller(device):
    x = to_tensor(np.zeros(5), device, lod=[[0, 1, 3], [0, 1, 1, 5]])
    assert values(lengths(x)) == [1, 0, 4]
    assert values(lengths(x, [0, 2, 5])) == [2, 3]
    assert values(lengths(x, to_tensor([0, 5], device, dtype="int32"))) == [5]


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        (None, "carries no LoD"),
        ([0, 9], "must end at 5"),
        ([0, 4, 2, 5], "decrease"),
        ([0.0, 5.0], "integer"),
    ],
)
def test_offsets_that_do_not_fit_never_reach_the_kernel(offsets, message, device):
    given = offsets and to_tensor(offsets, device)
    with pytest.raises(ValueError, match=message):
        lengths(to_tensor(np.zeros(5), device), given)


def test_an_output_takes_a_lod_only_where_declared_and_the_rows_are_kept(device):
    x = to_tensor([1, 2], device, lod=[[0, 2]])
    sharing = declare(c_kernel(""), attrs=["rows: int"]).SetShareLoD({"X": "Out"})
    op = sharing.SetInferShapeFn(lambda x, rows: (rows,)).Build()
    assert (op(x, 2).lod, op(x, 3).lod, COPY(x).lod) == (((0, 2),), (), ())
    assert op(to_tensor([1, 2], device), 2, out=x).lod == ()
