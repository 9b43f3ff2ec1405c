import platform
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsdk
import strategies
from opsdk import Optional, Vec, elementwise, to_tensor
from support import assert_same_bits, declare, make_op, require, values

select = make_op(elementwise("out = x > 0 ? x * y + 1 : a * x;"), ["X", "Y"], attrs=["a: float"])


@given(st.data(), strategies.dtypes(["float32", "float64", "float16"]), strategies.broadcastable())
def test_any_layout_and_broadcast_gives_numpys_bits(data, dtype, shapes):
    x, y = (data.draw(strategies.arrays(dtype, shape)) for shape in shapes)
    wide = np.result_type(dtype, np.float32)
    a, b = x.astype(wide), y.astype(wide)
    with np.errstate(all="ignore"):
        expected = np.where(a > 0, a * b + 1, 0.1 * a).astype(dtype)
    assert_same_bits(select(x, y, 0.1), expected)
    assert_same_bits(select(to_tensor(x, "npu"), to_tensor(y, "npu"), 0.1), expected)
    out = data.draw(strategies.arrays(dtype, expected.shape, writable=True))
    assert_same_bits(strategies.native(select(x, y, 0.1, out=out)), expected)


@pytest.mark.parametrize("name", opsdk.dtypes.ALL.names)
def test_every_dtype_computes_as_numpy_does(name):
    dtype = opsdk.dtypes.as_dtype(name)
    x, y = (strategies.fill(seed, (131,), dtype) for seed in (1, 2))
    with np.errstate(all="ignore"):
        assert_same_bits(make_op(elementwise("out = x + y;"), ["X", "Y"])(x, y), x + y)


def test_large_strided_inputs_are_not_copied():
    x = np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024)
    y, out = x[:, :1], np.empty_like(x)
    select(x.T, y, 2.0, out=out)
    tracemalloc.start()
    select(x.T, y, 2.0, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20
    assert_same_bits(out, np.where(x.T > 0, x.T * y + 1, 2 * x.T))


def test_outputs_and_inputs_may_differ_in_dtype(device):
    kernel = elementwise("big = x > limit; half = mask ? x / 2 : 0;")
    builder = declare(kernel, ["X", "Mask"], ["Big", "Half"], ["limit: int"])
    op = builder.SetInferDtypeFn(lambda x, mask: [bool, np.float16]).Build()
    result = op(to_tensor([1.0, 5.0], device), to_tensor([[True], [False]], device), 2)
    assert values(result) == [[[False, True]] * 2, [[0.5, 2.5], [0, 0]]]


def test_vec_and_optional_slots_are_scalars_too():
    kernel = elementwise(
        "out = has_bias ? bias : -1; for (int k = 0; k < xs_size; ++k) out += xs[k];"
    )
    op = make_op(kernel, [Vec("Xs"), Optional("Bias")])
    assert values(op([np.array([1, 2]), np.array([[10], [20]])])) == [[10, 11], [20, 21]]
    assert values(op([np.array([1, 2])] * 40, np.array(100))) == [140, 180]


@pytest.mark.parametrize(
    "statement", ["x += y;", "out += y;", "out = x + y;", "/* out's */ x += y; // out"]
)
def test_in_place_goes_by_either_name(statement):
    op = declare(elementwise(statement), ["X", "Y"]).SetInplaceMap({"X": "Out"}).Build()
    whole = np.arange(6)
    op(whole[::2], np.array([10]))
    assert values(whole) == [10, 1, 12, 3, 14, 5]
    with pytest.raises(ValueError, match="need one shape"):
        op(whole[:1], np.array([1, 2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_maths_works_in_the_elements_precision(dtype, compiler):
    kernel = elementwise("a = exp(x); b = tanh(x); c = log(abs(x)); width = sizeof(exp(x));")
    x = np.random.default_rng(0).uniform(-5, 5, 1001).astype(dtype)
    a, b, c, width = make_op(kernel, outputs=["A", "B", "C", "Width"])(x)
    for actual, expected in (a, np.exp(x)), (b, np.tanh(x)), (c, np.log(abs(x))):
        np.testing.assert_array_max_ulp(actual, expected, 6)
    assert set(width) == {x.itemsize}


def test_special_values_survive_the_maths_library():
    op = make_op(elementwise("out = exp(x);"))
    x = np.array([np.nan, np.inf, -np.inf, -100, 0] * 8, np.float32)
    assert_same_bits(op(x), np.array([np.nan, np.inf, 0, 3.8e-44, 1] * 8, np.float32))


def test_a_result_does_not_depend_on_where_the_element_lies():
    op = make_op(elementwise("out = tanh(x) + exp(x);"))
    x = np.random.default_rng(0).standard_normal(100).astype(np.float32)
    assert_same_bits(np.concatenate([op(x[i : i + 1]) for i in range(100)]), op(x))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there is libmvec used")
@pytest.mark.parametrize("statement", ["out = tanh(x);", "out = x > 0 ? x : exp(x) - 1;"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_maths_is_vectorised(statement, dtype, cache_dir, monkeypatch):
    require("gcc")
    monkeypatch.setenv("CC", "gcc")
    make_op(elementwise(statement))(np.ones(3, dtype))
    (library,) = cache_dir.glob("*/*.so")
    assert b"_ZGV" in library.read_bytes()  # The prefix of a vector function's name.


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there does gcc call them")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fmax_and_fmin_are_inline_and_pass_over_a_nan(dtype, cache_dir, monkeypatch):
    require("gcc")
    monkeypatch.setenv("CC", "gcc")
    x, y = np.meshgrid(*[np.array([np.nan, -np.inf, -1, 2], dtype)] * 2)
    op = make_op(elementwise("low = fmin(x, y); high = fmax(x, y);"), ["X", "Y"], ["Low", "High"])
    np.testing.assert_array_equal(op(x, y), [np.fmin(x, y), np.fmax(x, y)])
    (library,) = cache_dir.glob("*/*.so")
    assert not re.search(rb"\0fm(ax|in)f?\0", library.read_bytes())


def test_a_glibc_from_before_libmvec_is_not_asked_for_it(cache_dir, tmp_path, monkeypatch):
    require("gcc")
    old = "#include <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ 17\n"
    (tmp_path / "old.h").write_text(old)
    monkeypatch.setenv("CC", f"gcc -include '{tmp_path}/old.h'")
    assert values(make_op(elementwise("out = exp(x) + pow(x, x);"))(np.zeros(3))) == [2] * 3
    (library,) = cache_dir.glob("*/*.so")
    assert b"_ZGV" not in library.read_bytes()


def test_a_check_never_sees_the_padding_of_a_tail():
    op = make_op(elementwise('OPSDK_CHECK(y != 0, "division by zero"); out = x / y;'), ["X", "Y"])
    assert values(op([6, 8, 9], [3, 2, 9])) == [2, 4, 1]
    with pytest.raises(ValueError, match="division by zero"):
        op(np.ones(200_000, int), np.arange(200_000)[::-1])


def test_return_ends_one_element():
    op = make_op(elementwise("out = 7; for (;;) if (x < 0) return; else break; out = x;"))
    assert values(op([1, -1, 2] * 10)) == [1, 7, 2] * 10


def test_i_is_the_imaginary_unit_only_beside_complex_tensors():
    assert values(make_op(elementwise("out = conj(x) * I;"))([1 + 2j])) == [2 + 1j]
    assert values(make_op(elementwise("int I = 2; out = x * I;"))([3])) == [6]


def test_an_output_that_is_never_named_is_refused():
    with pytest.raises(ValueError, match="never sets 'out'"):
        make_op(elementwise("y = x;"))


def test_shapes_that_do_not_broadcast_are_named():
    with pytest.raises(ValueError, match=r"op: shapes \(2,\) and \(3,\) cannot be broadcast"):
        select(np.ones(2), np.ones(3), 1.0)
