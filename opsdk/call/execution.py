"""Carrying out a plan: lay out the inputs, allocate, launch, and deliver."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

from opsdk.call.plan import Plan, spec_of
from opsdk.call.results import accept_returned, check_allocated
from opsdk.call.targets import check_fit
from opsdk.dtypes import as_dtype
from opsdk.errors import ResourceExhaustedError
from opsdk.runtime import arrays
from opsdk.runtime.call import Call, Spec, flatten, map_slot, members
from opsdk.runtime.device import Device
from opsdk.runtime.shapes import checked_nbytes
from opsdk.runtime.tensor import allocate, check_dtype


class Context:
    """What a Python kernel gets as `ctx`. A kernel that fills `outputs` may return nothing."""

    __slots__ = ("_allocate", "_outputs", "device", "stream")

    def __init__(self, device: Device, allocate: Callable[[], tuple[Any, ...]]) -> None:
        self.device = device
        self.stream = device.current_stream()
        self._allocate = allocate
        self._outputs: tuple[Any, ...] | None = None

    @property
    def outputs(self) -> tuple[Any, ...]:
        """The outputs, allocated as inferred. One whose size depends on the data is None."""
        if self._outputs is None:
            self._outputs = self._allocate()
        return self._outputs

    def empty(self, shape: int | Iterable[int], dtype: object) -> Any:
        """An uninitialised array on the device."""
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        checked = as_dtype(dtype)
        check_dtype(self.device, checked)
        checked_nbytes(sizes, checked)
        return arrays.empty(self.device, checked, sizes)


def execute(
    plan: Plan, inputs: Sequence[Any], attrs: Sequence[Any], targets: Sequence[Any] | None = None
) -> Sequence[Any]:
    """Return the outputs. One that has a target, which has been checked, is left in it."""
    if plan.device.is_host and not plan.is_empty:
        inputs = [map_slot(lambda array: _laid_out(plan, array), slot) for slot in inputs]
    usable = None if targets is None else _usable_targets(plan, targets, inputs)
    if plan.is_empty:
        outputs: Sequence[Any] = _allocate(plan, usable)
    elif plan.function is None:
        outputs = _run_program(plan, inputs, attrs, usable)
    else:
        outputs = run_function(plan, inputs, attrs, lambda: _sized_outputs(plan, usable))
    return outputs if targets is None else deliver(plan, outputs, targets)


def suits(plan: Plan, array: Any) -> bool:
    """Whether the kernel can take this array as it is."""
    if not plan.device.is_host:
        return True
    if plan.layout == "contiguous":
        return arrays.is_contiguous(array)
    return plan.function is not None or arrays.is_addressable(array)


def _laid_out(plan: Plan, array: Any) -> Any:
    if suits(plan, array):
        return array
    return arrays.clone(array) if plan.layout == "contiguous" else arrays.make_addressable(array)


def _usable_targets(plan: Plan, targets: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """For each output, the array that the kernel may write directly, if there is one."""
    elementwise = plan.layout == "elementwise"
    read = flatten(inputs)

    def usable(array: Any) -> Any:
        if plan.device.is_host and not (
            arrays.is_contiguous(array) or (elementwise and suits(plan, array))
        ):
            return None
        shared = [other for other in read if arrays.overlaps(array, other)]
        safe = all(elementwise and arrays.coincides(array, other) for other in shared)
        return array if safe else None

    return [
        map_slot(usable, target) if source is None else inputs[source]
        for source, target in zip(plan.schema.inplace, targets, strict=True)
    ]


def _output(device: Device, spec: Any, existing: Any = None) -> Any:
    if type(spec) is list:
        return list(map(_output, repeat(device), spec, existing or repeat(None)))
    if spec is None or -1 in spec.shape:
        return spec
    if existing is not None:
        return existing
    return (arrays.empty if device.is_host else allocate)(device, spec.dtype, spec.shape)


def _allocate(plan: Plan, usable: Sequence[Any] | None) -> list[Any]:
    try:
        if usable is None:
            return [_output(plan.device, spec) for spec in plan.outputs]
        return list(map(_output, repeat(plan.device), plan.outputs, usable))
    except ResourceExhaustedError as error:
        raise ResourceExhaustedError(f"{plan.schema.name}: {error}") from None


def _run_program(
    plan: Plan, inputs: Sequence[Any], attrs: Sequence[Any], usable: Sequence[Any] | None
) -> list[Any]:
    call = Call(plan.schema.name, plan.device, plan.dtype, inputs, _allocate(plan, usable), attrs)
    stream = plan.device.current_stream()
    stream._launch(plan.loaded, call)
    if plan.has_unsized:
        stream.synchronize()
        check_allocated(plan, call.outputs)
    return call.outputs


def _sized_outputs(plan: Plan, usable: Sequence[Any] | None) -> tuple[Any, ...]:
    outputs = _allocate(plan, usable)
    if plan.has_unsized:
        return tuple(
            map_slot(lambda each: None if type(each) is Spec else each, slot) for slot in outputs
        )
    return tuple(outputs)


def run_function(
    plan: Plan, inputs: Sequence[Any], attrs: Sequence[Any], allocate: Callable[[], tuple[Any, ...]]
) -> Sequence[Any]:
    """Call a Python kernel. `allocate` makes `ctx.outputs`, if the kernel asks for them."""
    assert plan.function is not None
    schema = plan.schema
    keywords = dict(zip(schema.parameters[len(inputs) :], attrs, strict=True)) if attrs else {}
    if not plan.takes_ctx:
        return accept_returned(plan, plan.function(*inputs, **keywords), inputs)

    ctx = keywords["ctx"] = Context(plan.device, allocate)
    returned = plan.function(*inputs, **keywords)
    filled = ctx._outputs
    if filled is None or plan.has_unsized:
        return accept_returned(plan, returned, inputs)
    if returned is None or returned is filled or (len(filled) == 1 and returned is filled[0]):
        return filled
    return accept_returned(plan, returned, inputs)


def deliver(plan: Plan, outputs: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
    """Copy outputs into their targets, unless they are there already."""
    moves: list[tuple[Any, Any]] = []
    for slot, output, target in zip(plan.schema.outputs, outputs, targets, strict=True):
        if target is not None:
            check_fit(slot.name, target, map_slot(spec_of, output))
            moves += zip(members(target), members(output), strict=True)
    for dst, src in moves:
        if dst is not src:
            arrays.copy_into(dst, src)
    return [
        output if target is None else target
        for output, target in zip(outputs, targets, strict=True)
    ]
