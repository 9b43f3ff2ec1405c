"""What `torch.compile` reads of a call.

The compiler would trace all of the SDK's Python, and perhaps before any plugin has loaded. So a
call goes into its graph as one node. That is later run on fake tensors, and so comes to PyTorch's
adapter.
"""

import itertools
import sys
from collections.abc import Callable

from opsdk.runtime.versions import is_too_old
from opsdk.runtime.weak import WeakValues

_ops: WeakValues[str, Callable[..., object]] = WeakValues()
_serials = itertools.count()


def new_handle(name: str, op: Callable[..., object]) -> str:
    """Name this very op. Compiled code is guarded on the name, and so notices a redefinition."""
    handle = f"{name}#{next(_serials)}"
    _ops[handle] = op
    return handle


def is_reading() -> bool:
    """Whether the compiler traces this frame, or has passed over it and would trace the next."""
    torch = sys.modules["torch"]
    return _is_supported() and bool(
        torch.compiler.is_dynamo_compiling()
        or torch._C._dynamo.eval_frame.get_eval_frame_callback()
    )


def _is_supported() -> bool:
    """An older PyTorch lacks those functions, or miscounts references in the second."""
    return not is_too_old("torch", sys.modules["torch"].version.__version__)


def call(handle: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling() and _holds(torch.Tensor, [*args, *kwargs.values()]):
        _allow_node()
        return opsdk_call(handle, *args, **kwargs)
    return torch.compiler.disable(_apply)(handle, args, kwargs)


def opsdk_call(handle: str, /, *args: object, **kwargs: object) -> object:
    """If the graph breaks here, as it does for an unknown size, what follows is not traced."""
    return sys.modules["torch"].compiler.disable(_apply)(handle, args, kwargs)


def _apply(handle: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return _ops[handle](*args, **kwargs)


def _holds(kind: type, value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(_holds(kind, each) for each in value)
    return isinstance(value, kind)


def _allow_node() -> None:
    sys.modules["torch"].compiler.allow_in_graph(opsdk_call)


# What torch.compiler.assume_constant_result does: a function is run, and not traced.
_is_supported._dynamo_marked_constant = True  # type: ignore[attr-defined]
_allow_node._dynamo_marked_constant = True  # type: ignore[attr-defined]
