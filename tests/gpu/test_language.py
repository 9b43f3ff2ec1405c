import re
from contextlib import nullcontext
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import opsdk
from support import assert_same_bits, make_op

pytestmark = pytest.mark.once

SOURCE = Path(__file__).with_name("sources") / "language.cu"
LANGUAGE = SOURCE.read_text()
X = np.random.default_rng(0).integers(1, 100, 240, np.int32)
T = np.arange(64)


@pytest.fixture(params=[nullcontext, opsdk.sanitize])
def in_both_modes(request):
    with request.param():
        yield


def each(count, x, function):
    """A function of each run of `count` values, repeated for all of them."""
    return np.repeat(function(x.reshape(-1, count), axis=1), count)


def before(x, count):
    return x.reshape(-1, count).cumsum(1).ravel() - x


@pytest.mark.usefixtures("in_both_modes")
@pytest.mark.parametrize("name", re.findall(r"^(?:HOST|KERNEL)\((\w+)", LANGUAGE, re.MULTILINE))
def test_cuda_runs_as_authors_write_it(run, name):
    assert run("language.cu", name, X[:64]).tolist() == (2 * X[:64]).tolist()


@pytest.mark.usefixtures("in_both_modes")
def test_a_kernel_may_load_vectors_from_any_view():
    op = make_op(opsdk.c_source(SOURCE, "in_vectors"))
    x, out = opsdk.to_tensor(X, "gpu"), opsdk.to_tensor(0 * X, "gpu")
    op(x[1:65], out=out[3:67])
    assert out.numpy().tolist() == [0] * 3 + (2 * X[1:65]).tolist() + [0] * 173


WARPS = {
    "shuffle": lambda x: x[T // 8 * 8 + 3],
    "shuffle_up": lambda x: x[T - 3 * (T % 16 >= 3)],
    "shuffle_down": lambda x: x[T + 5 * (T % 32 < 27)],
    "shuffle_xor": lambda x: x[T & ~4],  # A lane may read an earlier segment, but no later one.
    "shuffle_in_halves": lambda x: x[np.where(T & 16, T | 31, T & 32)],
    "ballot": lambda x: each(32, x % 2 << T % 32, np.sum),
    "any_and_all": lambda x: np.where(T < 32, 2, 1),
    "match": lambda x: 0x55555555 << T % 2,
    "active": lambda x: np.where(T % 4, 0, 0x11111111),
    "reduce_add": lambda x: each(32, x, np.sum),
    "count": lambda x: np.full(64, (x % 2).sum() + 100),
    "tile_rank": lambda x: T % 8 + 10 * (T // 8) + 800,
    "tile_reduce": lambda x: each(8, x, np.max),
    "tile_scan": lambda x: before(x, 8),
    "tile_ballot": lambda x: np.full(64, 2),
    "coalesced": lambda x: T % 2 * each(32, x * (T % 2), np.sum),
    "atomics": lambda x: np.tile(
        [-x.sum(), x.min(), np.bitwise_xor.reduce(x), 4, x.max(), 32, 0, 0], 8
    ),
}


@pytest.mark.usefixtures("in_both_modes")
@pytest.mark.parametrize("name", WARPS)
def test_threads_cooperate_as_on_a_gpu(run, name):
    assert_same_bits(run("warps.cu", name, X[:64]), WARPS[name](X[:64]).astype(np.int32))


CUB = {
    "block_sum": np.full(240, X.sum()),
    "block_argmax_of_first_50": np.r_[X[:50].argmax(), [0] * 239],
    "scan_in_tiles": before(X, 240),
    "scan_with_no_template_keyword": X.cumsum(),
    "scan_with_total": X.max() - np.maximum.accumulate(X),
    "warp_classes": np.where(np.arange(240) % 16, before(X, 16), each(16, X, np.sum)),
    "differences": np.diff(X, prepend=0),
    "block_argsort": np.argsort(-X, kind="stable"),
    "sorted_rows": np.sort(X.reshape(4, 60)).ravel(),
    "device_scan": X.cumsum(),
}


@pytest.mark.usefixtures("in_both_modes")
@pytest.mark.parametrize("name", CUB)
def test_cub_gives_what_numpy_does(run, name):
    assert run("cub.cu", name, X).tolist() == CUB[name].tolist()


def half_below(x):
    nearest = x.astype(np.float16)
    return np.where(nearest > x, np.nextafter(nearest, np.float16(-np.inf)), nearest)


def saturated(x, dtype):
    most = float(ml_dtypes.finfo(dtype).max)
    return x.astype("f").clip(-most, most).astype(dtype)


def integer(x, rounding, dtype):
    whole = rounding(np.nan_to_num(x.astype("f"))).astype("d")
    return whole.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def bfloat16(x):
    return x.astype("f").astype(ml_dtypes.bfloat16)


NUMBERS = {
    "to_half": lambda a, b: a.astype("e"),
    "assigned_to_half": lambda a, b: a.astype("f").astype("e"),
    "to_half_down": lambda a, b: half_below(a.astype("f")),
    "to_half_inward": lambda a, b: np.copysign(half_below(abs(a.astype("f"))), a),
    "to_bfloat16": lambda a, b: bfloat16(a),
    "to_e4m3": lambda a, b: saturated(a, ml_dtypes.float8_e4m3fn),
    "to_e5m2": lambda a, b: saturated(a, ml_dtypes.float8_e5m2),
    "half_arithmetic": lambda a, b: (a.astype("e") + b.astype("e")) * 3 - a.astype("e") / 7,
    "pair_arithmetic": lambda a, b: bfloat16(a) * bfloat16(b),
    "half_order": lambda a, b: np.where(a.astype("e") < b.astype("e"), 1, 2),
    "to_int": lambda a, b: integer(a, np.trunc, np.int32) >> 1,
    "to_unsigned": lambda a, b: integer(a, np.rint, np.uint32),
    "greatest": lambda a, b: np.fmax(a, b),
    "inverse_root": lambda a, b: 1 / np.sqrt(a),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_round_and_saturate_as_on_a_gpu(run, name):
    rng = np.random.default_rng(0)
    ties = np.arange(1, 300) / 8, 1 + 2.0**-11 + np.array([0, 2.0**-40, -(2.0**-40)])
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 65519.9, 65520, 2.0**-25]
    x = np.concatenate([*ties, special, rng.normal(size=3000) * 2.0 ** rng.uniform(-28, 36, 3000)])
    with np.errstate(all="ignore"):
        expected = NUMBERS[name](x, x[::-1]).astype("f").astype("d")
    assert_same_bits(run("numbers.cu", name, x), expected)


def test_the_devices_own_functions_are_accurate(run):
    x = np.linspace(-4, 4, 801)
    there_and_back = run("numbers.cu", "error_function_and_back", x)
    np.testing.assert_allclose(there_and_back, np.sin(x) * 3, rtol=1e-6)
    sines = run("numbers.cu", "sine_of_half_turns", x)
    np.testing.assert_allclose(sines, np.sin(np.pi * x), atol=1e-7)
    assert not sines[::100].any()


def test_halves_add_atomically(run):
    assert run("numbers.cu", "adds_halves_atomically", np.zeros(64))[:2].tolist() == [64, 192]
