"""A third party's framework."""

from dataclasses import dataclass

import numpy as np
import pytest

import opsdk
from opsdk.plugin import discovery
from opsdk.plugin.catalog import Catalog, Plugin
from support import declare, make_op, values


@dataclass
class Box:
    array: np.ndarray


class BoxAdapter(opsdk.Adapter):
    name = "box"

    def accepts(self, value):
        return isinstance(value, Box)

    def to_numpy(self, tensor):
        return tensor.array

    def from_numpy(self, array):
        return Box(array)


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    registry = opsdk.Registry("box")
    registry.add_adapter(BoxAdapter())
    catalog = Catalog([*discovery.catalog().plugins, Plugin("box", "box", registry)])
    catalog.drivers = discovery.catalog().drivers
    monkeypatch.setattr(discovery, "_catalog", catalog)


def test_three_methods_make_an_adapter():
    op = make_op(
        lambda xs, bias: ([x + 1 for x in xs], None),
        [opsdk.Vec("Xs"), opsdk.Optional("Bias")],
        [opsdk.Vec("Ys"), opsdk.Optional("Rest")],
    )
    ys, rest = op([Box(np.array([1])), np.array([2])])
    assert (values([y.array for y in ys]), rest) == ([[2], [3]], None)
    assert values(opsdk.ops.less_than(Box(np.arange(2)), 0.5).array) == [True, False]
    assert values(opsdk.to_tensor(Box(np.arange(2)), "npu")) == [0, 1]


def test_targets_come_back_as_the_callers_own_objects():
    def increment(x):
        x += 1

    x, out = Box(np.array([1])), Box(np.array([0]))
    assert declare(increment).SetInplaceMap({"X": "Out"}).Build()(x) is x
    assert opsdk.ops.sum([x, x], out=out) is out
    assert values([x.array, out.array]) == [[2], [4]]
