"""How many threads the pool in csrc/runtime/pool.c may use."""

from numbers import Integral

from opsdk._native import lib
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime import settings
from opsdk.runtime.cores import usable_cores

_ALLOWED = range(1, 1025)
_is_sized = False


def get_num_threads() -> int:
    """Return how many threads C kernels may use."""
    size_pool()
    return int(lib.opsdk_thread_count())


def set_num_threads(count: int) -> None:
    """Let C kernels use this many threads from now on, whatever `OPSDK_NUM_THREADS` says."""
    global _is_sized
    if isinstance(count, bool) or not isinstance(count, Integral):
        raise InvalidTypeError(f"set_num_threads needs an int, received {count!r:.60}")
    if int(count) not in _ALLOWED:
        raise InvalidArgumentError(
            f"set_num_threads takes from {_ALLOWED[0]} to {_ALLOWED[-1]}, received {count}"
        )
    lib.opsdk_set_thread_count(int(count))
    _is_sized = True


def size_pool() -> None:
    """Give the pool its default size, unless it has one."""
    if not _is_sized:
        default = min(usable_cores(), _ALLOWED[-1])
        set_num_threads(settings.count("OPSDK_NUM_THREADS", default, _ALLOWED))
