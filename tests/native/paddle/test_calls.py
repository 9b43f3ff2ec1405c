"""How a loaded op's arguments and results are passed."""

import gc
import inspect
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opsdk
from opsdk import errors
from opsdk.native.paddle import strict
from support import ROOT, assert_same_bits, make_op, run_python, values

X = np.float32([1, -2, 3])
ATTRS = (True, -7, 0.5, 1e100, 2**40, "é", [1, 2], [0.25], [], ["a", "b c"])


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    copy[:] = array
    return copy


LAYOUTS = {
    "contiguous": np.copy,
    "strided": lambda array: np.repeat(array, 2)[::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
}


def test_attrs_of_every_type_go_by_position(habits):
    assert (
        habits.describe(X, *ATTRS).tobytes().decode()
        == "1 -7 0.5 1e+100 1099511627776 é 2 0.25 0 b c"
    )


def test_an_attr_too_wide_for_its_parameter_is_refused(habits):
    with pytest.raises(ValueError, match="2147483648 does not fit"):
        habits.describe(X, True, 2**31, *ATTRS[2:])


def test_a_kernel_that_does_not_match_its_declaration_is_refused(habits):
    with pytest.raises(errors.OpError, match="more attrs than the op declares"):
        habits.lacks_attr(X)
    with pytest.raises(errors.OpError, match="attr of another type"):
        habits.mistypes_attr(X, 1)


def test_names_that_python_cannot_use_are_mended(habits):
    assert list(inspect.signature(habits.odd_names).parameters) == [
        "in_",
        "_2_d_x",
        "lambda_",
        "out",
    ]
    assert values(habits.odd_names(X, np.float32(1), lambda_=2)) == [0, -6, 4]


def test_an_op_may_have_no_inputs_and_a_static_name(habits):
    assert habits.count is habits.static_op_count
    assert_same_bits(habits.count(2), np.float32([2, 2]))


@pytest.mark.parametrize(("name", "expected"), [("input", X), ("view_of_input", X[1:])])
def test_a_result_that_aliases_an_input_is_copied(habits, name, expected):
    out = habits.habit(X, name)
    assert_same_bits(out, expected)
    assert not np.shares_memory(out, X)


def test_pointer_outputs_come_back_in_memory_of_their_own(habits):
    count, same = habits.pointers(X)
    assert values([count, same]) == [[3], [3]]
    assert not np.shares_memory(count, same)


def test_an_uninitialized_result_is_none(habits, device):
    assert habits.habit(X, "nothing") is None
    assert habits.habit(opsdk.to_tensor(X, device), "nothing") is None


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_vec_output_has_as_many_tensors_as_the_kernel_returns(habits, device, count):
    for op in habits.rows, strict(habits.rows):
        assert values(op(opsdk.to_tensor(X[:count], device))) == X[:count, None].tolist()


def test_in_place_inputs_are_updated_and_returned(habits, device):
    for place in np.copy, lambda array: opsdk.to_tensor(array.copy(), device):
        for op in habits.update, strict(habits.update):
            x, more = place(X), [place(X), place(X[:1])]
            same, old, updated = op(x, more)
            assert same is x
            assert values([x, old, more, updated]) == values([2 * X, X]) + 2 * [[[0, 0, 0], [1]]]
            assert op(x)[2] is None


def test_an_in_place_input_must_be_writable_and_keep_its_size(habits):
    with pytest.raises(ValueError, match="read-only"):
        habits.update(np.frombuffer(X.tobytes(), np.float32))
    with pytest.raises(ValueError, match="changed the size"):
        habits.grow(X.copy())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_undeclared_write_reaches_a_writable_input(habits, layout):
    x = LAYOUTS[layout](X)
    assert values(habits.scribble(x)) == values(x) == [101, -2, 3]


def test_an_undeclared_write_reaches_a_tensor(habits, device):
    x = opsdk.to_tensor(X.copy(), device)
    assert values(habits.scribble(x)) == values(x) == [101, -2, 3]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_undeclared_write_never_reaches_a_read_only_input(habits, layout):
    x = LAYOUTS[layout](X)
    x.flags.writeable = False
    assert values(habits.scribble(x)) == [101, -2, 3]
    assert values(x) == values(X)


def test_a_read_only_host_tensor_is_protected_too(habits):
    x = opsdk.from_dlpack(np.frombuffer(X.tobytes(), np.float32))
    assert values(habits.scribble(x)) == [101, -2, 3]
    assert values(x) == values(X)


@pytest.mark.parametrize("name", ["positive", "wrong_shape", "wrong_dtype"])
def test_the_returned_shape_and_dtype_stand(habits, device, name):
    assert_same_bits(getattr(habits, name)(opsdk.to_tensor(X, device)), np.float32([1, 3]))


def test_a_strict_op_holds_the_kernel_to_its_infer_functions(habits):
    assert values(strict(habits.positive)(X)) == [1, 3]
    with pytest.raises(errors.InferenceError, match=r"must be float32 \(99,\)"):
        strict(habits.wrong_shape)(X)
    with pytest.raises(errors.InferenceError, match="must be int8"):
        strict(habits.wrong_dtype)(X)
    with pytest.raises(errors.InferenceError, match="must be 1 tensors"):
        strict(habits.habit)(X, "nothing")


def test_strict_leaves_other_ops_alone(habits):
    for op in make_op(np.negative), strict(habits.positive):
        assert strict(op) is op


def test_inference_asks_the_source_with_the_attrs_that_it_takes(habits, portable):
    def inferred(op, *args):
        return strict(op).plan(op.bind(args, {}).signature).outputs.nested()

    f32, f64, weight = np.dtype("f4"), np.dtype("f8"), np.ones((3, 5), "f4")
    assert inferred(habits.describe, X, True, 7, *ATTRS[2:]) == [(f32, (7, 2))]
    assert inferred(habits.skips_input, np.float32(1), "ab") == [(f32, (2,))]
    assert inferred(portable.affine, np.ones((2, 3)), weight) == [(f64, (2, 5))]
    with pytest.raises(ValueError, match=r"^affine takes matrices"):
        inferred(portable.affine, np.ones(2), weight)


def test_out_takes_the_result_whatever_was_inferred(habits, device):
    for place in np.copy, lambda array: opsdk.to_tensor(array, device):
        out, small = place(np.zeros(2, np.float32)), place(np.zeros(1, np.float32))
        assert habits.wrong_dtype(place(X), out=out) is out
        with pytest.raises(ValueError, match=r"out must have shape \(2,\)"):
            habits.wrong_dtype(place(X), out=small)
        assert values([out, small]) == [[1, 3], [0]]


def test_threads_share_an_op(habits):
    def call(number):
        return all(habits.floating(X + number)[0] == 2 + 2 * number for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(4)))


def test_results_and_ops_outlive_their_module(habits, sources):
    module = opsdk.load("again", [sources / "habits.cc"], ["-O0"])
    op, out = module.floating, module.floating(X)
    del module
    gc.collect()
    assert values(out) == values(op(X)) == [2, -4, 6]


def test_a_pickled_op_loads_in_another_process(portable):
    ops = pickle.dumps([portable.growth, strict(portable.growth.grad_op)])
    code = f"""
        import pickle
        growth, grad = pickle.loads({ops!r})
        print(growth([0.0], 2), grad([3.0], [5.0], 2))
    """
    assert run_python(code).stdout == "[1.] [30.]\n"


@pytest.mark.once
def test_a_pickled_op_carries_its_source(tmp_path):
    source = Path(shutil.copy(ROOT / "docs/examples/paddle_relu.cc", tmp_path))
    stored = pickle.dumps(opsdk.load("relu", [source], ["-O0"]).custom_relu)
    source.unlink()
    assert values(pickle.loads(stored)(X)) == [1, 0, 3]
