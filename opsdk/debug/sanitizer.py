"""`opsdk.sanitize`: checking every call for faults of memory, and every stream for races.

A call runs twice, on fresh outputs. The first time, memory starts as one poison and ends at a guard
page. The second time, it starts as another and begins at one. The two results must agree.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opsdk.call.execution import deliver
from opsdk.call.interception import Invocation, Proceed, intercept
from opsdk.call.plan import Plan, spec_of
from opsdk.debug.fence import Fence
from opsdk.debug.guard import Guarded
from opsdk.debug.pages import Edge
from opsdk.debug.poison import poison_storage, poisoned_numpy
from opsdk.debug.races import RaceDetector
from opsdk.debug.snapshot import changed, element_name, filled_with, host_copies, host_copy, named
from opsdk.errors import SanitizerError
from opsdk.runtime import arrays
from opsdk.runtime.allocator import Storage
from opsdk.runtime.backend import Program
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import Call, flatten, map_slot
from opsdk.runtime.device import Device
from opsdk.runtime.stream import Stream
from opsdk.runtime.watch import Watcher, is_quiet, quietly, watching

_NAN = 0xFF  # In every floating type, so it spreads to all that is computed from it.
_TINY = 0xA5


class _Conditions(NamedTuple):
    plan: Plan
    edge: Edge
    poison: int


class _Result(NamedTuple):
    outputs: Sequence[Any]
    values: dict[str, Any]
    """A host copy of each output, by name."""

    def equals(self, other: "_Result") -> bool:
        pairs = zip(self.values.values(), other.values.values(), strict=False)
        return not any(changed(*pair).size for pair in pairs)


_conditions: ContextVar[_Conditions | None] = ContextVar("conditions", default=None)


def _c_function(device: Device, loaded: Any) -> CFunction | None:
    """The kernel behind what a device has loaded, if it is one of the C ABI."""
    sources = (program.source for program, each in list(device._loaded.items()) if each is loaded)
    source = loaded if isinstance(loaded, CFunction) else next(sources, None)
    return source if isinstance(source, CFunction) else None


class _Guards(Watcher):
    """Poisons what a kernel allocates, and guards what it launches."""

    def allocated(self, device: Device, storage: Storage, nbytes: int) -> None:
        conditions = _conditions.get()
        if conditions and not is_quiet.get():
            poison_storage(device, storage, nbytes, conditions.poison)

    def launching(self, stream: Stream, loaded: Any, call: Call) -> Any:
        function, conditions = _c_function(stream.device, loaded), _conditions.get()
        if function is None:
            return loaded
        if conditions is None:
            return stream.device._load(Program("c", Guarded(function)))
        plan = conditions.plan
        slots = (*plan.schema.inputs, *plan.schema.outputs) if call.name == plan.schema.name else ()
        guarded = Guarded(
            function, [conditions.edge], conditions.poison, [slot.name for slot in slots]
        )
        return stream.device._load(Program("c", guarded))


def _sanitized(races: RaceDetector, proceed: Proceed, invocation: Invocation) -> Sequence[Any]:
    plan, targets = invocation.plan, invocation.targets
    if plan.is_empty or is_quiet.get():
        return proceed(invocation)
    races.access(plan.device.current_stream(), plan.schema.name, invocation.inputs, targets or ())

    run = partial(_run, proceed, invocation)
    result = first = run("end", _NAN)
    if not (plan.function and plan.device.is_host and _shows_no_poison(first)):
        result = run("start", _TINY)
        if not result.equals(first):
            _check_written(plan, result, run)

    if targets is not None:
        with quietly():
            return deliver(plan, result.outputs, targets)
    return result.outputs


def _shows_no_poison(result: _Result) -> bool:
    """A Python kernel may have side effects, so it runs once if that settles the matter."""
    return all(
        array.dtype.kind not in "biu" and not np.isnan(array).any()
        for array in result.values.values()
    )


def _check_written(plan: Plan, second: _Result, run: Callable[[Edge, int], _Result]) -> None:
    """Two runs have differed. Raise if the poison was the cause, and not chance or alignment."""
    if not run("start", _TINY).equals(second):
        return
    control = run("start", _NAN)
    for slot, array in second.values.items():
        other = control.values[slot]
        positions = changed(array, other)
        if not positions.size:
            continue
        element = int(positions[0])
        where = element_name(slot, array.shape, element)
        if array.shape != other.shape:
            fault = f"the size of '{slot}' depends on memory that the kernel never set"
        elif filled_with(array, _TINY)[element] and filled_with(other, _NAN)[element]:
            fault = f"the kernel never wrote {where}"
        else:
            fault = f"{where} depends on memory that the kernel never set; nothing starts as zero"
        count = f" ({np.unique(positions).size} of {array.size} elements)"
        raise SanitizerError(
            f"{plan.schema.name}: {fault}{count}", "unwritten_output", slot, element
        )


def _run(proceed: Proceed, invocation: Invocation, edge: Edge, poison: int) -> _Result:
    """Run a call without touching its targets."""
    plan, schema = invocation.plan, invocation.plan.schema
    fences: list[Fence] = []
    with quietly():
        inputs, targets = _private_arguments(invocation, poison, fences)
    # Read-only pages do for a C kernel what a comparison must do for any other.
    is_guarded = plan.function is None and _c_function(plan.device, plan.loaded)
    watched = [None if n in schema.inplace or is_guarded else each for n, each in enumerate(inputs)]
    before = [(slot, each, _contents(each)) for slot, each in named(schema.inputs, watched)]

    token = _conditions.set(_Conditions(plan, edge, poison))
    try:
        with poisoned_numpy(poison):
            outputs = proceed(replace(invocation, inputs=inputs, targets=targets))
    finally:
        _conditions.reset(token)

    with quietly():
        plan.device.current_stream().synchronize()
        for fence in fences:
            fence.check(schema.name)
    for slot, array, contents in before:
        _check_unchanged(schema.name, slot, contents, _contents(array))
    return _Result(outputs, dict(named(schema.outputs, host_copies(outputs))))


def _private_arguments(
    invocation: Invocation, poison: int, fences: list[Fence]
) -> tuple[list[Any], list[Any] | None]:
    """Inputs and targets for one run. Where there can be no guard pages, they have fences."""
    plan, schema, device = invocation.plan, invocation.plan.schema, invocation.plan.device

    def fenced_output(slot: str, spec: Any, side: str = "output") -> Any:
        fences.append(Fence(device, spec, poison, side, slot))
        return fences[-1].tensor

    def fenced_input(slot: str, tensor: Any) -> Any:
        copy = fenced_output(slot, spec_of(tensor), "input")
        arrays.copy_into(copy, tensor)
        return copy

    inputs = list(invocation.inputs)
    targets: list[Any] = [None] * len(schema.outputs)
    needs_fences = not (device.is_host or "c" in device.formats)
    for index, slot in enumerate(schema.inputs):
        if needs_fences:
            inputs[index] = map_slot(partial(fenced_input, slot.name), inputs[index])
        elif index in schema.inplace:
            inputs[index] = map_slot(arrays.clone, inputs[index])
    for index, (slot, source) in enumerate(zip(schema.outputs, schema.inplace, strict=True)):
        if source is not None:
            targets[index] = inputs[source]
        elif needs_fences and not plan.has_unsized:
            targets[index] = map_slot(partial(fenced_output, slot.name), plan.outputs[index])
    return inputs, targets if flatten(targets) else None


def _contents(array: Any) -> Any:
    return host_copy(arrays.unbroadcast(array) if isinstance(array, np.ndarray) else array)


def _check_unchanged(name: str, slot: str, before: Any, after: Any) -> None:
    positions = changed(before, after)
    if positions.size:
        element = int(positions[0])
        raise SanitizerError(
            f"{name}: the kernel changed the input {element_name(slot, before.shape, element)} "
            f"from {before.flat[element]} to {after.flat[element]}; "
            "leave it alone, or declare it with SetInplaceMap",
            "input_modified",
            slot,
            element,
        )


class _Switch:
    """One sanitizer serves all blocks that are open, in any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._hooks = ExitStack()

    def on(self) -> None:
        with self._lock:
            self._blocks += 1
            if self._blocks == 1:
                races = RaceDetector()
                self._hooks.enter_context(watching(races))
                self._hooks.enter_context(watching(_Guards()))
                self._hooks.enter_context(intercept(partial(_sanitized, races)))

    def off(self) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._hooks.close()


switch = _Switch()


@contextmanager
def sanitize() -> Iterator[None]:
    """Within the block, a fault in any thread's call raises `SanitizerError`.

    It finds reads and writes out of bounds, modified inputs, unwritten outputs, use after free,
    crashes, and missing waits between streams. OPSDK_SANITIZE=1 turns it on for a whole program.

    ```python
    with opsdk.sanitize():
        y = op(x)
    ```
    """
    switch.on()
    try:
        yield
    finally:
        switch.off()
