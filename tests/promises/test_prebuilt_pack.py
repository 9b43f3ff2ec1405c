"""A pack that 0.1.0 prebuilt still runs with no compiler.

No library is stored. They are built here from the C that 0.1.0 generated, with its headers and its
flags, and laid out as it laid them out.
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys

import pytest

from promises.released import RELEASED

pytestmark = pytest.mark.once

TARGETS = {"x86_64": ["x86-64-v3", "x86-64"], "aarch64": ["armv8-a"]}
FLAGS = [
    *("-O3", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=off", "-fwrapv", "-fPIC"),
    *("-std=gnu11", f"-I{RELEASED / 'include'}", "-shared", "-Wl,-z,defs", "-Wl,-Bsymbolic"),
]

USE = """
import sys, numpy as np, opsdk
from pack import accumulate, scale, step, take

def put(data, dtype="float32"):
    return opsdk.to_tensor(data, sys.argv[1], dtype=dtype)

x, halves = put([1, 2]), put([5, 6, 7], "float16")
for result in (
    scale(x),
    scale(x, x, k=3),
    scale.grad_op(x, 4),
    accumulate(put([1, 1]), [x, x], [10, 100]),
    take(halves, put([2, 0], "int64")),
    take(halves, put([1], "int32")),
    step(put([1], "int64")),
):
    print(result.numpy().tolist())
"""
RESULTS = [[2, 4], [4, 8], [4, 8], [111, 221], [7, 5], [6], [11]]


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def prebuild(pack):
    """Write format 1 of the folder `_prebuilt`."""
    folder = pack / "_prebuilt"
    folder.mkdir()
    compiler = shutil.which("gcc") or "clang"
    for key, build in json.loads((RELEASED / "generated/builds.json").read_text()).items():
        libraries = {}
        for target in TARGETS[platform.machine()]:
            library = folder / f"{key}.{target}.so"
            command = [compiler, *FLAGS, f"-march={target}", *build["flags"]]
            subprocess.run([*command, RELEASED / build["source"], "-lm", "-o", library], check=True)
            libraries[target] = digest(library)
        manifest = {"format": 1, "libraries": libraries, "inputs": build["inputs"]}
        (folder / f"{key}.json").write_text(json.dumps(manifest))
    sources = sorted(pack.glob("*.*"))
    (folder / "SOURCES").write_text("".join(f"{digest(it)}  {it.name}\n" for it in sources))


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    package = shutil.copytree(RELEASED / "pack", tmp_path_factory.mktemp("site") / "pack")
    prebuild(package)
    return package


def use_with_no_compiler(site, device, empty):
    settings = {"PATH": str(empty), "CC": "", "CXX": "", "OPSDK_CACHE_DIR": str(empty / "cache")}
    command = [sys.executable, "-c", USE, device]
    return subprocess.run(
        command, cwd=site, env=os.environ | settings, capture_output=True, text=True, timeout=600
    )


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_each_prebuilt_call_runs_with_no_compiler(pack, device, tmp_path):
    done = use_with_no_compiler(pack.parent, device, tmp_path)
    assert done.returncode == 0, done.stderr
    assert list(map(json.loads, done.stdout.splitlines())) == RESULTS


def test_the_same_pack_needs_a_compiler_without_its_libraries(tmp_path):
    shutil.copytree(RELEASED / "pack", tmp_path / "site/pack")
    assert "UnavailableError" in use_with_no_compiler(tmp_path / "site", "cpu", tmp_path).stderr
