"""What paddle::Tensor and the macros do, as sources rely on it."""

import re

import numpy as np
import pytest

import opsdk
from opsdk import errors
from opsdk.dtypes import ALL, COMPLEX, FLOATING, INTEGRAL
from support import assert_same_bits

X = np.float32([1, 2, 3])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shared_handle", np.int16([7, 7])),
        ("float_at_once", np.float32([1.5, 1.5])),
        ("reshaped", np.float32([[1, 2]])),
        ("view_of_new", np.float32([[5, 0, 0], [0, 0, 0]])),
        ("deep_copy", np.float32([-1, 2, 3])),
        ("mixed_shape", np.ones((1, 3, 1), bool)),
        ("vector_shape", np.float32([[1, 1]])),
        ("scalar_shape", np.int64(2**62 + 1)),
        ("no_elements", np.empty((0, 2), np.int32)),
        ("bfloat16", np.float64([1.5, 2**-7, 3])),
        ("complex_fields", np.complex64([2 + 1j])),
        ("strides", np.int64([3])),
        ("bare_maths", np.float32(0.5)),
        ("blob", np.int32([4, 5])),
        ("own_dispatch", np.float32(4)),
        ("other_thread", X + 1),
    ],
)
def test_a_source_gets_what_paddle_gives(habits, device, name, expected):
    x = opsdk.to_tensor(X, device)
    out = habits.habit(x, name)
    assert out.device is device
    assert_same_bits(out, expected)
    assert_same_bits(x, X)
    assert_same_bits(habits.habit(X, name), expected)


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("floating", FLOATING),
        ("integral", INTEGRAL),
        ("complex", COMPLEX),
        ("floating_and_half", FLOATING | ["float16", "bfloat16"]),
        ("floating_and_integral", FLOATING | INTEGRAL),
        ("floating_and_complex", FLOATING | COMPLEX),
        ("floating_and_integral_and_complex", FLOATING | INTEGRAL | COMPLEX),
    ],
)
def test_a_dispatch_macro_takes_exactly_its_dtypes(habits, name, dtypes):
    op = getattr(habits, name)
    for dtype in dtypes:
        assert_same_bits(op(X.astype(dtype)), (2 * X).astype(dtype))
    for dtype in ALL - dtypes:
        refusal = f'function "twice" is not implemented for data type `{dtype}`'
        with pytest.raises(NotImplementedError, match=refusal):
            op(X.astype(dtype))


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("check", ValueError, "size 3 on Place(cpu) is float32"),
        ("bare_check", ValueError, 'expected name != "bare_check"'),
        ("enforce", IndexError, '5% of enforce (expected name != "enforce")'),
        ("unheard of", RuntimeError, "no habit is called unheard of"),
        ("standard", RuntimeError, "a standard exception"),
        ("int", RuntimeError, "no std::exception"),
        ("wrong_dtype", TypeError, "asked for float64 data from a tensor of float32"),
        ("empty_optional", ValueError, "optional that is empty"),
        ("undefined", ValueError, "not defined"),
        ("outgrown", ValueError, "too little memory"),
        ("negative", ValueError, "received -3"),
        ("huge", MemoryError, "out of memory"),
        ("bad_slice", IndexError, "[2, 9) of an axis of size 3"),
        ("float8", NotImplementedError, "cannot have the dtype float8_e4m3fn"),
        ("gpu_place", RuntimeError, "Place(gpu)"),
        ("gpu_function", RuntimeError, "called OnGpu(paddle::Tensor const&)"),
        ("gpu_c_function", RuntimeError, "called launch_on_gpu,"),
        ("too_many", RuntimeError, "must return 1 tensors, and returned 2"),
    ],
)
def test_a_failure_is_an_op_error_that_names_its_cause(habits, device, name, kind, message):
    for x in X, opsdk.to_tensor(X, device):
        with pytest.raises(kind, match=f"^habit: .*{re.escape(message)}") as caught:
            habits.habit(x, name)
        assert isinstance(caught.value, errors.OpError)


@pytest.mark.parametrize("name", ["bare_check", "long_check", "enforce"])
def test_a_failed_check_gives_its_file_and_line(habits, sources, name):
    lines = (sources / "habits.cc").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if f'"{name}"' in text)
    with pytest.raises(errors.OpError, match=rf"habits\.cc:{line}\]"):
        habits.habit(X, name)


def test_a_static_tensor_outlives_the_call_that_made_it(habits, device):
    x = opsdk.to_tensor(X, device)
    first, second, third = (habits.habit(each, "static") for each in (x, X, x))
    assert (second.item(), third.item()) == (first.item() + 1, first.item() + 2)


def test_an_input_that_a_source_keeps_has_its_own_memory(habits):
    x = X.copy()
    habits.habit(x, "static_input")
    x[:] = 0
    assert_same_bits(habits.habit(x, "static_input"), X)


def test_temporaries_go_back_to_the_device_during_the_call(habits, simulated):
    before = simulated.memory_stats()["peak_bytes_in_use"]
    assert_same_bits(habits.habit(opsdk.to_tensor(X, simulated), "temporaries"), X + 100)
    assert simulated.memory_stats()["peak_bytes_in_use"] < before + (8 << 20)
