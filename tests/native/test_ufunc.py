"""An op as a real NumPy ufunc or gufunc."""

import functools
import gc
import pickle
import traceback
import weakref

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import opsdk
from opsdk.errors import InvalidArgumentError, OutOfRangeError, UnimplementedError
from support import declare, make_op, run_python

floating = opsdk.dispatch_floating_and_half_types
X = np.arange(12.0).reshape(3, 4)

lean_op = make_op(
    floating(opsdk.elementwise("out = k * x - y;")), ["X", "Y"], attrs=["k: float = 2"]
)
lean = opsdk.as_ufunc(lean_op)
dot = opsdk.as_ufunc(
    make_op(
        opsdk.rowwise("(n),(n)->()", "for (int i = 0; i < n; ++i) out += x[i] * y[i];"), ["X", "Y"]
    )
)
numbered = make_op(opsdk.elementwise("out = x + OPSDK_INDEX;"), name="numbered")


def test_it_is_a_real_ufunc_with_a_loop_for_each_dtype():
    assert isinstance(lean, np.ufunc)
    assert (lean.__name__, lean.nin, lean.nout, lean.signature) == ("op", 2, 1, None)
    assert lean.types == ["ee->e", "ff->f", "dd->d"]
    assert dot.signature == "(n),(n)->()"


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [
        (np.float32([3]), 1.0, np.float32),
        (np.float32([3]), 1, np.float32),
        (np.float32([3]), np.float64([1]), np.float64),
        (np.array([3]), [1], np.float64),
        (np.array([3], ">f8"), 1, np.float64),
        (np.array([3], ml_dtypes.bfloat16), np.ones(1, ml_dtypes.bfloat16), ml_dtypes.bfloat16),
    ],
)
def test_inputs_are_promoted_as_numpy_promotes_them(x, y, dtype):
    assert_array_equal(lean(x, y), np.array([5], dtype), strict=True)


def test_it_takes_where_out_and_dtype():
    out = np.full((3, 4), -1, np.float32)
    assert lean(X, X[0], out=out, where=X % 3 > 0) is out
    assert_array_equal(out, np.where(X % 3 > 0, 2 * X - X[0], -1))
    assert lean(X, 1, dtype=np.float32).dtype == np.float32
    with pytest.raises(TypeError, match="not supported for the input types"):
        lean(X, 1j)


def test_an_output_may_overlap_an_input():
    x = np.arange(9.0)
    lean(x[:-1], x[1:], out=x[1:])
    assert_array_equal(x[1:], np.arange(8.0) - 1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_reduce_and_accumulate_go_in_order(axis, dtype):
    slow = np.frompyfunc(lambda x, y: 2 * x - y, 2, 1)
    x = X.astype(dtype)
    assert_array_equal(lean.reduce(x, axis), slow.reduce(X, axis))
    assert_array_equal(lean.reduce(x, axis, initial=5), slow.reduce(X, axis, initial=5))
    assert_array_equal(lean.accumulate(x, axis), slow.accumulate(X, axis, object))
    assert_array_equal(lean.reduceat(x, [0, 2], axis), slow.reduceat(X, [0, 2], axis, object))


def test_outer_and_at_work():
    assert_array_equal(lean.outer([1.0, 2], [0.0, 1, 2]), [[2, 1, 0], [4, 3, 2]])
    x = np.ones(3)
    lean.at(x, [0, 0, 2], 0.5)
    assert_array_equal(x, [2.5, 1, 1.5])


def test_a_gufunc_takes_axis_axes_and_keepdims():
    assert_array_equal(dot(X, X[0]), X @ X[0])
    assert_array_equal(dot(X, X, axis=0, keepdims=True), (X * X).sum(0, keepdims=True))
    assert_array_equal(dot(X, X.T, axes=[1, 0]), (X * X).sum(1))
    assert_array_equal(dot(X[:, :0], X[:, :0]), [0, 0, 0])


def test_attrs_and_absent_inputs_are_bound():
    assert opsdk.as_ufunc(lean_op, k=10)(1.0, 3.0) == 7
    kernel = opsdk.elementwise("out = has_y ? x + y : k * x;")
    op = make_op(kernel, ["X", opsdk.Optional("Y")], attrs=["k: float"])
    assert opsdk.as_ufunc(op, k=3)(1.0, 1.0) == 2
    assert opsdk.as_ufunc(op, k=3, y=None)(1.0) == 3
    with pytest.raises(TypeError, match=r"op: .*as_ufunc\(op, k=...\)"):
        opsdk.as_ufunc(op)
    with pytest.raises(TypeError, match=r"cannot bind 'x'; it can bind \['k', 'y=None'\]"):
        opsdk.as_ufunc(op, k=1, x=1)


def test_each_output_has_its_inferred_dtype_and_no_input_changes():
    kernel = opsdk.elementwise("big = x > 1; x *= 2;")
    builder = declare(kernel, outputs=["Out", "Big"]).SetInplaceMap({"X": "Out"})
    x = np.array([1.0, 2.0])
    out, big = opsdk.as_ufunc(builder.SetInferDtypeFn(lambda x: bool).Build())(x)
    assert (x.tolist(), out.tolist()) == ([1, 2], [2, 4])
    assert_array_equal(big, np.array([False, True]), strict=True)


def test_an_index_stays_an_integer_and_a_bad_one_raises():
    pick = opsdk.as_ufunc(make_op(opsdk.rowwise("(n),()->()", "out = x[at];"), ["X", "At"]))
    assert_array_equal(pick(np.float32(X), np.int8([3, 0, 1])), np.float32([3, 4, 9]), strict=True)
    with pytest.raises(OutOfRangeError, match=r"op: .* index 4 is outside 'x'"):
        pick(X, 4)


def test_an_op_of_integers_has_only_their_loops():
    masked = opsdk.as_ufunc(make_op(opsdk.elementwise("out = x & y;"), ["X", "Y"]))
    assert "dd->d" not in masked.types
    assert_array_equal(masked.reduce(np.uint8([7, 14])), np.uint8(6), strict=True)


def test_the_shape_function_checks_a_row_and_gives_its_free_sizes():
    def halved(x, w):
        opsdk.errors.enforce(len(w) == 1 and x[-1] % 2 == 0, "n must be even")
        return (*x[:-1], x[-1] // 2)

    kernel = opsdk.rowwise(
        "(n),(2)->(m)", "for (int i = 0; i < n; ++i) out[i / 2] += x[i] * w[i % 2];"
    )
    pairs = opsdk.as_ufunc(declare(kernel, ["X", "W"]).SetInferShapeFn(halved).Build())
    assert_array_equal(pairs(X, [1, 10]), X[:, ::2] + 10 * X[:, 1::2])
    with pytest.raises(InvalidArgumentError, match="op: n must be even"):
        pairs(X[:, :3], [1, 10])


@pytest.mark.parametrize("method", ["__call__", "reduce", "accumulate", "outer"])
def test_a_failed_check_raises_and_keeps_no_view(method):
    kernel = opsdk.elementwise('OPSDK_CHECK(y >= 0, "y is %g", y); out = x + y;')
    x = np.append(np.ones(20_000), -3)
    arguments = {"__call__": (x, x), "outer": (x[:1], x)}.get(method, (x,))
    with pytest.raises(InvalidArgumentError, match="op: y is -3") as raised:
        getattr(opsdk.as_ufunc(make_op(kernel, ["X", "Y"])), method)(*arguments)
    assert len(traceback.extract_tb(raised.tb)) == 1


def test_hooks_see_its_calls():
    with opsdk.profile() as profile:
        lean(X, X)
    assert "op" in profile.table()


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (numbered, "OPSDK_INDEX"),
        (make_op(lambda x: x), "opsdk.elementwise"),
        (make_op(opsdk.c_kernel("out[0] = x[0];")), "opsdk.rowwise"),
        (make_op(opsdk.elementwise("out = x[0];"), [opsdk.Vec("X")]), "Vec"),
    ],
)
def test_what_cannot_be_split_is_refused(op, reason):
    with pytest.raises(UnimplementedError, match=f"{op.name}: cannot be a ufunc, as .*{reason}"):
        opsdk.as_ufunc(op)


def test_pandas_and_xarray_align_and_keep_their_labels():
    a, b = pd.Series([1.0, 2.0], ["p", "q"]), pd.Series([10.0, 20.0], ["q", "p"])
    pd.testing.assert_series_equal(lean(a, b), 2 * a - b)
    grid = xr.DataArray(X, dims=["row", "column"])
    xr.testing.assert_identical(lean(grid, grid.T), grid)
    summed = xr.apply_ufunc(dot, grid, grid, input_core_dims=[["row"], ["row"]])
    xr.testing.assert_identical(summed, (grid * grid).sum("row"))


def test_dask_stays_lazy():
    x = da.from_array(X, chunks=(1, 4))
    mapped, folded = lean(x, 1), dot(x, x)
    assert isinstance(mapped, da.Array)
    assert_array_equal(mapped.compute(), 2 * X - 1)
    assert_allclose(folded.compute(), (X * X).sum(1))
    assert opsdk.as_ufunc(lean_op, k=3)(x, 1).name != mapped.name


@pytest.mark.once
def test_a_pickle_opens_in_another_process_and_numpys_own_are_as_before(tmp_path):
    (tmp_path / "lean").write_bytes(pickle.dumps([opsdk.as_ufunc(lean_op, k=5), np.add]))
    code = "import pickle; print([float(f(2., 1.)) for f in pickle.load(open('lean', 'rb'))])"
    assert run_python(code, cwd=tmp_path).stdout == "[9.0, 3.0]\n"
    assert b"opsdk" not in pickle.dumps(np.add)


def test_a_dropped_ufunc_frees_its_op():
    op = make_op(opsdk.elementwise("out = x;"))
    ufunc, alive = opsdk.as_ufunc(op), weakref.ref(op)
    del op
    assert ufunc(2.0) == 2
    del ufunc
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "mapped",
    [
        lambda x: x.map_blocks(numbered),
        lambda x: da.map_blocks(functools.partial(numbered), x, dtype=float),
        lambda x: da.apply_gufunc(numbered, "()->()", x),
        lambda x: xr.apply_ufunc(numbered, xr.DataArray(x), dask="parallelized"),
    ],
)
def test_positions_are_refused_on_dasks_blocks(mapped):
    with pytest.raises(UnimplementedError, match=r"numbered: it uses OPSDK_INDEX.*each of Dask's"):
        mapped(da.zeros(4, chunks=2))


def test_positions_are_kept_in_a_whole_call_that_dask_delays():
    assert_array_equal(dask.delayed(numbered, pure=True)(np.zeros(3)).compute(), [0, 1, 2])
