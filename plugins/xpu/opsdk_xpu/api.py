"""The XPU vendor's library. Its functions raise nothing: each returns a `Status`."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import opsdk
from opsdk import Stream, Tensor
from opsdk.errors import ExternalError, OpError
from opsdk.simulator import library

_BYTES_PER_AXIS = 24  # Its size, and a stride for each input.


class Status(IntEnum):
    SUCCESS = 0
    INVALID_PARAMETER = 1
    RUNTIME_ERROR = 2
    NOT_ENOUGH_WORKSPACE = 3
    NOT_IMPLEMENTED = 4


class Context(NamedTuple):
    """A stream, and the bytes of workspace in which a broadcast is described, 24 for each axis."""

    stream: Stream
    workspace: int = 4096


AnyContext: TypeAlias = Context | opsdk.Context | Stream
"""A kernel's `ctx`, or a stream, stands for a `Context` with the default workspace."""


def check(status: int, function: str = "an XPU function") -> None:
    """Raise `ExternalError` unless `status` is success."""
    if status:
        known = status in list(Status)
        meaning = Status(status).name.lower().replace("_", " ") if known else "unknown"
        raise ExternalError(f"{function} failed with XPU status {int(status)} ({meaning})")


def _run(context: AnyContext, launch: Callable[..., None], *arguments: Any) -> Status:
    stream = getattr(context, "stream", context)
    if not (isinstance(stream, Stream) and stream.device.kind == "xpu"):
        return Status.INVALID_PARAMETER
    try:
        launch(stream, *arguments)
    except NotImplementedError:
        return Status.NOT_IMPLEMENTED
    except (ValueError, TypeError):
        return Status.INVALID_PARAMETER
    except OpError:
        return Status.RUNTIME_ERROR
    return Status.SUCCESS


def numel(context: AnyContext, x: Tensor, out: Tensor) -> Status:
    """Write the number of x's elements to a 0-d int64."""
    return _run(context, library.size, x, out)


def add_n(context: AnyContext, xs: Sequence[Tensor], out: Tensor) -> Status:
    """Add tensors of one dtype and shape. `out` may be one of them."""
    return _run(context, library.add_n, xs, out)


def tile(context: AnyContext, x: Tensor, repeats: Sequence[int], out: Tensor) -> Status:
    """Repeat x as `numpy.tile` does."""
    return _run(context, library.tile, x, repeats, out)


def tile_grad(
    context: AnyContext, out_grad: Tensor, repeats: Sequence[int], x_grad: Tensor
) -> Status:
    """Add up the repeats of a tiled tensor."""
    return _run(context, library.tile_grad, out_grad, repeats, x_grad)


def _describes(context: Context, out: object) -> bool:
    """Whether its workspace holds a broadcast to `out`. What is no Tensor is refused later."""
    return not isinstance(out, Tensor) or out.ndim * _BYTES_PER_AXIS <= context.workspace


def _comparison(relation: str) -> Callable[[AnyContext, Tensor, Tensor, Tensor], Status]:
    def compare(context: AnyContext, x: Tensor, y: Tensor, out: Tensor) -> Status:
        """Compare two tensors of one dtype, with broadcasting, into a bool tensor."""
        if isinstance(context, Context) and not _describes(context, out):
            return Status.NOT_ENOUGH_WORKSPACE
        return _run(context, library.compare, relation, x, y, out)

    compare.__name__ = compare.__qualname__ = f"broadcast_{relation}"
    return compare


broadcast_equal = _comparison("equal")
broadcast_not_equal = _comparison("not_equal")
broadcast_less_than = _comparison("less_than")
broadcast_less_equal = _comparison("less_equal")
broadcast_greater_than = _comparison("greater_than")
broadcast_greater_equal = _comparison("greater_equal")
