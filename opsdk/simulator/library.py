"""The tuned C kernels, as a library on which to model a vendor's.

Each function checks its tensors, because the C does not, and queues the work on a stream of any
device that runs C. An output may coincide with an input only where that is stated.
"""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from operator import attrgetter

import numpy as np

from opsdk._native import ffi, lib
from opsdk.dtypes import DType
from opsdk.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError, named_errors
from opsdk.runtime import arrays
from opsdk.runtime.backend import Call, Program
from opsdk.runtime.c_function import CFunction, address_of
from opsdk.runtime.device import Device, Stream, check_own, launch, load
from opsdk.runtime.shapes import Shape, Spec, broadcast_shapes, tiled_shape
from opsdk.runtime.tensor import Tensor

__all__ = ["RELATIONS", "add_n", "compare", "instruction_set", "size", "tile", "tile_grad"]

RELATIONS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")

_spec = attrgetter("device", "dtype", "shape")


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
    return Program("c", CFunction(address_of(ffi.addressof(lib, f"opsdk_{name}"))))


def _queue(stream: Stream, name: str, inputs: Sequence[Tensor], out: Tensor, *repeats: int) -> None:
    device = stream.device
    try:
        loaded = _checked(device, name, repeats, *map(_spec, inputs), _spec(out))
    except AttributeError:  # One of them is no Tensor.
        check_own(device, name, (*inputs, out))
        raise
    for tensor in inputs:
        if tensor.storage is out.storage and arrays.overlaps(tensor, out):
            is_elementwise = name == "sum" or name in RELATIONS
            if not (is_elementwise and arrays.coincides(tensor, out)):
                raise InvalidArgumentError(f"{name}: the output overlaps an input")
    slots = [list(inputs)] if name == "sum" else inputs
    launch.run(stream, loaded, Call(name, device, out.dtype, slots, [out], ()))


@lru_cache(maxsize=256)
def _checked(
    device: Device, name: str, repeats: Shape, *tensors: tuple[Device, DType, Shape]
) -> object:
    """The loaded kernel, if it can take tensors like these."""
    with named_errors(name):
        for own, _, _ in tensors:
            if own is not device:
                raise InvalidArgumentError(f"expected Tensors on {device}, received one on {own}")
        *inputs, out = (Spec(dtype, shape) for _, dtype, shape in tensors)
        _check(name, repeats, inputs, out)
    return load(device, _program(name))


def _check(name: str, repeats: Shape, inputs: Sequence[Spec], out: Spec) -> None:
    if not inputs:
        raise InvalidArgumentError("expected at least one input")
    if name in ("sum", "tile_grad") and out.dtype == bool:
        raise UnimplementedError("bool cannot be added")
    if any(count < 0 for count in repeats):
        raise InvalidArgumentError(f"repeats must not be negative, received {list(repeats)}")
    match name:
        case "size":
            _expect(out, np.dtype(np.int64), ())
        case "sum":
            for x in inputs:
                _expect(x, *out)
        case "tile":
            _expect(out, inputs[0].dtype, tiled_shape(inputs[0].shape, repeats))
        case "tile_grad":
            _expect(inputs[0], out.dtype, tiled_shape(out.shape, repeats))
        case _:
            x, y = inputs
            if name not in RELATIONS[:2] and x.dtype.kind == "c":
                raise UnimplementedError(f"{x.dtype} has no order")
            _expect(y, x.dtype, y.shape)
            _expect(out, np.dtype(bool), broadcast_shapes(x.shape, y.shape))


def _expect(spec: Spec, dtype: DType, shape: Shape) -> None:
    if spec.dtype != dtype:
        raise InvalidTypeError(f"expected {dtype}, received {spec.dtype}")
    if spec.shape != shape:
        raise InvalidArgumentError(f"expected shape {shape}, received {spec.shape}")


def size(stream: Stream, x: Tensor, out: Tensor) -> None:
    """Write the number of x's elements to a 0-d int64."""
    _queue(stream, "size", [x], out)


def add_n(stream: Stream, xs: Sequence[Tensor], out: Tensor) -> None:
    """Add tensors of one dtype and shape, left to right. `out` may be one of them."""
    _queue(stream, "sum", xs, out)


def tile(stream: Stream, x: Tensor, repeats: Sequence[int], out: Tensor) -> None:
    """Repeat x as `numpy.tile` does."""
    _queue(stream, "tile", [x], out, *repeats)


def tile_grad(stream: Stream, out_grad: Tensor, repeats: Sequence[int], x_grad: Tensor) -> None:
    """Add up the repeats of a tiled tensor."""
    _queue(stream, "tile_grad", [out_grad], x_grad, *repeats)


def compare(stream: Stream, relation: str, x: Tensor, y: Tensor, out: Tensor) -> None:
    """Compare by one of `RELATIONS`, with broadcasting. A bool `out` may be x or y."""
    if relation not in RELATIONS:
        raise InvalidArgumentError(f"{relation}: the relation must be one of {RELATIONS}")
    _queue(stream, relation, [x, y], out)
