"""Arrays of every dtype and layout, for property tests."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from opsdk.dtypes import ALL, as_dtype

SPECIAL = [0.0, -0.0, 1, -1, 0.1, 2048, 1e-7, 6e4, 1e-40, 3e38, np.inf, -np.inf, np.nan]


def dtypes(names=ALL.names):
    return st.sampled_from(names).map(as_dtype)


def shapes(max_dims=4, min_side=0, max_side=5):
    """Small ones, and some with an axis long enough for vectors and their tails."""
    small = hnp.array_shapes(min_dims=0, max_dims=max_dims, min_side=min_side, max_side=max_side)
    return small | st.tuples(st.integers(1, 3), st.integers(6, 150))


def fill(seed, shape, dtype):
    """Values of which many are equal, extreme or special."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = np.array([least, least + 1, most, most - 1, most // 2, 0, 1, 2, 3], dtype)
        return np.asarray(rng.choice(pool, shape))
    pool = np.concatenate([SPECIAL, rng.standard_normal(30) * 100])
    array = np.asarray(rng.choice(pool, shape), complex if dtype.kind == "c" else float)
    if dtype.kind == "c":
        array.imag = rng.choice([0, 1, np.nan, 0.3], shape, p=[0.6, 0.2, 0.05, 0.15])
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def _sliced(array):
    wide = np.zeros(tuple(2 * size for size in array.shape), array.dtype)
    view = wide[(*[slice(None, None, 2)] * array.ndim, ...)]
    view[...] = array
    return view


def _unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:]
    view = np.ndarray(array.shape, array.dtype, raw)
    view[...] = array
    return view


def _field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("padding", "u4")])
    records["value"] = array
    return records["value"]


def _read_only(array):
    view = array.copy()
    view.flags.writeable = False
    return view


def _swapped(array):
    return array if array.dtype.kind == "V" else array.astype(array.dtype.newbyteorder())


LAYOUTS = {
    "contiguous": np.copy,
    "transposed": lambda array: np.array(array, order="F"),
    "sliced": _sliced,
    "reversed": lambda array: np.flip(np.flip(array).copy()) if array.ndim else array.copy(),
    "unaligned": _unaligned,
    "field": _field,
    "swapped": _swapped,
    "read-only": _read_only,
}
WRITABLE = [name for name in LAYOUTS if name != "read-only"]


@st.composite
def arrays(draw, dtype, shape, *, writable=False):
    array = fill(draw(st.integers(0, 2**16)), shape, dtype)
    layout = draw(st.sampled_from(WRITABLE if writable else [*LAYOUTS, "broadcast"]))
    if layout == "broadcast":
        return np.broadcast_to(array[:1] if array.ndim else array, shape)
    return LAYOUTS[layout](array)


@st.composite
def broadcastable(draw, count=2):
    """Shapes that broadcast together."""
    full = draw(shapes())
    return [
        tuple(
            draw(st.sampled_from([size, size, 1]))
            for size in full[draw(st.integers(0, len(full))) :]
        )
        for _ in range(count)
    ]


def native(array):
    return np.array(array, as_dtype(array.dtype), order="C")
