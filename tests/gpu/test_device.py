import platform

import numpy as np
import pytest

import opsdk
import opsdk_gpu
from opsdk.plugin.catalog import Catalog, Plugin
from opsdk.plugin.standard import opsdk_register as register_standard_ops
from opsdk.simulator import SimulatedBackend
from opsdk.testing import conformance
from support import ROOT, make_op, require, run


@pytest.mark.once
@pytest.mark.parametrize("group", ["runtime", pytest.param("ops", marks=pytest.mark.slow)])
def test_it_passes_the_conformance_suite(group):
    assert conformance("gpu", [group]).ok


def test_it_runs_a_kernel_in_c_as_the_other_devices_do():
    op = make_op(opsdk.c_kernel("for (int64_t i = 0; i < x_numel; ++i) out[i] = -x[i];"))
    with opsdk.sanitize():
        assert op(opsdk.to_tensor(np.arange(3), "gpu:1")).numpy().tolist() == [0, -1, -2]


@pytest.mark.parametrize("order", [1, -1])
def test_it_yields_its_name_and_its_kernels_to_another_plugins_device(order):
    ours, vendor = (Plugin(name, name, opsdk.Registry(name)) for name in ("ours", "vendor"))
    opsdk_gpu.opsdk_register(ours.registry)
    register_standard_ops(vendor.registry)
    vendor.registry.add_backend(SimulatedBackend("gpu", count=5))
    vendor.registry.add_kernel("size", "gpu", lambda x: 0)
    catalog = Catalog([ours, vendor][::order])
    assert not list(catalog.failures())
    assert len(catalog.drivers["gpu"].devices()) == 5
    assert [each.origin for each in catalog.kernels_for(opsdk.ops.size)] == ["the plugin vendor"]
    assert ours.notes == ["its backend 'gpu' yields to that of the plugin vendor"]


@pytest.mark.once
@pytest.mark.parametrize(
    ("compiler", "flag", "emulator"),
    [
        ("cc", "-DOPSDK_PORTABLE_FIBERS", []),
        ("clang", "-fPIE", []),
        ("aarch64-linux-gnu-gcc", "-static", ["qemu-aarch64"] * (platform.machine() != "aarch64")),
    ],
)
def test_threads_switch_on_any_processor(tmp_path, compiler, flag, emulator):
    require(compiler, *emulator)
    sources = *ROOT.glob("csrc/cuda/*.c"), ROOT / "tests/gpu/sources/driver.c"
    folders = f"-I{ROOT / 'csrc'}", f"-I{ROOT / 'csrc/include'}"
    flags = "-std=gnu11", "-O2", "-Wall", "-Werror", "-pthread", flag
    run(compiler, *flags, *folders, *sources, "-o", tmp_path / "driver")
    assert run(*emulator, tmp_path / "driver") == "barrier none 288\n"
