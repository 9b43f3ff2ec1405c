"""Each generated and shipped distribution, built and installed as a user would."""

import os
import re
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from installing import Environment, copy_checkout
from support import missing, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def developer(environment):
    environment.pip("install", "pytest")
    return environment


def test_a_new_op_installs_passes_its_tests_and_uninstalls(developer):
    developer.run("opsdk", "new", "op", "squash")
    developer.pip("install", developer.folder / "squash")
    assert "4 passed" in developer.run("pytest", "squash")
    developer.pip("uninstall", "-y", "squash")
    assert "squash" not in developer.run("opsdk", "ops")


def test_a_pack_in_a_src_folder_ships_its_cpp_and_only_finished_builds(developer, tmp_path):
    developer.run("opsdk", "new", "op", "moved")
    project = developer.folder / "moved"
    package = project / "src/opsdk_moved"
    package.parent.mkdir()
    (project / "opsdk_moved").rename(package)
    settings = project / "pyproject.toml"
    settings.write_text(settings.read_text().replace("include =", 'where = ["src"]\ninclude ='))
    for name in "k.cpp", "k.hpp":
        (package / name).touch()
    (package / "_prebuilt").mkdir()
    with pytest.raises(AssertionError, match="`opsdk prebuild` did not finish"):
        run(sys.executable, "-m", "pip", "wheel", "-w", tmp_path, project)

    developer.run("opsdk", "prebuild", project)
    run(sys.executable, "-m", "build", "-o", tmp_path, project)  # By way of its sdist.
    (built,) = tmp_path.glob("moved-*-py3-none-linux_*.whl")
    assert {"opsdk_moved/k.cpp", "opsdk_moved/k.hpp"} < set(ZipFile(built).namelist())


def test_a_new_backend_conforms_runs_c_ops_and_uninstalls(developer):
    developer.run("opsdk", "new", "backend", "acme")
    source = developer.folder / "acme/opsdk_acme/__init__.py"
    assert len(source.read_text().splitlines()) < 100
    developer.pip("install", developer.folder / "acme")
    assert re.search(r"= \d+ passed in ", developer.run("pytest", "acme"))  # And none skipped.
    code = """if True:
        import opsdk
        op = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"])
        op = op.SetKernelFn(opsdk.c_kernel("out[0] = x[1]; out[1] = x[0];")).Build()
        print(op(opsdk.to_tensor([1, 2], "acme")).numpy())
    """
    assert developer.run("python", "-c", code) == "[2 1]\n"
    developer.pip("uninstall", "-y", "acme")
    assert "acme" not in developer.run("opsdk", "info")


LAYERS = """
import numpy as np, opsdk
from opsdk import ops
half = opsdk.to_tensor([[3, 4]], "npu", dtype="float16")
print(ops.rms_norm(half, half.reshape([2])).numpy().astype(float).round(2).tolist())
print(ops.swiglu.grad_op(np.zeros(1), np.ones(1), np.ones(1))[0].tolist())
print(ops.nms([[0.0, 0, 2, 2], [0, 0, 2, 2.1]], [0.1, 0.9]).tolist())
print(ops.sequence_pool(np.ones((3, 1), "f4"), [0, 2, 3]).tolist())
print(ops.cross_entropy.grad_op(np.zeros(2, "f4"), 1, np.ones((), "f4")).tolist())
"""


def trim(package):
    """Keep three derived layers with one dtype each, as the whole pack takes minutes to build."""
    dtypes = {"rms_norm": "float16", "swiglu": "float64", "cross_entropy": "float32"}
    for name, dtype in dtypes.items():
        module, one = package / f"{name}.py", f"dispatch_types({dtype!r})"
        module.write_text(module.read_text().replace("dispatch_floating_and_half_types", one))
    hook, others = package / "__init__.py", "dropout|gelu|layer_norm|linear_scan|rope|softmax"
    hook.write_text(re.sub(rf"(?m)^ +({others})\b.*\n", "", hook.read_text()))


def another_python():
    """Any other version that opsdk supports, on PATH or among pyenv's."""
    names = [f"python3.{minor}" for minor in range(11, 16) if minor != sys.version_info.minor]
    for name in filter(shutil.which, names):
        found = subprocess.run(
            [name, "-c", "import sys, ensurepip; print(sys.executable)"],
            env=os.environ | {"PYENV_VERSION": name.removeprefix("python")},
            capture_output=True,
            text=True,
        )
        if not found.returncode:
            return found.stdout.strip()
    return missing("a second version of Python")


def test_one_prebuilt_wheel_serves_two_pythons_with_no_compiler(developer, wheel, tmp_path):
    pack = copy_checkout(tmp_path / "source") / "plugins/layers"
    trim(pack / "opsdk_layers")
    developer.run("opsdk", "prebuild", pack)
    module = pack / "opsdk_layers/swiglu.py"
    module.write_text(module.read_text() + "# An edit.\n")
    with pytest.raises(AssertionError, match=r"swiglu\.py has changed since `opsdk prebuild`"):
        run(sys.executable, "-m", "pip", "wheel", "-w", tmp_path, pack)
    developer.run("opsdk", "prebuild", pack)
    run(sys.executable, "-m", "pip", "wheel", "-w", tmp_path, pack)
    assert not (pack / "build").exists()  # Its libraries would find their way into the next wheel.
    (built,) = tmp_path.glob("opsdk_layers-*-py3-none-linux_*.whl")

    here, there = Environment(tmp_path / "here"), Environment(tmp_path / "there", another_python())
    here.pip("install", wheel, built)
    there.pip("install", *wheel.parent.glob("*.tar.gz"), built)
    for environment in here, there:
        printed = environment.run("python", "-c", LAYERS, compiler=False)
        expected = ["[[2.54, 4.53]]", "[0.5]", "[1]", "[[2.0], [1.0]]", "[0.5, -0.5]"]
        assert printed.splitlines() == expected
