"""Describes `opsdk._cuda` to cffi: the simulator, to which every library of CUDA is linked."""

import re
from glob import glob
from pathlib import Path

from cffi import FFI

_HEADER = Path("csrc/cuda/host.h").read_text(encoding="utf-8")

ffi = FFI()
ffi.cdef(re.split(r"/\* cffi reads (?:from|to) here\. \*/", _HEADER)[1])
ffi.set_source(
    "opsdk._cuda",
    '#include "cuda/host.h"',
    sources=sorted(glob("csrc/cuda/*.c")),
    depends=[
        *glob("csrc/cuda/*.h"),
        "csrc/include/opsdk/cuda/simulator.h",
        "csrc/include/opsdk/probes.h",
    ],
    include_dirs=["csrc", "csrc/include"],
    # Shadow stacks would not follow a switch of fibers.
    extra_compile_args=["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden", "-fcf-protection=none"],
    extra_link_args=["-pthread"],
)
