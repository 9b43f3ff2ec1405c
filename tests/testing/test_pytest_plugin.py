"""The fixtures that opsdk adds to every project that runs pytest."""

import re

import pytest

from support import run_python

pytestmark = pytest.mark.once

PLUGIN = "-p", "opsdk.testing.pytest_plugin"

CONFTEST = """
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if metafunc.function.__name__ == "test_conftest_hook":
        metafunc.parametrize(argnames=["device"], argvalues=[["mine"]], ids=["named"])
"""
OWN = """
import sys, pytest

def pytest_generate_tests(metafunc):
    if metafunc.function.__name__ == "test_module_hook":
        metafunc.parametrize("device, dtype", [("mine", "too")])

def test_module_hook(device, dtype):
    assert (device, dtype) == ("mine", "too")

def test_conftest_hook(device):
    assert device == "mine"

@pytest.mark.parametrize(argnames="device", argvalues=["mine"])
def test_marker(device):
    assert device == "mine"

class TestFixtures:
    @pytest.fixture
    def device(self):
        return "mine"

    @pytest.fixture(params=["too"])
    def dtype(self, request):
        return request.param

    @pytest.fixture
    def conformance_check(self):
        return "also"

    def test_it(self, device, dtype, conformance_check):
        assert (device, dtype, conformance_check) == ("mine", "too", "also")

def test_no_plugin_was_loaded():
    assert "opsdk_cpu" not in sys.modules
"""
MIXED = """
import pytest, opsdk

pytestmark = [pytest.mark.devices("npu"), pytest.mark.dtypes("int8")]

def pytest_generate_tests(metafunc):
    if metafunc.function.__name__ == "test_indirect_hook":
        metafunc.parametrize("device", ["xpu:1"], indirect=True)

def test_indirect_hook(device, dtype):
    assert device is opsdk.device("xpu:1")

@pytest.mark.parametrize("dtype", ["float32"], indirect=True)
def test_indirect_marker(device, dtype):
    assert dtype.name == "float32"

@pytest.fixture(params=["fixture"])
def tensor(device):
    return opsdk.to_tensor([1], device)

@pytest.mark.parametrize("word", ["marker"])
def test_order_of_ids(word, dtype, tensor):
    assert tensor.device.kind == "npu"

class TestExtended:
    @pytest.fixture(params=["xpu:1"])
    def device(self, device):
        return device.index

    def test_it(self, device):
        assert device == 1
"""


def passed(folder, tests):
    (folder / "conftest.py").write_text(CONFTEST)
    (folder / "test_project.py").write_text(tests)
    done = run_python("-m", "pytest", *PLUGIN, "-v", cwd=folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    return re.findall(r"test_project\.py::(\S+) PASSED", done.stdout)


def test_a_projects_own_fixtures_and_values_win_and_load_no_plugin(tmp_path):
    assert passed(tmp_path, OWN) == [
        "test_module_hook[mine-too]",
        "test_conftest_hook[named]",
        "test_marker[mine]",
        "TestFixtures::test_it[too]",
        "test_no_plugin_was_loaded",
    ]


def test_opsdk_gives_values_only_to_the_fixtures_that_have_none(tmp_path):
    assert passed(tmp_path, MIXED) == [
        "test_indirect_hook[xpu:1-int8]",
        "test_indirect_marker[npu:0-float32]",
        "test_order_of_ids[fixture-npu:0-int8-marker]",
        "TestExtended::test_it[xpu:1]",
    ]
