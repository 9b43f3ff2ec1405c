"""The library through which Paddle hosts ops as operators of its own.

One build serves every op. Its source is in csrc/include/opsdk/paddle_host/.
"""

import ctypes
import sysconfig
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import paddle
from paddle.base import core

from opsdk.errors import CompileError, UnavailableError
from opsdk.native.build import loader
from opsdk.native.build.recipe import Recipe, Source


class Host(NamedTuple):
    attach: Callable[..., object]
    define: Callable[..., None]
    path: str

    def publish(self) -> None:
        """Make the operators that have been defined known to Paddle."""
        core.load_op_meta_info_and_register_op(self.path)


def _recipe() -> Recipe:
    home = Path(paddle.__file__).parent
    # As flags, these are not read through at each start. The commit stands for their contents.
    linked = [home / "base" / "libpaddle.so", *sorted((home / "libs").glob("libphi*.so"))]
    return Recipe(
        (Source("paddle_host.cc", "#include <opsdk/paddle_host/library.h>\n"),),
        include_dirs=(paddle.sysconfig.get_include(), sysconfig.get_path("include")),
        flags=(
            "-O1",
            f"-DOPSDK_PADDLE_COMMIT={paddle.version.commit}",
            *map(str, [*linked, home / "libs" / "libcommon.so"]),
            "-Wl,--warn-unresolved-symbols",  # Python's own come from the process.
        ),
    )


@cache
def attempt() -> Host | UnavailableError | CompileError:
    """Return the library, or why this process cannot have it."""
    try:
        library = loader.build_and_open(_recipe())
    except (UnavailableError, CompileError) as error:
        return error.with_traceback(None)
    functions = ctypes.PYFUNCTYPE(ctypes.py_object)(("opsdk_paddle_functions", library))
    attach, define = functions()
    host = Host(attach, define, library._name)
    host.publish()
    return host
