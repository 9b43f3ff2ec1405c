"""What goes into a shared library."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opsdk.errors import InvalidArgumentError

INCLUDE_DIR = Path(__file__).parents[2] / "include"

_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C", ".cu")
# Linking with any of these adds start-up code that sets the mode for the whole process.
_MODE_FLAGS = re.compile(
    r"--?f?(fast-math|unsafe-math-optimizations)|-Ofast|--optimize=fast|-mdaz-ftz|-mpc(32|64|80)"
    r"|-ffp-model=(fast|aggressive)"
)


@dataclass(frozen=True)
class Source:
    """A file, or else generated text that stands in for one of that name."""

    path: str
    text: str | None = None

    def __post_init__(self) -> None:
        if not (self.is_cxx or self.path.endswith(".c")):
            raise InvalidArgumentError(
                f"a source must end in .c, {', '.join(_CXX_SUFFIXES)}; received {self.path}"
            )

    @property
    def is_cxx(self) -> bool:
        return self.path.endswith(_CXX_SUFFIXES)

    @property
    def is_cuda(self) -> bool:
        return self.path.endswith(".cu")


@dataclass(frozen=True)
class Recipe:
    sources: tuple[Source, ...]
    include_dirs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    """For both compiling and linking."""
    library_dirs: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    """Each is a name, as for -l, or the path of a file."""
    march: str = "native"
    """The processors that it must run on, as the compiler's -march names them."""
    missing_function_handler: str | None = None
    """A C function in the sources. Calls of functions that nothing defines go to it, with the
    symbol's name. Without one, they fail the link."""
    compile_flags: tuple[str, ...] = ()
    """For compiling alone. They come last, and so override the others."""
    link_flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_flags(self.flags)

    @property
    def is_cxx(self) -> bool:
        return any(source.is_cxx for source in self.sources)

    @property
    def is_cuda(self) -> bool:
        return any(source.is_cuda for source in self.sources)


def check_flags(flags: Iterable[str]) -> None:
    for flag in flags:
        if _MODE_FLAGS.fullmatch(flag):
            raise InvalidArgumentError(
                f"the flag {flag} would change the floating-point mode of the whole process, "
                "NumPy included; leave it out"
            )
