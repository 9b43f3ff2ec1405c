"""The fast path must do just what Python alone would."""

import gc
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import Optional, Vec, c_kernel, elementwise, to_tensor
from opsdk.native.build import compiler
from opsdk.runtime.settings import FAST_PATH
from support import declare, make_op

pytestmark = pytest.mark.once

INPUTS, ATTRS = ["X", Optional("Y")], ["a: float = 1", "sizes: list[int] = [1]", "tag: str = ''"]
BODY = """
    OPSDK_CHECK(a != 2, "two");
    for (int64_t i = 0; i < out_numel; ++i)
        out[i] = (x_numel ? x[i % x_numel] : 0) + (y_numel ? y[0] : 0) * a + sizes_size + tag_size;
"""


def in_python(x, y, a, sizes, tag):
    return x if y is None else x + y + len(repr((a, sizes, tag)))


real = opsdk.dispatch_types("float32", "int16")
OPS = [
    make_op(in_python, INPUTS, attrs=ATTRS),
    make_op(real(elementwise("out = x * a + y + sizes_size;")), INPUTS, attrs=ATTRS),
    declare(real(c_kernel(BODY)), INPUTS, attrs=ATTRS).SetInplaceMap({"X": "Out"}).Build(),
    declare(real(c_kernel(BODY)), INPUTS, attrs=ATTRS)
    .SetInferShapeFn(lambda x, y, sizes, tag: (*sizes, len(tag) + 1))
    .Build(),
]
NUMBERS = st.sampled_from([0.0, -0.0, 0.5, 1e300, 1, 70_000, 10**400, True, 1j])
ATTR_VALUES = {
    "a": st.sampled_from([0.0, -0.0, 1, 1.0, 2, 2.5, True, np.float32(3), 2**64, "1"]),
    "sizes": st.sampled_from([[], [2], (2,), [2, 3], [0], [True], [2.0], 2]),
    "tag": st.sampled_from(["", "a", "é", "a\0", 1]),
}


@st.composite
def calls(draw):
    """A function that makes one call's arguments anew, since a call may change them."""
    dtype, shape = (
        draw(strategies.dtypes(["float32", "int16", "float64"])),
        draw(st.sampled_from([(), (0,), (2,), (2, 2), (2, 1)])),
    )
    layouts = draw(
        st.lists(
            st.sampled_from([*strategies.LAYOUTS, *["contiguous"] * 8]), min_size=3, max_size=3
        )
    )
    place = draw(st.sampled_from([None, None, None, "cpu", "npu"]))
    forms = st.sampled_from(["none", "none", "own", "x"])
    y_form, out_form = draw(forms | st.just("number")), draw(forms)
    number, is_swapped = draw(NUMBERS), y_form == "number" and draw(st.booleans())
    attrs = draw(st.fixed_dictionaries({}, optional=ATTR_VALUES))

    def make():
        base = np.arange(1, 1 + np.prod(shape), dtype=dtype).reshape(shape)
        arrays = [strategies.LAYOUTS[layout](base) for layout in layouts]
        x, y, out = [to_tensor(each, place) for each in arrays] if place else arrays
        extra = {} if out_form == "none" else {"out": x if out_form == "x" else out}
        y = {"none": None, "own": y, "x": x, "number": number}[y_form]
        return (y, x) if is_swapped else (x, y), attrs | extra

    return make


def outcome(call, args, kwargs):
    def seen(value):
        array = value.numpy() if isinstance(value, opsdk.Tensor) else value
        if not isinstance(array, np.ndarray):
            return array
        return type(value), array.dtype, array.shape, array.tobytes()

    try:
        result = call(*args, **kwargs)
        return seen(result), result is args[0], result is kwargs.get("out"), list(map(seen, args))
    except opsdk.errors.OpError as error:
        return type(error), str(error)


@pytest.mark.filterwarnings("ignore::opsdk.errors.OpWarning")
@settings(max_examples=400)
@given(st.sampled_from(OPS), st.lists(calls(), min_size=1, max_size=4))
def test_both_paths_agree(op, sequence):
    for make in sequence * 2:
        fast, slow = (outcome(call, *make()) for call in (op, op.__call__))
        assert fast == slow


@given(
    st.sampled_from(["equal", "less_than"]),
    strategies.dtypes(["bool", "uint8", "int64", "float16", "complex64"]),
    st.lists(NUMBERS | st.sampled_from([-1, 2**63, np.nan]), min_size=2, max_size=6),
)
def test_both_paths_agree_on_comparisons_with_numbers(name, dtype, numbers):
    op, x = getattr(opsdk.ops, name), np.arange(3).astype(dtype)
    for number in numbers:
        for args in (x, number), (number, x):
            assert outcome(op, args, {}) == outcome(op.__call__, args, {})


def python_frames(call):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names[1:]


@pytest.mark.skipif(not FAST_PATH, reason="it is turned off")
def test_a_known_call_runs_no_python_but_the_kernel():
    x, y = np.ones(3, np.float32), np.ones(3, np.float32)
    for call, expected in [
        (lambda: OPS[1](x, y, a=np.pi), []),
        (lambda: OPS[1](x, out=y), []),
        (lambda: OPS[1](x, 0.25), []),
        (lambda: OPS[2](x, y, 0.5), []),
        (lambda: OPS[2](x, 3), []),
        (lambda: OPS[0](x, 2.0), ["in_python"]),
        (lambda: OPS[0](x, y), ["in_python"]),
    ]:
        call()
        assert python_frames(call) == expected


def test_a_kernel_that_does_not_compile_is_built_once(monkeypatch):
    builds, build = [], compiler.build
    monkeypatch.setattr(compiler, "build", lambda *args: builds.append(args) or build(*args))
    with pytest.raises(opsdk.errors.CompileError, match=r"^op: the C kernel at"):
        make_op(elementwise("out = missing;"))(np.ones(1))
    assert len(builds) == 1


def test_calls_leak_no_references():
    x, y, sizes = np.ones(3, np.float32), np.ones(3, np.float32), [3]
    number = 0.125
    counted = x, y, sizes, x.dtype, number
    for repeat in range(2):  # The first pass makes the plans, which hold the dtype.
        before = list(map(sys.getrefcount, counted))
        for op in OPS * 50:
            for a in 1.0, 2.0, None:
                outcome(op, (x, y), {"a": a, "sizes": sizes})
                outcome(op, (x, number), {"a": a, "sizes": sizes})
        gc.collect()
        assert not repeat or list(map(sys.getrefcount, counted)) == before


def test_calls_beyond_its_limits_still_work():
    total = make_op(lambda xs: sum(xs), [Vec("Xs")])
    assert total([np.array(1)] * 500) == 500
    many = make_op(lambda *xs: sum(xs), [f"X{n}" for n in range(40)])
    assert many(*[np.array(1)] * 40) == 40
    assert OPS[1](np.zeros((1,) * 64, np.int16), sizes=[0] * 300).item() == 300


def test_an_op_in_a_cycle_is_collected():
    def make():
        op = make_op(lambda x: x + len(op.name))
        assert op(np.array(0)) == 2
        return weakref.ref(op)

    reference = make()
    gc.collect()
    assert reference() is None
