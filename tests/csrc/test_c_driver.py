"""Builds the C checks in this folder and runs them: sanitized here, and emulated for aarch64."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import require, require_runtime, run

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
SOURCES = [
    *sorted((CSRC / "kernels").glob("*.c")),
    *(CSRC / "runtime" / name for name in ("box.c", "loop.c", "pool.c", "walk.c")),
    *sorted(HERE.glob("*.c")),
]
FLAGS = [
    *("-std=gnu11", "-fno-trapping-math", "-ffp-contract=off", "-fno-math-errno", "-pthread"),
    *("-Wall", "-Wextra", "-Werror", f"-I{CSRC / 'include'}", f"-I{CSRC}"),
    "-DOPSDK_CACHE_BYTES=20000",  # so that small tensors are written around the cache too
]

# The number of seeded cases for each check.
CASES = {
    "compare": 600,
    "sum": 600,
    "tile": 400,
    "tile_grad": 400,
    "size": 20,
    "for_each": 800,
    "half": 1,
    "half_sum": 9,
    "pool_coverage": 1000,
    "pool_callers": 5,
    "pool_fork": 6,
    "pool_signals": 1,
    "pool_without_threads": 1,
}


def build(folder, compiler, *flags):
    def compile_one(source):
        target = folder / f"{source.stem}.o"
        run(compiler, *FLAGS, *flags, "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, SOURCES))
    driver = folder / "driver"
    run(compiler, *FLAGS, *flags, *objects, "-lm", "-Wl,--wrap=pthread_create", "-o", driver)
    return driver


@pytest.fixture(scope="module")
def sanitized_driver(tmp_path_factory):
    require_runtime("gcc", "-fsanitize=address,undefined")
    flags = ("-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    return build(tmp_path_factory.mktemp("sanitized"), "gcc", *flags)


@pytest.fixture(scope="module")
def aarch64_driver(tmp_path_factory):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    return build(tmp_path_factory.mktemp("aarch64"), "aarch64-linux-gnu-gcc", "-O3", "-static")


@pytest.mark.parametrize("check", CASES)
def test_check_passes_under_address_and_undefined_behaviour_sanitizers(sanitized_driver, check):
    run(sanitized_driver, check, str(CASES[check]))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it is a path for x86-64")
def test_the_avx512_loops_are_right_when_their_vectors_are_built_from_avx2(tmp_path):
    """Few machines have AVX-512. This runs the same source, though not the same instructions."""
    require("gcc")
    narrowed = '-Dtarget(features)=target("avx2,f16c")', "-Wno-psabi", f"-I{HERE / 'narrow'}"
    driver = build(tmp_path, "gcc", "-O1", *narrowed, "-D__builtin_cpu_supports(name)=1")
    assert run(driver, "sum", CASES["sum"]).split() == ["baseline", "avx2", "avx512"]
    for check in "tile_grad", "compare":
        run(driver, check, CASES[check])


# qemu itself fails an assertion when the child of a threaded process starts a thread.
@pytest.mark.parametrize("check", [check for check in CASES if check != "pool_fork"])
def test_check_passes_on_aarch64(aarch64_driver, check):
    run("qemu-aarch64", aarch64_driver, check, str(max(CASES[check] // 3, 1)))
