"""What the conformance suite leaves out: views, random shapes and the edges of each format."""

from itertools import product

import numpy as np
import pytest

import opsdk
from opsdk import ops
from opsdk.dtypes import as_dtype

SPECIAL = np.array([0.0, -0.0, 1, -1, 1e-40, 2e-40, 3e38, np.inf, -np.inf, np.nan], np.float32)


def shapes(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        yield rng, tuple(rng.integers(1, 5, rng.integers(0, 7)).tolist())


def test_comparisons_broadcast_views_of_any_shape(on_device, assert_same_bits):
    for rng, shape in shapes(0):
        sides = (np.where(rng.random(len(shape)) < 0.6, shape, 1).astype(int) for _ in range(2))
        x, y = (np.array(rng.choice(SPECIAL, side[rng.integers(2) :])) for side in sides)
        for name in "equal", "not_equal", "less_than", "less_equal", "greater_than":
            op = getattr(ops, name)
            assert_same_bits(op(on_device(x), on_device(y)), op(x, y))


def test_tile_and_its_gradient_give_the_cpus_bits(on_device, assert_same_bits):
    for rng, shape in shapes(1):
        repeats = rng.choice([0, 1, 2, 3], rng.integers(0, 5), p=[0.05, 0.35, 0.3, 0.3]).tolist()
        x = rng.standard_normal(shape, np.float32)
        assert_same_bits(ops.tile(on_device(x), repeats), np.tile(x, repeats))
        grad = rng.standard_normal(np.tile(x, repeats).shape, np.float32)
        expected = ops.tile_grad(x, grad, repeats)
        assert_same_bits(ops.tile_grad(on_device(x), on_device(grad), repeats), expected)


@pytest.mark.parametrize("width", [256, 257, 272, 527])
def test_long_rows_give_the_cpus_bits_whatever_stays_along_them(width, on_device, assert_same_bits):
    rng = np.random.default_rng(width)
    outer = [((3,), ()), ((2, 1, 3), (4, 1)), ((2, 1, 2, 1, 2), (2, 1, 2, 1))]
    for (left, right), ends in product(outer, [(width, width), (1, width), (width, 1)]):
        x, y = rng.choice(SPECIAL, (*left, ends[0])), rng.choice(SPECIAL, (*right, ends[1]))
        assert_same_bits(ops.less_than(on_device(x), on_device(y)), x < y)
    for shape, repeats in product([(width,), (2, width), (3, 1)], [[2, 3], [2, 1, width]]):
        x = rng.standard_normal(shape, np.float32)
        assert_same_bits(ops.tile(on_device(x), repeats), np.tile(x, repeats))


@pytest.mark.parametrize("count", [1, 8, 9, 16, 17, 200])
def test_a_long_sum_rounds_once_and_may_land_in_its_last_term(count, on_device, assert_same_bits):
    xs = list(np.random.default_rng(count).standard_normal((count, 300)).astype(np.float16))
    tensors = list(map(on_device, xs))
    ops.sum(tensors, out=tensors[-1])
    assert_same_bits(tensors[-1], ops.sum(xs))


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_half_value_is_read_and_rounded_as_on_the_cpu(name, on_device, assert_same_bits):
    every = np.arange(1 << 16, dtype=np.uint16).view(as_dtype(name))
    for other in every, np.roll(every, 1), np.random.default_rng(0).permutation(every):
        assert_same_bits(ops.sum([on_device(every), on_device(other)]), ops.sum([every, other]))


def test_a_result_stays_within_its_view():
    whole = opsdk.to_tensor(np.zeros(7, np.int64), "opencl")
    x = opsdk.to_tensor([5, 6], "opencl")
    ops.tile(x, [2], out=whole[1:5])
    ops.size(x, out=whole[5:6].reshape(()))
    assert whole.numpy().tolist() == [0, 5, 6, 5, 6, 2, 0]
