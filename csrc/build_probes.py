"""Describes `opsdk._probes` to cffi: what an instrumented build of a kernel calls."""

import re
from glob import glob
from pathlib import Path

from cffi import FFI

HEADERS = ["include/opsdk/probes.h", "probes/session.h"]
FLAGS = ["-std=gnu11", "-O2", "-g0", "-fvisibility=hidden", "-fno-plt", "-pthread"]
# A run may be stopped from a simulated thread's stack, which a fortified longjmp refuses.
MACROS = ["-D_GNU_SOURCE=", "-DOPSDK_PROBED", "-U_FORTIFY_SOURCE"]
KERNELS = "typedef ... opsdk_call; typedef int32_t (*opsdk_kernel)(opsdk_call *);"


def declarations(header: str) -> str:
    text = Path("csrc", header).read_text(encoding="utf-8")
    return re.split(r"/\* cffi reads (?:from|to) here\. \*/", text)[1]


ffi = FFI()
ffi.cdef(KERNELS + "".join(map(declarations, HEADERS)))
ffi.set_source(
    "opsdk._probes",
    '#include "probes/session.h"',
    sources=sorted(glob("csrc/probes/*.c")),
    depends=[*glob("csrc/probes/*.h"), *glob("csrc/include/opsdk/*.h")],
    include_dirs=["csrc", "csrc/include"],
    extra_compile_args=FLAGS + MACROS,
    extra_link_args=["-pthread"],
)
