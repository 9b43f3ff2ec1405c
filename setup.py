"""The extension modules. All else is in pyproject.toml."""

from glob import glob

import numpy
from setuptools import Extension, setup


def extension(name: str) -> Extension:
    return Extension(
        f"opsdk._{name}",
        sources=sorted(glob(f"csrc/{name}/*.c")),
        depends=[*glob(f"csrc/{name}/*.h"), "csrc/runtime/host.h", "csrc/include/opsdk/kernel.h"],
        include_dirs=["csrc", "csrc/include", numpy.get_include()],
        libraries=["m"],
        extra_compile_args=["-O3", "-g0", "-fno-strict-aliasing", "-fvisibility=hidden"],
    )


setup(
    ext_modules=[extension("launch"), extension("replay"), extension("xla")],
    cffi_modules=["csrc/build_native.py:ffi"],
)
