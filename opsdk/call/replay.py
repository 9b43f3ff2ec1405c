"""Scripts for the call fast path in csrc/replay/, which reads these tuples by position.

A script is what is left of a call once its plan is known. The key under which C remembers it covers
each tensor's kind, device, dtype, shape, strides, alignment and writability, each Python number's
type, and the attrs that inference names. C gives no call here that has a LoD, overlapping targets,
or both a number and a target.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from opsdk import _replay
from opsdk._native import ffi, lib
from opsdk.call.arguments import adapt, is_number
from opsdk.call.binding import Binder
from opsdk.call.delegate import Runner, number_runner, runner
from opsdk.call.execution import suits
from opsdk.call.plan import Plan
from opsdk.call.results import accept_returned
from opsdk.call.targets import check_targets, given_targets
from opsdk.call.wrapping import as_result
from opsdk.declare.declaration import Declaration
from opsdk.dtypes import DType, from_dlpack_type
from opsdk.runtime import arrays, settings
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import Call, Spec, flatten
from opsdk.runtime.frame import address, describe
from opsdk.runtime.status import kernel_error
from opsdk.runtime.tensor import Tensor

if TYPE_CHECKING:
    from opsdk.call.op import Op

_NATIVE, _FUNCTION, _DELEGATE, ADOPTING = range(4)
_ATTR, _KEYED, _VEC, _WRITTEN = 8, 16, 32, 64
MOST_TENSORS = 256  # The record goes on the C stack.


class Native(NamedTuple):
    """Run a C kernel on ndarrays, with no Python in between."""

    tag: int
    kernel: int
    frame: int
    record_size: int
    outputs: tuple[Any, ...]
    """As the plan's, but for one that has a target, the index of that parameter. Under the tag
    ADOPTING the kernel allocates the others, and they are None."""
    fail: Callable[[int, bytes], NoReturn]
    find_dtype: Callable[[int, int], DType]
    referents: object


class Function(NamedTuple):
    """Call a Python kernel. Its result goes to `accept`, unless it is a fresh array like `spec`."""

    tag: int
    function: Callable[..., Any]
    kwnames: tuple[str, ...]
    spec: Spec | None
    accept: Callable[[Any, list[Any]], Any]


class Delegate(NamedTuple):
    """Skip to the plan, and carry it out in Python."""

    tag: int
    run: Runner


Script: TypeAlias = Native | Function | Delegate


_replay.connect(
    Tensor, ("_lod", "_device", "_dtype", "_shape"), address(ffi.addressof(lib, "opsdk_invoke"))
)


def accelerate(op_class: type[_replay.Replayer]) -> None:
    if settings.FAST_PATH:
        _replay.accelerate(op_class)


def parameters(
    declaration: Declaration, binder: Binder
) -> tuple[tuple[str, ...], tuple[Any, ...], bytes, int, int, int]:
    """What C needs to bind a call's arguments."""
    schema, keyed = declaration.schema, declaration.inference.attrs
    roles = [
        *(
            _VEC * slot.vec + _WRITTEN * (n in schema.inplace)
            for n, slot in enumerate(schema.inputs)
        ),
        *(_ATTR + attr.kind + _KEYED * (n in keyed) for n, attr in enumerate(schema.attrs)),
        *[_WRITTEN] * schema.takes_out,
    ]
    names = tuple(map(sys.intern, binder.names))
    counts = binder.positional, len(schema.inputs), len(schema.attrs)
    return names, binder.defaults, bytes(roles), *counts


def script(op: Op, given: list[Any], attrs: list[Any], out: Any) -> Script | None:
    """The script for calls like this one, or None if they need all of Python's attention."""
    schema = op.schema
    if any(slot.lod for slot in schema.inputs):
        return None
    if any(map(is_number, flatten(given))):
        run = number_runner(op, given, attrs)
        return None if run is None else Delegate(_DELEGATE, run)
    arguments = adapt(schema, given, out)
    plan = op._plan(arguments.device, arguments, attrs)
    on_arrays = not arguments.has_tensors
    direct = on_arrays and not plan.is_empty and all(suits(plan, each) for each in flatten(given))
    if direct and isinstance(plan.loaded, CFunction) and not plan.has_unsized:
        native = _native(plan, given, out)
        if native is not None:
            return native
    if out is not None or schema.has_inplace:
        return None
    if direct and plan.function is not None and not plan.takes_ctx:
        return _function(plan, plan.function)
    return Delegate(_DELEGATE, runner(plan, on_arrays=on_arrays))


def _native(plan: Plan, given: Sequence[Any], out: Any) -> Native | None:
    schema = plan.schema
    if out is not None and (len(schema.outputs) > 1 or not arrays.is_contiguous(out)):
        return None
    targets = given_targets(schema, given, out)
    check_targets(plan, targets, given)
    recipes, outputs = [], []
    for source, target, specs in zip(schema.inplace, targets, plan.outputs, strict=True):
        parameter = len(schema.parameters) if source is None else source
        recipes.append(specs if target is None else parameter)
        outputs.append(specs if target is None else target)
    fresh = [each for each in flatten(outputs) if type(each) is Spec]
    if len(flatten((*given, *outputs))) > MOST_TENSORS or any(
        math.prod(shape) * dtype.itemsize >= arrays.CACHED_HOST_BYTES for dtype, shape in fresh
    ):
        return None
    return native_script(_NATIVE, plan, given, outputs, tuple(recipes))


def native_script(
    tag: int, plan: Plan, inputs: Sequence[Any], outputs: list[Any], recipes: tuple[Any, ...]
) -> Native:
    name = plan.schema.name

    def fail(status: int, message: bytes) -> NoReturn:
        raise kernel_error(name, status, message)

    frame, _ = describe(Call(name, plan.device, plan.dtype, inputs, outputs, ()))
    addresses = address(plan.loaded.pointer), address(frame.pointer)
    return Native(
        tag, *addresses, frame.record_size, recipes, fail, from_dlpack_type, (plan, frame)
    )


def _function(plan: Plan, function: Callable[..., Any]) -> Function:
    count = len(plan.schema.inputs)

    def accept(returned: Any, values: list[Any]) -> Any:
        return as_result(accept_returned(plan, returned, values[:count]))

    only = plan.outputs[0] if len(plan.outputs) == 1 else None
    kwnames = tuple(map(sys.intern, plan.schema.parameters[count:]))
    return Function(_FUNCTION, function, kwnames, only if type(only) is Spec else None, accept)
