import platform
import subprocess
from pathlib import Path

import pytest

from support import require_runtime, run_python

HERE = Path(__file__).parent


@pytest.mark.once  # Its calls on the NPU go through Python.
def test_nothing_leaks_over_100_000_calls_of_which_half_fail(habits, sources):
    code = f"""
        import contextlib, ctypes, gc, sys
        import numpy as np, opsdk

        class Heap(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g used i j".split()]

        heap = ctypes.CDLL(None).mallinfo2
        heap.restype = Heap
        habit = opsdk.load("habits", [{str(sources / "habits.cc")!r}], ["-O0"]).habit
        names = ["deep_copy", "check", "view_of_input", "gpu_function", "static", "too_many"]
        x = np.ones(8, np.float32)
        inputs = [x] * 23 + [np.frombuffer(x.tobytes(), x.dtype), opsdk.to_tensor(x, "npu")]

        def use_after(count):
            for n in range(count):
                with contextlib.suppress(opsdk.errors.OpError):
                    habit(inputs[n % 25], names[n % 6])
            gc.collect()
            device = opsdk.device("npu").memory_stats()["bytes_in_use"]
            return np.array([heap().used + heap().mapped, sys.getallocatedblocks(), device])

        before = use_after(3000)
        print(*use_after(100_200) - before)
    """
    heap_bytes, objects, device_bytes = map(int, run_python(code).stdout.split())
    assert heap_bytes < 20_000  # The rarest kind of call comes 668 times, and a block is 32 bytes.
    assert objects < 300
    assert device_bytes == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "runtime", "flags"),
    [
        ("g++", "libasan.so", ""),
        ("clang++", f"libclang_rt.asan-{platform.machine()}.so", "-shared-libasan"),
    ],
)
def test_the_header_is_clean_under_address_sanitizer(compiler, runtime, flags):
    require_runtime(compiler, "-fsanitize=address", *flags.split())
    libraries = [
        subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()
        for name in (runtime, "libstdc++.so")
    ]
    done = run_python(
        *("-m", "pytest", "-q", "-s", "-m", "not once and not slow"),
        *("-k", "not pickled and not huge"),
        *(HERE / f"test_{name}.py" for name in ("tensor", "calls", "gradients", "maths")),
        CXX=f"env -u LD_PRELOAD {compiler} -fsanitize=address {flags}",  # Not the compiler itself.
        LD_PRELOAD=" ".join(libraries),
        ASAN_OPTIONS="detect_leaks=0",  # Python leaks by design. The test above looks for ours.
    )
    assert " passed" in done.stdout
    assert "AddressSanitizer" not in done.stderr
