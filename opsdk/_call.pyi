from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np

from opsdk.dtypes import DType, HostArray

class Bridge:
    """Shares memory with tensors that offer `__dlpack_c_exchange_api__`.

    From its making on, the fast path takes tensors of exactly these types. `classify(tensor)` says
    whether autograd tracks one, or is None if its adapter must see it, as it must a complex one
    that `is_conjugated`. If any is tracked, the caller gets `record(op, slots, operands, attrs,
    result)`. Each one that is written to goes to `mark_changed`. `room(tensor, itemsize)` is the
    count of bytes in its storage from its first element on. A tensor that needs more is refused.
    """

    def __new__(
        cls,
        types: tuple[type, ...],
        classify: Callable[..., bool | None],
        is_conjugated: Callable[..., bool],
        room: Callable[..., int],
        record: Callable[..., object],
        mark_changed: Callable[..., object],
        /,
    ) -> Bridge: ...
    def view(self, tensor: object, /) -> HostArray: ...
    def wrap(self, array: HostArray, /) -> object: ...

class Buffer:
    device: object
    dtype: DType
    shape: tuple[int, ...]
    storage: Any
    offset: int
    lod: tuple[tuple[int, ...], ...]

    def __init__(
        self, device: object, dtype: DType, shape: tuple[int, ...], storage: object, offset: int = 0
    ) -> None: ...

class FastOp:
    """Asks `find_shortcut(op, inputs, attrs, out)` once for each kind of call."""

    def __init__(
        self,
        names: tuple[str, ...],
        defaults: tuple[object, ...],
        roles: bytes,
        positional: int,
        input_count: int,
        attr_count: int,
        find_shortcut: Callable[..., object],
        /,
    ) -> None: ...

class Storage:
    """One allocation. At its end it calls `release((handle, size))`.

    If `lock` is free, it then calls any `collect()` under it.
    """

    handle: object
    size: int
    writer: object
    """The stream on which a write was last queued."""

    def __init__(
        self,
        handle: object,
        size: int,
        release: Callable[[tuple[object, int]], object],
        lock: Lock,
        collect: Callable[[], object] | None,
    ) -> None: ...

def accelerate(subclass: type[FastOp], /) -> None:
    """Send calls of the class's instances through the fast path."""

def amend_capsule(capsule: object, code: int, is_copy: bool, /) -> None:
    """Set the type code in a DLPack capsule, and note there if its memory is a copy."""

def call_site() -> tuple[str, int]:
    """Return the innermost file and line outside opsdk and packages named opsdk_*."""

def connect(
    find_dtype: Callable[[int, int], DType],
    allocate: Callable[..., object],
    raise_error: Callable[[str, int, bytes], object],
    cached_bytes: int,
    parallel_for: int,
    for_each: int,
    /,
) -> None:
    """Hand over what a launch needs from Python, and the addresses of two of its services."""

def count_hooks(change: int, /) -> None:
    """Note that a hook has come or gone. While there is one, every call goes through Python."""

def launch(address: int, attr_kinds: bytes, call: object, /) -> None:
    """Run a C kernel on a `Call`, without the GIL."""

def new_ufunc(
    loop: Callable[..., object],
    name: str,
    doc: str,
    signature: str | None,
    type_numbers: bytes,
    dtypes: tuple[tuple[DType, ...], ...],
    input_count: int,
    output_count: int,
    /,
) -> np.ufunc:
    """Make a ufunc that calls `loop` with a view of each operand, for each row of `dtypes`.

    NumPy converts other inputs to the first row of `type_numbers` that holds them. Before a call of
    a gufunc, `loop.completed(sizes)` gets the core sizes and returns them with none missing.
    """

def open_capsule(capsule: object, /) -> tuple[HostArray, bool]:
    """Consume a DLPack capsule. Return its array, and whether its producer says that it copied."""

def set_numpy_allocator(allocator: object, /) -> object:
    """Fill this thread's new arrays with a byte, or put back the allocator that this returned."""

def has_frame_hook() -> bool:
    """Whether a compiler or a debugger is handed each Python frame before it runs."""

def ufunc_loop(ufunc: np.ufunc, /) -> object:
    """Return the `loop` that `new_ufunc` was given, or None for any other ufunc."""

def xla_handler(minor: int, process: int, call_in_python: Callable[..., object], /) -> object:
    """Return the capsule that `jax.ffi.register_ffi_target` takes."""
