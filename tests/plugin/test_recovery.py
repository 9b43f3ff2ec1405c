"""No failure or interrupt during discovery lasts."""

import importlib.metadata
import sys

import numpy as np
import pytest

import opsdk
from opsdk.errors import OpError
from opsdk.plugin import discovery
from opsdk.simulator import SimulatedBackend
from support import declare, make_op, values

pytestmark = pytest.mark.once


class Pack:
    """A plugin that raises its `fault` for as long as it has one."""

    def __init__(self, add):
        self.add, self.fault, self.loads = add, None, 0

    @opsdk.hookimpl
    def opsdk_register(self, registry):
        self.loads += 1
        if self.fault:
            raise self.fault
        self.add(registry)


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Installs a plugin that has not been discovered yet. opsdk's own keep their devices."""

    def install(name, add):
        (metadata := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[opsdk]\n{name} = {name}\n")
        monkeypatch.setitem(sys.modules, name, pack := Pack(add))
        return pack

    monkeypatch.setattr(discovery, "_catalog", discovery.catalog())
    monkeypatch.setattr(discovery, "_points", None)
    monkeypatch.syspath_prepend(tmp_path)
    yield install
    vars(opsdk.ops).pop("late", None)


@pytest.mark.parametrize("fault", [RecursionError, MemoryError, OSError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "look_up",
    [
        lambda: opsdk.ops.late,
        lambda: opsdk.device("late"),
        lambda: [each.kind for each in opsdk.devices()].index("late"),
    ],
    ids=["op", "device", "devices"],
)
def test_a_plugin_loads_once_its_trouble_has_passed(install, fault, look_up):
    def add(registry):
        registry.add_backend(SimulatedBackend("late", count=1))
        registry.add_op(make_op(abs, name="late"))

    npu, pack = opsdk.device("npu"), install("late", add)
    pack.fault = fault
    with pytest.raises((AttributeError, ValueError, KeyboardInterrupt)):
        look_up()
    pack.fault = None
    look_up()
    assert values(opsdk.ops.late([-1])) == [1]
    assert opsdk.device("npu") is npu


def test_a_kernel_is_found_once_its_plugin_loads(install):
    op = declare(name="late").Build()
    sound = install("sound", lambda registry: registry.add_op(op))
    pack = install("kernels", lambda registry: registry.add_kernel("late", "cpu", lambda x: -x))
    pack.fault = OSError
    with pytest.raises(OpError, match="no kernel"):
        op(np.ones(1))
    pack.fault = None
    assert (values(op(np.ones(1))), sound.loads) == ([-1], 1)


def test_a_broken_plugin_is_not_tried_again_by_calls_that_work(install):
    pack, op = install("broken", None), make_op(lambda x: -x)
    pack.fault = OSError
    opsdk.devices()
    with opsdk.fallback("cpu"), pytest.warns(opsdk.errors.FallbackWarning):
        op(opsdk.to_tensor([1], "npu")), op([1]), opsdk.ops.size([1])
    assert pack.loads == 1


def test_distributions_that_could_not_be_read_are_read_again(install, monkeypatch):
    install("late", lambda registry: registry.add_op(make_op(abs, name="late")))
    with monkeypatch.context() as patch:
        patch.setattr(importlib.metadata, "distribution", None)
        assert not hasattr(opsdk.ops, "late")
    assert values(opsdk.ops.late([-1])) == [1]


def test_a_backend_starts_once_its_driver_does(install):
    class Slow(SimulatedBackend):
        is_ready = False

        def devices(self):
            if not self.is_ready:
                raise OSError("the driver is busy")
            return super().devices()

    backend = Slow("late", count=1)
    install("late", lambda registry: registry.add_backend(backend))
    with pytest.raises(OpError, match="the driver is busy"):
        opsdk.device("late")
    backend.is_ready = True
    assert opsdk.device("late") in opsdk.devices()
