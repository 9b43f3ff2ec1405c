"""plugins/opencl, installed as a user would: first with no driver, then with PoCL."""

import os
import re

import pytest

from installing import copy_checkout
from support import ROOT, missing

pytestmark = pytest.mark.slow

WITHOUT_A_DRIVER = """
import opsdk
print(opsdk.ops.tile(opsdk.to_tensor([1], "npu"), [2]).numpy(), *opsdk.devices())
try:
    opsdk.device("opencl")
except opsdk.errors.UnavailableError as error:
    print(error)
"""

WHY_THE_DRIVER_FAILS = """
import pyopencl as cl
try:
    cl.Program(cl.Context(cl.get_platforms()[0].get_devices()), "kernel void k() {}").build()
except cl.Error as error:
    print(error)
"""


def test_the_backend_is_under_300_lines_without_its_kernels_and_row_support_is_under_200():
    files = (ROOT / "plugins/opencl/opsdk_opencl").glob("*.py")
    lines = {it.name: len(it.read_text().splitlines()) for it in files if it.name != "kernels.py"}
    assert lines.pop("rows.py") < 200
    assert sum(lines.values()) < 300


def test_it_is_harmless_without_a_driver_and_conforms_with_one(environment, tmp_path, monkeypatch):
    plugin = copy_checkout(tmp_path / "source") / "plugins/opencl"
    own_drivers = os.environ.get("OCL_ICD_VENDORS")
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))  # Hides the system's drivers.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    environment.pip("install", plugin)
    working, refusal = environment.run("python", "-c", WITHOUT_A_DRIVER).splitlines()
    assert working == "[1 1] cpu npu:0 npu:1 xpu:0 xpu:1 gpu:0 gpu:1"
    assert "no OpenCL driver" in refusal
    assert "no OpenCL driver" in environment.run("opsdk", "info")

    if own_drivers:
        monkeypatch.setenv("OCL_ICD_VENDORS", own_drivers)
    environment.pip("install", "pyopencl" if own_drivers else "pyopencl[pocl]", "pytest")
    if reason := environment.run("python", "-c", WHY_THE_DRIVER_FAILS):
        missing(f"an OpenCL driver that compiles here, as docs/opencl.md explains ({reason})")
    environment.run("pytest", plugin / "tests")
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/opencl.md").read_text(), re.S)
    assert snippets
    environment.run("python", "-c", "".join(snippets))
    # Only the check that launches C may be unsupported.
    assert environment.run("opsdk", "conformance", "opencl").endswith(" 0 fail, 1 unsupported\n")
