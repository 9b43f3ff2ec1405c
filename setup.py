"""The extension modules. All else is in pyproject.toml."""

from glob import glob

import numpy
from setuptools import Extension, setup

call = Extension(
    "opsdk._call",
    sources=sorted(glob("csrc/call/*.c")),
    depends=[*glob("csrc/call/*.h"), "csrc/include/opsdk/kernel.h"],
    include_dirs=["csrc/include", numpy.get_include()],
    libraries=["m"],
    extra_compile_args=["-O3", "-g0", "-fno-strict-aliasing", "-fvisibility=hidden", "-fno-plt"],
)

setup(
    ext_modules=[call],
    cffi_modules=[f"csrc/build_{name}.py:ffi" for name in ("native", "cuda", "probes")],
)
