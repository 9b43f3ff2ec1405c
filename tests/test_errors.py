import pickle

import numpy as np
import pytest

import opsdk
from opsdk import errors
from support import make_op

BUILT_INS = {
    "InvalidArgumentError": ValueError,
    "InvalidTypeError": TypeError,
    "OutOfRangeError": IndexError,
    "ResourceExhaustedError": MemoryError,
    "UnimplementedError": NotImplementedError,
    "ExternalError": OSError,
}


@pytest.mark.parametrize(
    "name", [n for n in errors.__all__ if n.endswith("Error") and n != "OpError"]
)
def test_each_kind_is_an_op_error_and_a_built_in(name):
    kind = getattr(errors, name)
    assert issubclass(kind, errors.OpError)
    assert issubclass(kind, BUILT_INS.get(name, RuntimeError))
    assert type(kind.__new__(kind)) is kind  # As tblib, and so Dask, rebuilds an error.


@pytest.mark.parametrize(
    ("name", "passes", "fails", "shown"),
    [
        ("eq", 2, 3, "3 == 2"),
        ("ne", 3, 2, "2 != 2"),
        ("lt", 1, 2, "2 < 2"),
        ("le", 2, 3, "3 <= 2"),
        ("gt", 3, 2, "2 > 2"),
        ("ge", 2, 1, "1 >= 2"),
    ],
)
def test_a_failed_comparison_shows_both_values(name, passes, fails, shown):
    check = getattr(errors, f"enforce_{name}")
    check(passes, 2, "rank")
    with pytest.raises(errors.InvalidArgumentError, match=rf"^rank \(expected {shown}\)$"):
        check(fails, 2, "rank")
    with pytest.raises(errors.ExternalError):
        check(fails, 2, "rank", error=errors.ExternalError)


def test_plain_checks():
    assert errors.enforce_not_none(0, "missing") == 0
    with pytest.raises(ValueError, match="missing"):
        errors.enforce_not_none(None, "missing")
    with pytest.raises(IndexError, match="axis"):
        errors.enforce(False, "axis", error=errors.OutOfRangeError)


def caught(call):
    with pytest.raises(errors.OpError) as raised:
        call()
    return raised.value


def test_an_error_of_a_call_has_the_op_as_its_subject():
    error = caught(lambda: opsdk.ops.tile(np.ones(2), [-1]))
    for each in error, pickle.loads(pickle.dumps(error)):
        assert each.subject == "tile"
        assert each.reason == "repeat_times must not be negative, received [-1]"
        assert str(each) == f"tile: {each.reason}"


def test_an_error_with_no_subject_has_its_whole_message_as_its_reason():
    error = caught(lambda: errors.enforce(False, "tile: a colon makes no subject"))
    assert (error.subject, error.reason) == (None, "tile: a colon makes no subject")


def test_the_reason_leaves_out_where_the_work_was_queued():
    op = make_op(opsdk.c_kernel('OPSDK_CHECK(x[0] > 0, "x is negative");'), name="root")
    error = caught(lambda: op(opsdk.to_tensor([-1.0], "npu")).numpy())
    assert (error.subject, error.reason) == ("root", "x is negative")
    assert __file__ in str(error)


@pytest.mark.parametrize(
    ("kernel", "aspect"),
    [
        (lambda x: x[1:], "shape"),
        (lambda x: x.astype(np.int8), "dtype"),
        (lambda x: x[1:].astype(np.int8), "dtype"),
        (lambda x: (x, x), None),
        (lambda x: "text", None),
    ],
)
def test_an_inference_error_says_which_aspect_was_wrong(kernel, aspect):
    error = caught(lambda: make_op(kernel)(np.ones(3)))
    assert (type(error), error.subject, error.aspect) == (errors.InferenceError, "op", aspect)
