"""A backend's kernel for a standard op also serves that op's `_grad_grad`."""

import numpy as np
import pytest

import opsdk
from opsdk import ops
from opsdk.plugin.catalog import Catalog, Plugin
from opsdk.standard import OPS
from support import make_op, values


def kernels(op, *added):
    """The device, function and dtypes of each kernel of `op`, once a plugin has added these."""
    registry = opsdk.Registry("vendor")
    for each in OPS:
        registry.add_op(each)
    for name, device, kernel in added:
        registry.add_kernel(name, device, kernel)
    catalog = Catalog([Plugin("vendor", "vendor", registry)])
    assert not list(catalog.failures())
    found = [(it.device, it.kernel.function, it.dtypes.names) for it in catalog.kernels_for(op)]
    return sorted(found, key=lambda each: each[0])


def tile(x, repeat_times): ...


def other(x, repeat_times): ...


def test_the_second_order_runs_on_every_device(device):
    x = opsdk.to_tensor(np.array([1, 2], np.float32), device)
    assert values(ops.tile_grad_grad(x, [2])) == [1, 2, 1, 2]
    assert values(ops.sum_grad_grad([x, x])) == [2, 4]


def test_a_borrowed_kernel_keeps_to_the_dtypes_of_both():
    limited = opsdk.dispatch_types("bool", "int8")(tile)
    assert kernels(ops.tile_grad_grad, ("tile", "a", limited), ("tile", "b", tile)) == [
        ("a", tile, ("int8",)),
        ("b", tile, (opsdk.dtypes.ALL - ["bool"]).names),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_backends_own_kernel_for_the_second_order_stands_alone(order):
    added = [("tile", "a", tile), ("tile_grad_grad", "a", other), ("tile", "b", tile)][::order]
    found = kernels(ops.tile_grad_grad, *added)
    assert [each[:2] for each in found] == [("a", other), ("b", tile)]


def test_only_an_op_that_is_the_same_as_another_borrows():
    assert kernels(ops.tile_grad, ("tile", "a", tile)) == []


def publishing(name, op, **how):
    registry = opsdk.Registry(name)
    registry.add_op(op, **how)
    return Plugin(name, name, registry)


@pytest.mark.parametrize("order", [1, -1])
def test_a_yielding_op_leaves_its_name_to_another_plugin_in_any_order(order):
    theirs, kept = make_op(name="norm"), make_op(name="kept")
    pack = publishing("pack", make_op(name="norm"), yields=True)
    pack.registry.add_op(kept, yields=True)
    catalog = Catalog([pack, publishing("vendor", theirs)][::order])
    assert not list(catalog.failures())
    assert catalog.ops == {"norm": theirs, "kept": kept}
    assert pack.notes == ["its op 'norm' yields to that of the plugin vendor"]


def test_of_two_yielding_ops_the_earlier_keeps_the_name():
    first, second = make_op(), make_op()
    catalog = Catalog([publishing("a", first, yields=True), publishing("b", second, yields=True)])
    assert not list(catalog.failures())
    assert catalog.ops == {"op": first}


def test_an_op_does_not_yield_to_a_plugin_that_fails():
    mine, broken = make_op(), publishing("broken", make_op())
    broken.registry.add_kernel("op", "cpu", tile)
    catalog = Catalog([publishing("pack", mine, yields=True), broken])
    assert broken.failure
    assert catalog.ops == {"op": mine}


def test_a_kernel_for_a_yielding_ops_absent_namesake_is_unused():
    op, vendor = make_op(), Plugin("vendor", "vendor", opsdk.Registry("vendor"))
    vendor.registry.add_kernel("op", "cpu", tile)
    catalog = Catalog([publishing("pack", op, yields=True), vendor])
    assert not list(catalog.failures())
    assert not catalog.kernels_for(op)
    assert "is for another op" in vendor.notes[0]
