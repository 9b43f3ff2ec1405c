"""What is left for Python to do when the fast path has found the plan, but cannot carry it out."""

from collections.abc import Callable
from typing import Any, TypeAlias

from opsdk.core.execution import execute
from opsdk.core.plan import Plan
from opsdk.core.wrapping import as_result, as_tensors
from opsdk.runtime.call import map_slot
from opsdk.runtime.tensor import Tensor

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

    return run_on_arrays if on_arrays else run_on_tensors


def _unwrapped(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value
