"""Values that a dtype cannot hold, and the two ways in which an author settles dtypes."""

import itertools
import sys

import numpy as np
import pytest

import opsdk
from opsdk import LoD, Optional, Vec, c_kernel, elementwise, ops, to_tensor
from opsdk.dtypes import ALL, as_dtype
from opsdk.errors import InvalidArgumentError, InvalidTypeError, OpWarning
from opsdk.runtime.settings import FAST_PATH
from support import assert_same_bits, declare, op_warnings, values

ADD = elementwise("out = a + b;")
SECOND = elementwise("out = b;")


def array(numbers, dtype):
    return np.array(numbers, as_dtype(dtype))


def binary(kernel=ADD):
    return declare(kernel, ["A", "B"])


def fill(a, b, *, ctx):
    np.add(a, b, out=ctx.outputs[0], casting="unsafe")


@pytest.mark.parametrize(
    ("a", "b", "released"),
    [
        ([1, 2], [0.5, 0.5], [1, 2]),
        (np.array([1, 2]), 0.5, [1, 2]),
        (np.array([1.0]), np.array([1j]), [1]),
        (np.array([True]), np.array([2]), [True]),
        (array([1], "int8"), np.array([256]), [1]),
        (array([0], "uint8"), array([-1], "int8"), [255]),
    ],
)
def test_values_lost_to_the_default_dtype_warn_once_and_keep_their_result(a, b, released):
    op = binary().Build()
    with op_warnings() as seen:
        assert [values(op(a, b)) for _ in range(3)] == [released] * 3
        op(np.reshape(a, (1, -1)), b)
    (message,) = seen
    assert message.startswith("op: the output 'out' is")
    assert "input 'b'" in message
    assert "PromoteInputs()" in message


@pytest.mark.parametrize(
    "builder",
    [
        binary(c_kernel("*out = *a + *b;")),
        binary(fill),
        binary().SetInplaceMap({"A": "Out"}),
    ],
    ids=["c_kernel", "ctx", "in place"],
)
def test_any_kernel_that_fills_its_outputs_warns(builder):
    with pytest.warns(OpWarning, match="cannot hold") as seen:
        builder.Build()(np.array([1]), np.array([0.5]))
    assert seen[0].filename == __file__


def test_a_device_warns_too(simulated):
    with pytest.warns(OpWarning, match="cannot hold"):
        binary().Build()(to_tensor([1], simulated), 0.5)


@pytest.mark.parametrize(
    ("builder", "a", "b"),
    [
        (binary(), np.array([0.5]), np.array([1])),
        (binary(), array([1], "float32"), np.array([0.1])),
        (binary(), array([1], "int8"), 100),
        (binary(), 1, np.array([0.5])),
        (binary(), np.array([], int), 0.5),
        (binary().SetInferDtypeFn(lambda a, b: a), np.array([1]), np.array([0.5])),
        (binary().SetInputDtypes({"B": "float64"}), np.array([1]), 0.5),
        (binary(c_kernel("*out = a[*b];")), array([1], "int8"), np.array([0])),
        (binary(lambda a, b: np.where(b > 0, a, 0)), np.array([1]), np.array([0.5])),
    ],
)
def test_a_call_that_loses_nothing_or_means_to_does_not_warn(builder, a, b):
    with op_warnings() as seen:
        builder.Build()(a, b)
    assert not seen


@pytest.mark.parametrize(
    ("dtype", "number", "held"),
    [
        ("bfloat16", 257, 256),
        ("bfloat16", -257, -256),
        ("float16", 2049, 2048),
        ("float16", 70_000, np.inf),
        ("float16", 1e5, np.inf),
        ("float16", 1e-8, 0),
        ("float32", 2**24 + 1, 2**24),
        ("float32", 1e-50, 0),
        ("float64", 2**53 + 1, 2**53),
        ("float64", 2**70 + 1, 2**70),
        ("complex64", 1e-50j, 0),
    ],
)
@pytest.mark.parametrize("place", [np.asarray, to_tensor, lambda x: to_tensor(x, "npu")])
def test_a_number_that_changes_warns_once_though_the_call_is_known(place, dtype, number, held):
    op, x = binary(SECOND).Build(), place(array([0], dtype))
    with op_warnings() as early:
        assert [values(op(x, type(number)(3))) for _ in range(3)] == [[3]] * 3
    with op_warnings() as seen:
        assert [values(op(x, number)) for _ in range(3)] == [[held]] * 3
    assert (early, len(seen)) == ([], 1)
    assert seen[0].startswith(f"op: the number {number} for 'b' becomes")
    assert "SetInputDtypes" in seen[0]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_a_number_that_is_exact_or_only_rounded_does_not_warn(dtype):
    op = binary(SECOND).Build()
    with op_warnings() as seen:
        for number in 2 * [0, True, 256, -1000, 0.1, 1e-7, 257.0, np.inf, np.nan]:
            op(array([0], dtype), number)
    assert not seen


def test_the_standard_ops_take_numbers_as_numpy_does():
    x = array([256], "bfloat16")
    with op_warnings() as seen:
        assert values([ops.equal(x, 257), ops.less_than(x, 1e300)]) == [[True], [True]]
    assert not seen


@pytest.mark.skipif(not FAST_PATH, reason="it is turned off")
def test_an_exact_number_and_one_that_was_warned_of_keep_to_the_fast_path():
    op, x, frames = binary(SECOND).Build(), array([0], "bfloat16"), []

    def call_watched(number):
        sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
        op(x, number)
        sys.setprofile(None)

    op(x, 3)
    call_watched(-1000)
    with pytest.warns(OpWarning):
        op(x, 257)
    call_watched(259)
    assert not frames


@pytest.mark.filterwarnings("error::opsdk.errors.OpWarning")
@pytest.mark.parametrize(("a", "b"), [(np.array([1]), 0.5), (array([0], "bfloat16"), 257)])
def test_a_warning_made_an_error_refuses_every_such_call(a, b):
    op = binary().Build()
    for _ in range(3):
        with pytest.raises(OpWarning):
            op(a, b)


def test_promotion_gives_the_dtype_and_the_values_of_a_ufunc():
    op = binary(lambda a, b: a + b).PromoteInputs().Build()
    arrays = [np.array([-1, 3]).astype(dtype) for dtype in ALL]
    for a, b in itertools.product(arrays, arrays):
        assert_same_bits(op(a, b), np.add(a, b))
    for a, number in itertools.product(arrays, [True, 2, 0.5, 1j]):
        if a.dtype.name != "bfloat16":  # NumPy does not know it for a float.
            assert_same_bits(op(number, a), np.add(number, a))


def test_a_c_kernel_computes_in_the_promoted_dtype(device):
    op = binary(elementwise("data_t sum = a + b; out = sum;")).PromoteInputs().Build()
    with op_warnings() as seen:
        for a, b in 2 * [
            (np.array([1, 2]), np.array([0.5, 0.5])),
            (array([0], "uint32"), array([-1], "int32")),
            (array([1], "int16"), array([0.5], "float16")),
        ]:
            if {a.dtype, b.dtype, (a + b).dtype} <= set(device.dtypes):
                assert_same_bits(op(to_tensor(a, device), to_tensor(b, device)), a + b)
            out = np.empty_like(a + b)
            assert_same_bits(op(a, b), a + b)
            assert_same_bits(op(a, b, out=out), a + b)
    assert not seen


def test_promotion_covers_vecs_and_numbers_but_no_fixed_or_absent_input():
    op = (
        declare(
            lambda mask, xs, y, lod: mask * sum(xs), ["Mask", Vec("Xs"), Optional("Y"), LoD("Y")]
        )
        .SetInputDtypes({"Mask": bool})
        .PromoteInputs()
        .Build()
    )
    out = op([True], [array([100], "int8"), array([0.5], "float32"), 300])
    assert_same_bits(out, array([400.5], "float32"))


def test_an_in_place_input_is_not_promoted_behind_its_owners_back():
    op = binary().SetInplaceMap({"A": "Out"}).PromoteInputs().Build()
    assert values(op(np.array([0.5]), np.array([1]))) == [1.5]
    for other in np.array([0.5]), 0.5:
        with pytest.raises(InvalidTypeError, match=r"promote to float64, .* in-place input 'a'"):
            op(np.array([1]), other)


def seeded(inputs=("X", "Seed"), dtype="int64"):
    return declare(elementwise("out = seed % 256;"), inputs).SetInputDtypes({"Seed": dtype}).Build()


def test_a_number_or_a_list_takes_the_declared_dtype(device):
    op, x = seeded(dtype="int32"), array([0], "float16")
    with op_warnings() as seen:
        for placed in x, to_tensor(x, device):
            outs = [op(placed, seed) for seed in (3, 3, 2049, True, [2050], range(7, 8))]
            assert values(outs) == [[3], [3], [1], [1], [2], [7]]
    assert not seen


def test_a_declared_input_does_not_give_the_dispatch_dtype_if_another_can():
    op = seeded(["Seed", Optional("X")])
    assert_same_bits(op(np.array([257]), array([0], "bfloat16")), array([1], "bfloat16"))
    assert_same_bits(op(np.array([257]), 0.5), [1.0])
    assert_same_bits(op(257), np.int64(1))
    assert_same_bits(seeded(["Seed"], "uint16")(257), np.uint16(1))


@pytest.mark.parametrize(
    ("seed", "message"),
    [
        (array([1], "int8"), "input 'seed' must be int32, received int8"),
        (np.int64(1), "must be int32, received int64"),
        (2.0, "must be int32, received a Python float"),
        ([0.5], "must be int32, received float64"),
        (2**31, "does not fit in int32"),
        ([2**31], "input 'seed': .*out of bounds"),
    ],
)
def test_what_is_not_of_the_declared_dtype_is_refused(seed, message):
    op, x = seeded(dtype="int32"), array([0], "float16")
    op(x, 1)
    with pytest.raises(opsdk.errors.OpError, match=message):
        op(x, seed)


def test_either_byte_order_has_the_declared_dtype():
    assert values(seeded()(np.zeros(1), np.array([257], ">i8"))) == [1]


@pytest.mark.parametrize(
    ("dtypes", "error", "message"),
    [
        (["X"], InvalidTypeError, "needs a dict"),
        ({"Out": "int8"}, InvalidArgumentError, "not an input"),
        ({"X": "int7"}, InvalidTypeError, "SetInputDtypes: 'int7' is not a dtype"),
        ({"X": "int8", "x": "int8"}, InvalidArgumentError, "has a dtype already"),
        ({LoD("X"): "int32"}, InvalidArgumentError, "has a dtype already"),
    ],
)
def test_a_wrong_declaration_of_dtypes_is_refused(dtypes, error, message):
    with pytest.raises(error, match=message):
        declare(inputs=["X", LoD("X")]).SetInputDtypes(dtypes).Build()


def test_the_checker_generates_the_declared_dtypes():
    op = declare(lambda n, x: x * n, ["N", "X"]).SetInputDtypes({"N": "int8"}).Build()
    options = {"devices": ["cpu"], "cases": ["8"]}
    report = opsdk.testing.check_op(op, dtypes=["float32"], **options)
    assert report.passed == {("cpu", "float32"): 1}
    op = declare(lambda n: n + n, ["N"]).SetInputDtypes({"N": "int8"}).Build()
    assert opsdk.testing.check_op(op, **options).passed == {("cpu", "int8"): 1}
