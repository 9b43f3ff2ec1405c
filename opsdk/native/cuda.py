"""Programs in CUDA C++, which the simulator in csrc/cuda/ runs."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from opsdk import _cuda, _native
from opsdk.errors import OpError, ResourceExhaustedError, SanitizerError, about
from opsdk.native.build import loader
from opsdk.native.build.nvcc import Opinion, host_flags, opinion_of
from opsdk.native.build.origin import Origin
from opsdk.native.build.recipe import Recipe
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.backend import Call, Program
from opsdk.runtime.c_function import CFunction, address_of
from opsdk.runtime.flat import flatten
from opsdk.runtime.tensor import Tensor

__all__ = ["ask_nvcc", "host_flags", "program", "program_at"]

_ALIGNMENT = 64

_cuda.lib.opsdk_cuda_use_pool(
    _cuda.ffi.cast("void *", address_of(_native.ffi.addressof(_native.lib, "opsdk_parallel_for")))
)


@contextmanager
def simulating() -> Iterator[None]:
    """Let this thread launch kernels. A fault in one replaces whatever the block raises."""
    _cuda.lib.opsdk_cuda_begin()
    try:
        yield
    finally:
        fault = _cuda.lib.opsdk_cuda_finish()
        if fault.kind:
            kind, message = (_text(each) for each in (fault.kind, fault.message))
            is_memory = kind == "memory"
            error = ResourceExhaustedError(message) if is_memory else SanitizerError(message, kind)
            raise error from None


def _text(characters: object) -> str:
    return str(_cuda.ffi.string(characters).decode(errors="replace"))


@contextmanager
def _aligned(call: Call) -> Iterator[Call]:
    """The call, with a copy in place of each view that is less aligned than an allocation.

    Kernels load vectors from a tensor's start, and the host's processor could crash on those too.
    """
    given = flatten([*call.inputs, *call.outputs])
    views = {id(it): it for it in given if isinstance(it, Tensor) and it.offset % _ALIGNMENT}
    if not views:
        yield call
        return
    copies = {
        key: arrays.empty(call.device, it.dtype, it.shape, False) for key, it in views.items()
    }
    originals = {id(copies[key]): view for key, view in views.items()}
    before = {key: _bytes_of(view).raw for key, view in views.items()}
    for key, copy in copies.items():
        _bytes_of(copy).raw = before[key]
    inputs, outputs = (_swapped(slots, copies) for slots in (call.inputs, call.outputs))
    yield replace(call, inputs=inputs, outputs=outputs)
    call.outputs[:] = _swapped(outputs, originals)
    for key, copy in copies.items():
        if (after := _bytes_of(copy).raw) != before[key]:
            _bytes_of(views[key]).raw = after


def _swapped(slots: Sequence[object], by_id: Mapping[int, object]) -> list[object]:
    return [_swapped(it, by_id) if isinstance(it, list) else by_id.get(id(it), it) for it in slots]


def _bytes_of(tensor: Array) -> ctypes.Array[ctypes.c_char]:
    assert isinstance(tensor, Tensor)
    address = tensor.device.backend.address(tensor.storage.handle) + tensor.offset
    return (ctypes.c_char * tensor.nbytes).from_address(address)


class CudaFunction(CFunction):
    """A host function of the C ABI, which launches kernels."""

    def __call__(self, /, call: Call) -> None:
        try:
            with _aligned(call) as aligned, simulating():
                super().__call__(aligned)
        except OpError as error:
            raise error if error.subject else about(call.name, error) from None


def program(
    recipe: Recipe, find: Callable[[ctypes.CDLL], int], attr_kinds: Sequence[int]
) -> Program:
    """Build a recipe that has a `.cu`. `find` gives the host function in any build of it."""
    origin = Origin(lambda make: make(recipe), find)
    return program_at(find(loader.build_and_open(recipe)), origin, attr_kinds)


def program_at(address: int, origin: Origin, attr_kinds: Sequence[int]) -> Program:
    function = CudaFunction(address, attr_kinds)
    function.origin = replace(origin, is_device=True, scope=simulating)
    return Program("cu", function)


def ask_nvcc(loaded: object) -> Opinion:
    """Whether a GPU's compiler takes the source of what a device has loaded in the format "cu"."""
    origin = getattr(loaded, "origin", None)
    if not isinstance(origin, Origin):
        return Opinion("unknown", "the device does not tell its kernel's source")
    try:
        return origin.build(opinion_of)
    except OpError as error:
        return Opinion("unknown", str(error))
