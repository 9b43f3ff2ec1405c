"""Describes `opsdk._native` to cffi: the host's services, and the standard kernels."""

import re
from pathlib import Path

from cffi import FFI

HEADERS = [
    "include/opsdk/kernel.h",
    "runtime/loop.h",
    "runtime/pool.h",
    "runtime/trap.h",
    "kernels/kernels.h",
]
FLAGS = [
    "-std=gnu11",
    "-O3",
    "-g0",
    "-fno-trapping-math",  # Lets gcc vectorise a float ?:.
    "-ffp-contract=off",  # Keeps NumPy's bits.
    "-fno-math-errno",
    "-fvisibility=hidden",
    "-pthread",
]
MEMORY_MAPPING = """
enum { PROT_NONE, PROT_READ, PROT_WRITE, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, ... };
void *mmap(void *, size_t, int, int, int, long);
int mprotect(void *, size_t, int);
int munmap(void *, size_t);
"""


def declarations(header: str) -> str:
    text = Path("csrc", header).read_text(encoding="utf-8")
    return re.split(r"/\* cffi reads (?:from|to) here\. \*/", text)[1]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("csrc").glob(pattern))


ffi = FFI()
ffi.cdef("".join(map(declarations, HEADERS)) + MEMORY_MAPPING)
ffi.set_source(
    "opsdk._native",
    "#include <sys/mman.h>\n" + "".join(f'#include "{header}"\n' for header in HEADERS),
    sources=files("runtime/*.c", "kernels/*.c"),
    depends=files("include/opsdk/*.h", "runtime/**/*.h", "kernels/**/*.h"),
    include_dirs=["csrc", "csrc/include"],
    extra_compile_args=FLAGS,
    extra_link_args=["-pthread"],
)
