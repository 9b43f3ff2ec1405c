"""The extension modules under AddressSanitizer and UBSan. tests/csrc covers the kernels."""

import sys

import pytest

from installing import copy_checkout
from support import require_runtime, run

pytestmark = pytest.mark.slow

FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
TESTS = [
    "call/test_fast_path.py",
    "call/test_targets.py",
    "declare/test_attrs.py",
    "native/test_c_kernel.py",
    "native/test_elementwise.py",
]


def test_calls_and_generated_kernels_are_clean(tmp_path):
    require_runtime("gcc", *FLAGS.split())
    source = copy_checkout(tmp_path / "source")
    run(
        sys.executable,
        "setup.py",
        "build_ext",
        "--inplace",
        cwd=source,
        CC="gcc",
        CFLAGS=FLAGS,
        LDFLAGS=FLAGS,
    )
    assert b"__asan_init" in next(source.glob("opsdk/_call*.so")).read_bytes()
    settings = {
        "CC": f"env -u LD_PRELOAD gcc {FLAGS}",  # gcc itself is slow under the sanitizer.
        "LD_PRELOAD": run("gcc", "-print-file-name=libasan.so").strip(),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # CPython itself leaks.
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": source,
    }
    where = run(sys.executable, "-c", "import opsdk; print(opsdk.__file__)", cwd=source, **settings)
    assert where.startswith(str(source))
    # Instrumented loops do not vectorise, and clang's runtime is not the one that is loaded.
    chosen = "-k", "not vectorised and not clang and not bfloat16"
    run(
        sys.executable,
        "-m",
        "pytest",
        "-s",
        *chosen,
        *(f"tests/{each}" for each in TESTS),
        cwd=source,
        **settings,
    )
