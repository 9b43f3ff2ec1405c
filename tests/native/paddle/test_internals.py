"""What sources reach for beyond paddle::Tensor."""

from functools import partial

import numpy as np
import pytest

import opsdk
from support import assert_same_bits

pytestmark = pytest.mark.once

X = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def internal(sources):
    return partial(opsdk.load("internals", [sources / "internals.cc"], ["-O0"]).internal, X)


@pytest.mark.parametrize("name", ["allocate_from", "context", "impl", "workspace"])
def test_dense_tensors_and_allocators_hold_what_is_put_in_them(internal, name):
    with opsdk.sanitize():
        assert_same_bits(internal(name), X)


def test_argmax_takes_a_dtype_by_its_old_number(internal):
    assert_same_bits(internal("old_argmax"), np.int32(2))


def test_random_integers_cover_their_range_and_differ_between_calls(internal):
    drawn = internal("randint")
    assert (drawn.dtype, np.unique(drawn).tolist()) == (np.int64, [-2, -1, 0, 1, 2])
    assert (drawn != internal("randint")).any()
    order = internal("randperm").tolist()
    assert order != sorted(order) == list(range(100))


@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [("uniform", 3, 3**-0.5), ("gaussian", 5, 2), ("bernoulli", 0.25, 3**0.5 / 4)],
)
def test_random_numbers_have_their_moments(internal, name, mean, deviation):
    drawn = internal(name)
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=deviation / 8)


def test_a_seed_repeats_its_numbers(internal):
    assert_same_bits(internal("uniform"), internal("uniform"))
