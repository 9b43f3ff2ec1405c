"""What `torch.compile` reads of a call.

It would trace all of the SDK's Python, and perhaps before any plugin has loaded. So a call goes
into its graph as one node, which is later run on fake tensors, and so comes to PyTorch's adapter.
"""

from __future__ import annotations

import itertools
import sys
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from opsdk.call.op import Op

_ops: WeakValueDictionary[str, Op] = WeakValueDictionary()
_serials = itertools.count()


def new_handle(op: Op) -> str:
    """A name for this very op. Compiled code is guarded on it, and so notices a redefinition."""
    handle = f"{op.name}#{next(_serials)}"
    _ops[handle] = op
    return handle


def is_reading() -> bool:
    """Whether it is tracing this frame, or has passed over it and would trace those below."""
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    return bool(
        torch.compiler.is_dynamo_compiling()
        or torch._C._dynamo.eval_frame.get_eval_frame_callback()
    )


def call(handle: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling() and _holds(torch.Tensor, [*args, *kwargs.values()]):
        _allow_node()
        return opsdk_call(handle, *args, **kwargs)
    return torch.compiler.disable(_apply)(handle, args, kwargs)


def opsdk_call(handle: str, /, *args: Any, **kwargs: Any) -> Any:
    """If the graph breaks here, as it does for an unknown size, what follows is not traced."""
    return sys.modules["torch"].compiler.disable(_apply)(handle, args, kwargs)


def _apply(handle: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    op = _ops[handle]
    return op._apply(*op._bind(args, kwargs))


def _holds(kind: type, value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(_holds(kind, each) for each in value)
    return isinstance(value, kind)


def _allow_node() -> None:
    sys.modules["torch"].compiler.allow_in_graph(opsdk_call)


# What torch.compiler.assume_constant_result does: the function is run, and not traced.
_allow_node._dynamo_marked_constant = True  # type: ignore[attr-defined]
