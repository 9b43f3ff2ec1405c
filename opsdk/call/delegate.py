"""What is left for Python to do when the fast path has found the plan, but cannot carry it out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from opsdk.call.arguments import adapt, is_number, number_as_array, placed
from opsdk.call.execution import execute, run_function
from opsdk.call.plan import Plan, specs_of
from opsdk.call.wrapping import as_result, as_tensors
from opsdk.errors import OpError, ResourceExhaustedError
from opsdk.runtime.call import Call, Spec, flatten, map_slot
from opsdk.runtime.tensor import Tensor

if TYPE_CHECKING:
    from opsdk.call.op import Op

Runner: TypeAlias = Callable[[list[Any], list[Any]], Any]


def runner(plan: Plan, *, on_arrays: bool) -> Runner:
    """A function from inputs with no LoD, and attrs, to the result of a call with no targets."""
    device = plan.device

    def run_on_arrays(inputs: list[Any], attrs: list[Any]) -> Any:
        return as_result(execute(plan, inputs, attrs))

    def run_on_tensors(inputs: list[Any], attrs: list[Any]) -> Any:
        if device.is_host:
            inputs = [map_slot(_unwrapped, slot) for slot in inputs]
        return as_result([as_tensors(slot, device) for slot in execute(plan, inputs, attrs)])

    only = plan.outputs[0] if len(plan.outputs) == 1 else None
    if type(only) is Spec and not (device.is_host or plan.has_unsized or plan.is_empty):
        return _device_runner(plan, only)
    return run_on_arrays if on_arrays else run_on_tensors


def _device_runner(plan: Plan, spec: Spec) -> Runner:
    """The usual call on a device, which has one output and no layouts to mend."""
    name, device, (dtype, shape) = plan.schema.name, plan.device, spec
    nbytes = math.prod(shape) * dtype.itemsize

    def allocate() -> tuple[Tensor]:
        try:
            return (Tensor(device, dtype, shape, device._allocate(nbytes)),)
        except ResourceExhaustedError as error:
            raise ResourceExhaustedError(f"{name}: {error}") from None

    def run_program(inputs: list[Any], attrs: list[Any]) -> Any:
        (output,) = allocate()
        call = Call(name, device, plan.dtype, inputs, [output], attrs)
        device.current_stream()._launch(plan.loaded, call)
        return output

    def run_python(inputs: list[Any], attrs: list[Any]) -> Any:
        (output,) = run_function(plan, inputs, attrs, allocate)
        return output if output is None or not output._lod else as_tensors(output, device)

    return run_program if plan.function is None else run_python


def number_runner(op: Op, given: list[Any], attrs: list[Any]) -> Runner | None:
    """A runner that makes tensors of the numbers and calls again, if that is the same call."""
    if all(map(is_number, flatten(given))):  # Their dtype would depend on their values.
        return None
    arguments = adapt(op.schema, given, None)
    device = arguments.device
    # A number is not the dispatch input by default, but the tensor that is made of it may be.
    plan = op._plan(device, arguments, attrs)
    again = op._plan(device, adapt(op.schema, arguments.inputs, None), attrs)
    if (again.dtype, again.outputs) != (plan.dtype, plan.outputs):
        return None
    specs = specs_of(arguments.inputs)

    def as_tensor(value: Any, spec: Any) -> Any:
        if type(value) is list:
            return list(map(as_tensor, value, spec))
        return placed(number_as_array(value, spec.dtype), device) if is_number(value) else value

    def run(inputs: list[Any], attrs: list[Any]) -> Any:
        try:
            tensors = as_tensor(inputs, specs)
        except OpError:
            return op._apply(inputs, attrs, None)  # It reports the number, or restates the call.
        return op(*tensors, *attrs)

    return run


def _unwrapped(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value
