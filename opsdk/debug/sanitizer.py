"""`opsdk.sanitize`: checking every call for faults of memory, and every stream for races.

A call runs twice, on fresh outputs. The first time, memory starts as one poison and ends at a guard
page. The second time, it starts as another and begins at one. The two results must agree.
Before its first run, a C kernel also runs with the probes of `probes/`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from opsdk._call import Storage
from opsdk.call.op import Invocation, invoke
from opsdk.call.plan import Plan
from opsdk.call.targets import deliver
from opsdk.debug.evidence import Point, current_request, probing
from opsdk.debug.guard import Guarded
from opsdk.debug.pages import Edge
from opsdk.debug.poison import Fence, poison_storage, poisoned_numpy
from opsdk.debug.races import RaceDetector
from opsdk.debug.snapshot import changed, element_name, filled_with, host_copy, named
from opsdk.dtypes import HostArray
from opsdk.errors import SanitizerError, about, named_errors
from opsdk.runtime import arrays
from opsdk.runtime.arrays import Array
from opsdk.runtime.backend import Call, Program
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.device import Device, Stream, allocate, launch, load
from opsdk.runtime.flat import Flat
from opsdk.runtime.hooks import quietly
from opsdk.runtime.shapes import Spec, spec_of

Proceed: TypeAlias = Callable[[Invocation], Flat[Array]]

_NAN = 0xFF  # In every floating type, so it spreads to all that is computed from it.
_TINY = 0xA5


class _Conditions(NamedTuple):
    plan: Plan
    edge: Edge
    poison: int
    poison_reads: list[Point]


class _Result(NamedTuple):
    outputs: Flat[Array]
    values: dict[str, HostArray]
    """A host copy of each output, by name."""

    def equals(self, other: "_Result") -> bool:
        pairs = zip(self.values.values(), other.values.values(), strict=False)
        return not any(changed(*pair).size for pair in pairs)


_conditions: ContextVar[_Conditions | None] = ContextVar("conditions", default=None)


def _c_function(device: Device, loaded: object) -> CFunction | None:
    """The kernel behind what a device has loaded, if it is one of the C ABI."""
    sources = (program.source for program, each in device.loaded.items() if each is loaded)
    source = loaded if isinstance(loaded, CFunction) else next(sources, None)
    return source if isinstance(source, CFunction) else None


def _poisoning(
    proceed: Callable[..., Storage], device: Device, nbytes: int, may_wait: bool = True
) -> Storage:
    storage = proceed(device, nbytes, may_wait)
    if conditions := _conditions.get():
        poison_storage(device, storage, nbytes, conditions.poison)
    return storage


def _guarding(proceed: Callable[..., None], stream: Stream, loaded: object, call: Call) -> None:
    if function := _c_function(stream.device, loaded):
        guarded = Guarded(function, current_request())
        if conditions := _conditions.get():
            schema = conditions.plan.schema
            slots = (*schema.inputs, *schema.outputs) if call.name == schema.name else ()
            names = [slot.name for slot in slots]
            guarded = replace(
                guarded,
                edges=[conditions.edge],
                poison=conditions.poison,
                slots=names,
                poison_reads=conditions.poison_reads,
            )
        loaded = load(stream.device, Program("c", guarded))
    proceed(stream, loaded, call)


def _sanitized(races: RaceDetector, proceed: Proceed, call: Invocation) -> Flat[Array]:
    plan, targets = call.plan, call.targets
    kernel = plan.load()
    if kernel.is_skipped:
        return proceed(call)
    written = targets.tensors if targets else ()
    races.access(plan.device.current_stream(), plan.schema.name, call.inputs, written)

    poison_reads: list[Point] = []
    run = partial(_run, proceed, call, poison_reads)
    result = first = run("end", _NAN)
    if not (kernel.function and plan.device.is_host and _shows_no_poison(first)):
        with probing(False):
            result = run("start", _TINY)
            if not result.equals(first):
                _check_written(plan, result, run, poison_reads)
    with quietly():
        return deliver(plan.schema, result.outputs, targets) if targets else result.outputs


def _shows_no_poison(result: _Result) -> bool:
    """A Python kernel may have side effects, so it runs once if that settles the matter."""
    return all(
        array.dtype.kind not in "biu" and not np.isnan(array).any()
        for array in result.values.values()
    )


def _check_written(
    plan: Plan, second: _Result, run: Callable[[Edge, int], _Result], poison_reads: list[Point]
) -> None:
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
        read = f"\nit reads such memory at {poison_reads[0]}" if poison_reads else ""
        error = SanitizerError(f"{fault}{count}{read}", "unwritten_output", slot, element)
        raise about(plan.schema.name, error)


def _run(
    proceed: Proceed, call: Invocation, poison_reads: list[Point], edge: Edge, poison: int
) -> _Result:
    """Run a call without touching its targets."""
    plan, schema = call.plan, call.plan.schema
    fences: list[Fence] = []
    with quietly():
        inputs, targets = _private_arguments(call, poison, fences)
    # Read-only pages do for a C kernel what a comparison must do for any other.
    function = plan.load().function is None and _c_function(plan.device, plan.load().program)
    is_guarded = function and not Guarded(function, current_request()).is_device
    slots = (None if n in schema.inplace or is_guarded else it for n, it in enumerate(inputs.slots))
    watched = named(schema.inputs, Flat(tuple(slots), inputs.tensors))
    before = {slot: _contents(array) for slot, array in watched.items()}

    token = _conditions.set(_Conditions(plan, edge, poison, poison_reads))
    try:
        with poisoned_numpy(poison):
            outputs = proceed(call._replace(inputs=inputs.tensors, targets=targets))
    finally:
        _conditions.reset(token)

    with quietly():
        plan.device.current_stream().synchronize()
        with named_errors(schema.name):
            for fence in fences:
                fence.check()
            for slot, array in watched.items():
                _check_unchanged(slot, before[slot], _contents(array))
    return _Result(outputs, named(schema.outputs, outputs.map(host_copy)))


def _private_arguments(
    call: Invocation, poison: int, fences: list[Fence]
) -> tuple[Flat[Array], Flat[Array] | None]:
    """Return inputs and targets for one run. They have fences if they can have no guard pages."""
    plan, schema, device = call.plan, call.plan.schema, call.plan.device
    needs_fences = not (device.is_host or "c" in device.formats)

    def fenced(spec: Spec, index: int, side: str = "output") -> Array:
        slot = (schema.inputs if side == "input" else schema.outputs)[index]
        fences.append(Fence(device, spec, poison, side, slot.name))
        return fences[-1].tensor

    def private(array: Array, index: int) -> Array:
        if not needs_fences:
            return arrays.clone(array) if index in schema.inplace else array
        arrays.copy_into(copy := fenced(spec_of(array), index, "input"), array)
        return copy

    inputs = Flat(plan.inputs.slots, list(map(private, call.inputs, plan.inputs.owners())))
    if not needs_fences or plan.load().has_unsized:
        return inputs, None
    fresh = zip(plan.outputs.nested(), schema.inplace, strict=True)
    specs = Flat.of(slot if source is None else None for slot, source in fresh)
    return inputs, Flat(specs.slots, list(map(fenced, specs.tensors, specs.owners())))


def _contents(array: Array) -> HostArray:
    return host_copy(arrays.unbroadcast(array) if isinstance(array, np.ndarray) else array)


def _check_unchanged(slot: str, before: HostArray, after: HostArray) -> None:
    positions = changed(before, after)
    if positions.size:
        element = int(positions[0])
        raise SanitizerError(
            f"the kernel changed the input {element_name(slot, before.shape, element)} "
            f"from {before.flat[element]} to {after.flat[element]}; "
            "leave it alone, or declare it with SetInplaceMap",
            "input_modified",
            slot,
            element,
        )


# One sanitizer serves all blocks that are open, in any thread.
_lock = threading.Lock()
_blocks = 0
_hooks = ExitStack()


def count_blocks(change: int) -> None:
    """Note that a block has opened or closed. The hooks are in place while any is open."""
    global _blocks
    with _lock:
        if not _blocks:
            races = RaceDetector()
            _hooks.enter_context(allocate.hooked(_poisoning))
            _hooks.enter_context(launch.hooked(_guarding))
            _hooks.enter_context(races.watching())
            _hooks.enter_context(invoke.hooked(partial(_sanitized, races)))
        _blocks += change
        if not _blocks:
            _hooks.close()


@contextmanager
def sanitize() -> Iterator[None]:
    """Within the block, a fault in any thread's call raises `SanitizerError`.

    It finds accesses out of bounds, modified inputs, unwritten outputs, unset variables, use after
    free, leaks, crashes, races in parallel loops and static memory, and missing waits between
    streams. OPSDK_SANITIZE=1 turns it on for a whole program.

    ```python
    with opsdk.sanitize():
        y = op(x)
    ```
    """
    count_blocks(1)
    try:
        yield
    finally:
        count_blocks(-1)
