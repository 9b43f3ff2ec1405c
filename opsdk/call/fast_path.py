"""Python's side of the fast path in csrc/call/, which caches a plan for each kind of call.

The cache's key covers each tensor's kind, device, dtype, shape, strides, alignment and writability,
each Python number's type, and the attrs that inference names. C keeps to itself no call that has a
LoD, a target on a device, or a target that may overlap another argument.
"""

import math
import sys
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import numpy as np

from opsdk import _call
from opsdk.call.binding import Arguments, Parameters, bind
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.call.wrapping import as_tensors
from opsdk.declare.attrs import AttrValue
from opsdk.declare.declaration import Declaration
from opsdk.declare.warnings import Topic
from opsdk.dtypes import DType, traits
from opsdk.errors import CompileError, OpError, about
from opsdk.runtime import arrays, settings
from opsdk.runtime.arrays import Array
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import NUMBER_TYPES, Number
from opsdk.runtime.tensor import Tensor

_ATTR, _KEYED, _VEC, _WRITTEN = 8, 16, 32, 64


class NumberRule(NamedTuple):
    """Which Python numbers C may put in an array. csrc/call/shortcut.c lists these fields too."""

    position: int
    dtype: DType
    most: float = math.inf
    """A magnitude that a floating dtype surely holds. NumPy itself refuses a large integer."""
    least: float = 0.0
    """A magnitude that surely does not become zero."""
    whole: float = math.inf
    """A power of two, below which every integer is exact."""
    warned: Set[Topic] = frozenset()
    """Until `topic` is among these, a number that `least` or `whole` doubts is Python's."""
    topic: Topic = "number"


class Shortcut(NamedTuple):
    """As much of a plan as C needs. csrc/call/fast_path.h lists the fields in this order."""

    slots: Slots
    run: Callable[..., Flat[object] | None] | None
    """With no `function`, C calls `run(operands, attrs)`, which returns None to decline. After a
    Python kernel, it calls `run(inputs, returned)` unless that is just the array planned."""
    function: Callable[..., object] | None = None
    """The kernel, if it can have the caller's ndarrays as they are."""
    numbers: tuple[NumberRule, ...] = ()
    outputs: tuple[object, ...] = ()
    """For each slot its `Spec`s, or else the index of the parameter that is its target."""
    attr_names: tuple[str, ...] = ()
    # The rest is for a C kernel.
    address: int | None = None
    attr_kinds: bytes = b""
    name: str = ""
    device: Device | None = None
    dlpack_device: tuple[int, int] | None = None
    dtype: DType | None = None


def accelerate(op_class: type[_call.FastOp]) -> None:
    if settings.FAST_PATH:
        _call.accelerate(op_class)


def binding_table(
    declaration: Declaration, parameters: Parameters
) -> tuple[tuple[str, ...], tuple[object, ...], bytes, int, int, int]:
    """Return what C needs to match a call's arguments to the parameters."""
    schema, keyed = declaration.schema, declaration.inference.attrs
    roles = [
        *(_VEC * it.vec + _WRITTEN * (n in schema.inplace) for n, it in enumerate(schema.inputs)),
        *(_ATTR + attr.kind + _KEYED * (attr.name in keyed) for attr in schema.attrs),
        *[_WRITTEN] * schema.takes_out,
    ]
    names = tuple(map(sys.intern, parameters.names))
    counts = parameters.positional, len(schema.inputs), len(schema.attrs)
    return names, parameters.defaults, bytes(roles), *counts


def find_shortcut(
    declaration: Declaration,
    find_plan: Callable[[Signature], Plan],
    inputs: list[object],
    attrs: list[object],
    out: object,
) -> Shortcut | None:
    """Return the shortcut for calls like this one, or None if they need all of Python's path."""
    if declaration.schema.lod_owners:
        return None
    try:
        arguments = bind(declaration, inputs, attrs, out)
        if [isinstance(each, NUMBER_TYPES) for each in arguments.given.tensors] == [True]:
            return None  # The dtype of a number that stands alone depends on its value.
        plan = find_plan(arguments.signature)
        plan.load()
        if arguments.targets is not None:
            plan.check_targets(arguments.targets, arguments.operands)
    except CompileError as error:  # A second build would take as long to say the same.
        raise about(declaration.schema.name, error) from None
    except OpError:
        return None  # The call goes to `Op.apply`, which restates it or reports it.
    shortcut = _straight_to_kernel(declaration, plan, arguments)
    if shortcut is None and arguments.targets is None:
        return Shortcut(arguments.operands.slots, _runner(plan, arguments))
    return shortcut


def _straight_to_kernel(
    declaration: Declaration, plan: Plan, arguments: Arguments
) -> Shortcut | None:
    schema, kernel, operands = plan.schema, plan.load(), arguments.operands
    tensors = [each for each in operands.tensors if not isinstance(each, NUMBER_TYPES)]
    if arguments.has_tensors or kernel.is_skipped or plan.inputs.slots != operands.slots:
        return None
    if plan.converts or not all(map(plan.takes, tensors)):
        return None
    numbers = tuple(
        _number_rule(declaration, position, spec.dtype)
        for position, spec in enumerate(plan.inputs.tensors)
        if isinstance(operands.tensors[position], NUMBER_TYPES)
    )
    outputs: list[object] = [*plan.allocations.nested()]
    targets = arguments.targets
    if kernel.function is not None and not kernel.takes_ctx and targets is None:
        names = tuple(map(sys.intern, schema.attr_names))
        return Shortcut(
            operands.slots, plan.accept, kernel.function, numbers, tuple(outputs), names
        )
    if not isinstance(function := kernel.program, CFunction):
        return None
    if kernel.has_unsized and plan.checks_allocations:
        return None

    for index, source in enumerate(schema.inplace):
        if targets is None or targets.slots[index] is None:
            sizes = (math.prod(it.shape) * it.dtype.itemsize for it in plan.allocations.slot(index))
            if max(sizes, default=0) >= arrays.CACHED_HOST_BYTES:
                return None
        elif source is not None:
            outputs[index] = source
        elif (
            len(outputs) > 1
            or kernel.has_unsized
            or not all(map(arrays.is_contiguous, targets.tensors))
        ):
            return None
        else:
            outputs[index] = len(schema.parameters)
    launch = function.address, function.attr_kinds, schema.name
    place = plan.device, plan.device.dlpack_device, plan.dtype
    return Shortcut(operands.slots, None, function, numbers, tuple(outputs), (), *launch, *place)


def _number_rule(declaration: Declaration, position: int, dtype: DType) -> NumberRule:
    if traits(dtype).kind in ("bool", "int"):
        return NumberRule(position, dtype)
    if traits(dtype).name == "bfloat16":
        most, least, whole = 3e38, 2.0**-133, 2.0**8
    else:
        info = np.finfo(dtype)
        most, least, whole = float(info.max), float(info.smallest_subnormal), 2 / float(info.eps)
    if declaration.rounds_numbers:
        return NumberRule(position, dtype, most)
    return NumberRule(position, dtype, most, least, whole, declaration.warnings.given)


def _runner(plan: Plan, arguments: Arguments) -> Callable[..., Flat[object] | None]:
    wraps = arguments.has_tensors and plan.device.is_host
    if plan.takes_operands and not wraps:
        return plan.run

    def run(operands: Sequence[Array | Number], attrs: Sequence[AttrValue]) -> Flat[object] | None:
        if wraps:
            operands = [each.numpy() if isinstance(each, Tensor) else each for each in operands]
        try:
            inputs = plan.admit(operands)
        except OpError:
            return None
        outputs = plan.run(inputs, attrs)
        return as_tensors(outputs, plan.device) if wraps else outputs

    return run
