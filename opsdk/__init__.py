"""Write an operator once, and run it on the CPU and on simulated accelerators."""

import os as _os
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

try:
    _import_module("opsdk._call")
except ModuleNotFoundError as _error:
    if _error.name != "opsdk._call":
        raise
    raise ImportError(
        f"Python found opsdk's source in {__path__[0]}, where its C has not been built. Run "
        "`pip install --editable .` in the clone, or start Python in another folder"
    ) from None

from opsdk import dtypes, errors, ops
from opsdk import moved as _moved  # noqa: F401
from opsdk import serialize as _serialize  # noqa: F401
from opsdk.builder import OpBuilder, build_op
from opsdk.call.adapter import Adapter
from opsdk.call.context import Context
from opsdk.call.fallback import fallback
from opsdk.call.op import Op
from opsdk.declare.dispatch import (
    dispatch_complex_types,
    dispatch_floating_and_complex_types,
    dispatch_floating_and_half_types,
    dispatch_floating_and_integral_and_complex_types,
    dispatch_floating_and_integral_types,
    dispatch_floating_types,
    dispatch_integral_types,
    dispatch_types,
)
from opsdk.declare.slots import Grad, LoD, Optional, Vec
from opsdk.native import c_kernel, c_source, elementwise, rowwise
from opsdk.native.element import Element, Rows
from opsdk.plugin.discovery import catalog as _catalog
from opsdk.plugin.hookspecs import hookimpl
from opsdk.plugin.registry import Registry
from opsdk.runtime import lookup as _lookup
from opsdk.runtime.backend import (
    Backend,
    BackendDevice,
    BackendEvent,
    BackendStream,
    Call,
    Program,
    Span,
    SynchronousStream,
)
from opsdk.runtime.conversion import from_dlpack, to_tensor
from opsdk.runtime.device import Device, Event, Stream
from opsdk.runtime.lookup import device, devices
from opsdk.runtime.tensor import Tensor
from opsdk.runtime.tensor_array import TensorArray
from opsdk.runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "Backend",
    "BackendDevice",
    "BackendEvent",
    "BackendStream",
    "Call",
    "Context",
    "Device",
    "Element",
    "Event",
    "Grad",
    "LoD",
    "Op",
    "OpBuilder",
    "Optional",
    "Program",
    "Registry",
    "Rows",
    "Span",
    "Stream",
    "SynchronousStream",
    "Tensor",
    "TensorArray",
    "Vec",
    "as_ufunc",
    "build_op",
    "c_kernel",
    "c_source",
    "decompose",
    "device",
    "devices",
    "dispatch_complex_types",
    "dispatch_floating_and_complex_types",
    "dispatch_floating_and_half_types",
    "dispatch_floating_and_integral_and_complex_types",
    "dispatch_floating_and_integral_types",
    "dispatch_floating_types",
    "dispatch_integral_types",
    "dispatch_types",
    "dtypes",
    "elementwise",
    "errors",
    "fallback",
    "from_dlpack",
    "generated_source",
    "get_num_threads",
    "hookimpl",
    "load",
    "ops",
    "profile",
    "rowwise",
    "sanitize",
    "set_num_threads",
    "shadow",
    "simulator",
    "testing",
    "to_tensor",
]

_lookup.discover = _catalog

# Names that most programs never use, and so should not pay for at import.
_LAZY = {
    "as_ufunc": "opsdk.native.ufunc",
    "decompose": "opsdk.decomposition.function",
    "generated_source": "opsdk.debug.source",
    "load": "opsdk.native.paddle",
    "profile": "opsdk.debug.profiler",
    "sanitize": "opsdk.debug.sanitizer",
    "shadow": "opsdk.debug.shadow",
    "simulator": "opsdk.simulator",
    "testing": "opsdk.testing",
}

if _TYPE_CHECKING:
    from opsdk import simulator, testing
    from opsdk.debug.profiler import profile
    from opsdk.debug.sanitizer import sanitize
    from opsdk.debug.shadow import shadow
    from opsdk.debug.source import generated_source
    from opsdk.decomposition.function import decompose
    from opsdk.native.paddle import load
    from opsdk.native.ufunc import as_ufunc
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'opsdk' has no attribute {name!r}")
        module = _import_module(_LAZY[name])
        return module if module.__name__ == f"opsdk.{name}" else getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *_LAZY.keys() - globals().keys()]


if _os.environ.get("OPSDK_SANITIZE", "") not in ("", "0"):
    _import_module(_LAZY["sanitize"]).count_blocks(1)
