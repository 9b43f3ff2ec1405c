"""The tuned C kernels, as a library on which to model a vendor's.

Each function checks its tensors, because the C does not, and queues the work on a stream of any
device that runs C. An output may coincide with an input only where that is stated.
"""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from opsdk._native import ffi, lib
from opsdk.dtypes import DType, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from opsdk.runtime import arrays
from opsdk.runtime.backend import Program
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import Call
from opsdk.runtime.shapes import Shape, broadcast_shapes, pad_left
from opsdk.runtime.stream import Stream
from opsdk.runtime.tensor import Tensor

__all__ = ["RELATIONS", "add_n", "compare", "instruction_set", "size", "tile", "tile_grad"]

RELATIONS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")

_BOOL, _INT64 = np.dtype(bool), np.dtype(np.int64)


def instruction_sets() -> list[str]:
    """Those that this machine runs, slowest first."""
    names: list[str] = []
    while name := lib.opsdk_isa_name(len(names)):
        names.append(ffi.string(name).decode())
    return names


@cache
def instruction_set() -> str:
    """The instruction set in use: OPSDK_ISA, or the best that this machine has."""
    available = instruction_sets()
    chosen = os.environ.get("OPSDK_ISA") or available[-1]
    if chosen not in available:
        raise InvalidArgumentError(
            f"OPSDK_ISA must be one of {', '.join(available)} here, received {chosen!r}"
        )
    lib.opsdk_select_isa(available.index(chosen))
    return chosen


@cache
def _program(name: str) -> Program:
    instruction_set()
    return Program("c", CFunction(ffi.addressof(lib, f"opsdk_{name}")))


def _queue(stream: Stream, name: str, inputs: Sequence[Any], out: Tensor) -> None:
    device = stream.device
    stream._launch(device._load(_program(name)), Call(name, device, out._dtype, inputs, [out], ()))


def _check(name: str, tensors: Sequence[Tensor], dtype: DType, shape: Shape | None = None) -> None:
    for tensor in tensors:
        if tensor._dtype != dtype:
            raise InvalidTypeError(f"{name}: expected {dtype}, received {tensor.dtype}")
        if shape is not None and tensor._shape != shape:
            raise InvalidArgumentError(f"{name}: expected shape {shape}, received {tensor.shape}")


def _check_apart(name: str, inputs: Sequence[Tensor], out: Tensor, *, may_coincide: bool) -> None:
    for tensor in inputs:
        shared = tensor._storage is out._storage and arrays.overlaps(tensor, out)
        if shared and not (may_coincide and arrays.coincides(tensor, out)):
            raise InvalidArgumentError(f"{name}: the output overlaps an input")


def _check_adds(name: str, dtype: DType) -> None:
    if dtype.kind == "b":
        raise UnimplementedError(f"{name}: bool cannot be added")


def _check_tiling(name: str, x: Tensor, tiled: Tensor, repeats: Sequence[int]) -> None:
    rank = max(x.ndim, len(repeats))
    pairs = zip(pad_left(x.shape, rank), pad_left(tuple(repeats), rank), strict=True)
    _check(name, [tiled], x.dtype, tuple(size * count for size, count in pairs))
    _check_apart(name, [x], tiled, may_coincide=False)


def size(stream: Stream, x: Tensor, out: Tensor) -> None:
    """Write the number of x's elements to a 0-d int64."""
    stream._check_own("size", (x, out))
    _check("size", [out], _INT64, ())
    _queue(stream, "size", [x], out)


def add_n(stream: Stream, xs: Sequence[Tensor], out: Tensor) -> None:
    """Add tensors of one dtype and shape, left to right. `out` may be one of them."""
    stream._check_own("add_n", (*xs, out))
    if not xs:
        raise InvalidArgumentError("add_n: expected at least one input")
    _check_adds("add_n", out._dtype)
    _check("add_n", xs, out._dtype, out._shape)
    _check_apart("add_n", xs, out, may_coincide=True)
    _queue(stream, "sum", [list(xs)], out)


def tile(stream: Stream, x: Tensor, repeats: Sequence[int], out: Tensor) -> None:
    """Repeat x as `numpy.tile` does."""
    stream._check_own("tile", (x, out))
    _check_tiling("tile", x, out, repeats)
    _queue(stream, "tile", [x], out)


def tile_grad(stream: Stream, out_grad: Tensor, repeats: Sequence[int], x_grad: Tensor) -> None:
    """Add up the repeats of a tiled tensor."""
    stream._check_own("tile_grad", (out_grad, x_grad))
    _check_adds("tile_grad", x_grad.dtype)
    _check_tiling("tile_grad", x_grad, out_grad, repeats)
    _queue(stream, "tile_grad", [out_grad], x_grad)


def compare(stream: Stream, relation: str, x: Tensor, y: Tensor, out: Tensor) -> None:
    """Compare by one of `RELATIONS`, with broadcasting. A bool `out` may be x or y."""
    if relation not in RELATIONS:
        raise InvalidArgumentError(f"expected one of {RELATIONS}, received {relation!r}")
    stream._check_own(relation, (x, y, out))
    if relation not in RELATIONS[:2] and traits(x._dtype).kind == "complex":
        raise UnimplementedError(f"{relation}: {x.dtype} has no order")
    _check(relation, [y], x._dtype)
    _check(relation, [out], _BOOL, broadcast_shapes(x._shape, y._shape))
    _check_apart(relation, (x, y), out, may_coincide=True)
    _queue(stream, relation, [x, y], out)
