"""Arrays of pandas, xarray and Dask."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import opsdk
from opsdk import Vec, elementwise, ops
from opsdk.errors import InvalidArgumentError, OpWarning
from support import declare, make_op, op_warnings, values

SQUARE = np.array([[1.0, 2], [3, 4]])
ADDS = {
    "c": make_op(elementwise("out = a + b;"), ["A", "B"]),
    "python": make_op(lambda a, b: a + b, ["A", "B"]),
}


def series(labels):
    return pd.Series([1.0, 2], list(labels))


def frame(rows, columns):
    return pd.DataFrame(SQUARE, list(rows), list(columns))


def named(dims, **labels):
    coords = {name: list(each) for name, each in labels.items()}
    return xr.DataArray(SQUARE if len(dims) == 2 else SQUARE[0], coords, list(dims))


MISALIGNED = {
    "order": (series("pq"), series("qp"), r"a\.align\(b\)"),
    "other labels": (series("pq"), series("pr"), "align"),
    "one element": (series("pq"), series("pq")[:1], "align"),
    "rows": (frame("pq", "uv"), frame("qp", "uv"), "align"),
    "columns": (frame("pq", "uv"), frame("pq", "vu"), "align"),
    "series of rows": (frame("pq", "uv"), series("pq"), "align"),
    "coordinates": (named("x", x="pq"), named("x", x="qp"), "along 'x'; .*xarray.align"),
    "dimensions": (named("x"), named("y"), "'x' and 'y' .*xarray.broadcast"),
    "transposed": (named("xy"), named("yx"), "xarray.broadcast"),
    "leading": (named("xy"), named("x"), "xarray.broadcast"),
    "variables": (named("x").variable, named("y").variable, "xarray.broadcast"),
    "one of each": (series("pq"), named("x", x="qp"), "align"),
}
ALIGNED = {
    "series": (series("pq"), series("pq")),
    "nan label": (series([np.nan, 1]), series([np.nan, 1])),
    "series of columns": (frame("pq", "uv"), series("uv")),
    "plain": (series("qp"), SQUARE[0]),
    "number": (named("xy", x="pq"), 1.0),
    "trailing": (named("xy", y="uv"), named("y", y="uv")),
    "unlabelled": (named("x", x="qp"), named("x")),
}


@pytest.mark.parametrize("kind", ADDS)
@pytest.mark.parametrize("case", MISALIGNED)
def test_inputs_whose_labels_differ_are_refused_with_the_remedy(kind, case):
    a, b, remedy = MISALIGNED[case]
    with pytest.raises(InvalidArgumentError, match=f"^op: the inputs 'a' and 'b' .*{remedy}"):
        ADDS[kind](a, b)


@pytest.mark.parametrize("kind", ADDS)
@pytest.mark.parametrize("case", ALIGNED)
def test_inputs_whose_labels_agree_give_a_ufuncs_numbers_in_an_ndarray(kind, case):
    a, b = ALIGNED[case]
    out = ADDS[kind](a, b)
    assert (type(out), values(out)) == (np.ndarray, np.add(a, b).to_numpy().tolist())


def test_the_standard_ops_and_the_checker_refuse_them_too():
    a, b = series("pq"), series("qp")
    with pytest.raises(InvalidArgumentError, match=r"'xs\[0\]' and 'xs\[2\]'"):
        ops.sum([a, np.ones(2), b])
    with pytest.raises(InvalidArgumentError, match="different labels"):
        ops.less_than(a, b)
    with pytest.raises(InvalidArgumentError, match="different labels"):
        opsdk.testing.check_op(ADDS["c"], (a, b))


def test_inputs_that_do_not_broadcast_are_compared_only_where_they_meet():
    op = (
        declare(lambda a, b: a.sum() + b.sum(), ["A", "B"]).SetInferShapeFn(lambda a, b: ()).Build()
    )
    boxes = pd.DataFrame(np.ones((2, 4)), list("pq"))
    assert op(boxes, series("pq")) == 11
    assert op(pd.Series([1.0, 2, 3]), series("pq")) == 9
    left = xr.DataArray(np.ones((3, 2)), {"j": [0, 1]}, ["i", "j"])
    right = xr.DataArray(np.ones((2, 4)), {"j": [0, 1]}, ["j", "k"])
    assert op(left, right) == 14
    for a, b in (boxes, series("qp")), (left, right[::-1]):
        with pytest.raises(InvalidArgumentError, match="different labels"):
            op(a, b)


@pytest.mark.parametrize(
    "lazy",
    [da.ones(2, chunks=1), xr.DataArray(da.ones(2, chunks=1)), [da.ones(()), da.ones(())]],
    ids=["dask", "xarray", "list"],
)
def test_computing_a_lazy_array_warns_once_with_the_remedy(lazy):
    op = make_op(lambda xs: xs[0] + xs[1], [Vec("Xs")])
    with op_warnings() as seen:
        assert values([op([np.ones(2), lazy]) for _ in range(3)]) == [[2, 2]] * 3
    (message,) = seen
    assert message.startswith("op: the input 'xs[1]' is lazy")
    assert "map_blocks" in message


@pytest.mark.filterwarnings("error::opsdk.errors.OpWarning")
@pytest.mark.parametrize("op", [ADDS["python"], ops.less_than], ids=["own", "comparison"])
def test_the_warning_comes_before_anything_is_computed(op, monkeypatch):
    monkeypatch.setattr(op.declaration.warnings, "given", set())
    blocks = []
    lazy = da.ones(2).map_blocks(lambda x: blocks.append(x) or x, meta=np.ones(0))
    for _ in range(2):
        with pytest.raises(OpWarning, match="lazy"):
            op(lazy, 1.0)
    assert not blocks


def test_the_remedies_stay_lazy_and_do_not_warn():
    op = make_op(elementwise("out = a + b;"), ["A", "B"])
    a, b = named("x").chunk(1), named("y").chunk(1)
    with op_warnings() as seen:
        mapped = da.map_blocks(op, a.data, b.data)
        applied = xr.apply_ufunc(op, a, b, dask="parallelized")
        assert values([mapped.compute(), applied.compute().data]) == [[2, 4], [[2, 3], [3, 4]]]
        op(named("x"), named("x"))
    assert not seen
