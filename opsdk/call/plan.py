"""Plans: all that follows from the device, dtypes and shapes of a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import (
    Layout,
    ProgramKernel,
    Registration,
    Request,
    select,
    supported_dtypes,
)
from opsdk.declare.python_kernel import PythonKernel
from opsdk.declare.schema import Schema
from opsdk.dtypes import DType, as_dtype
from opsdk.errors import InvalidArgumentError, UnimplementedError
from opsdk.runtime import lookup
from opsdk.runtime.call import Spec, flatten, map_slot, members
from opsdk.runtime.device import Device
from opsdk.runtime.tensor import check_dtype

_UNKNOWN = Spec(as_dtype("float32"), (-1,))


@dataclass(frozen=True, slots=True)
class Plan:
    """It holds no data, so calls and threads share it."""

    schema: Schema
    device: Device
    dtype: DType
    outputs: tuple[Any, ...]
    """For each slot a `Spec`, a list of them, or None."""
    layout: Layout
    has_unsized: bool
    """Whether only the kernel can tell the size of some output, so that the call waits for it."""
    is_empty: bool
    """Whether every output is empty, so that the kernel is skipped."""
    loaded: Any = None
    """The program, as the device loaded it. A Python kernel has a function in its place."""
    function: Callable[..., Any] | None = None
    takes_ctx: bool = False
    promised: tuple[Any, ...] | None = None
    """What the outputs that a program allocates must be like, or None if they may be anything."""


class MissingKernelError(UnimplementedError):
    """The one failure that `opsdk.fallback` mends."""


def spec_of(array: Any) -> Spec:
    dtype = array.dtype
    return Spec(dtype if dtype.isnative else as_dtype(dtype), array.shape)


def specs_of(slots: Sequence[Any]) -> list[Any]:
    return [map_slot(spec_of, slot) for slot in slots]


def make_plan(
    declaration: Declaration,
    kernels: Sequence[Registration],
    device: Device,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    lead: int | None,
) -> Plan:
    schema = declaration.schema
    overruled = _overrules_inference(kernels, device, inputs, lead)
    outputs = _unknown(schema, inputs) if overruled else declaration.inference(inputs, attrs, lead)
    specs: list[Spec] = flatten(outputs)
    leaders = specs if lead is None else members(inputs[lead])
    if not leaders:
        raise InvalidArgumentError("the call has no tensor to take a dtype from")
    dtype = leaders[0].dtype

    chosen = select(kernels, device, dtype)
    if chosen is None:
        raise MissingKernelError(_missing_kernel(kernels, device, dtype))
    for spec in specs:
        check_dtype(device, spec.dtype)
    kernel = chosen.kernel
    promised = None if overruled else tuple(outputs)
    if kernel.allocates_outputs:
        pairs = zip(outputs, schema.inplace, strict=True)
        outputs = [map_slot(_unsized, slot) if source is None else slot for slot, source in pairs]
    facts = (schema, device, dtype, tuple(outputs), chosen.layout)
    has_unsized = kernel.allocates_outputs or any(-1 in spec.shape for spec in specs)
    is_empty = not has_unsized and all(0 in spec.shape for spec in specs)

    if isinstance(kernel, PythonKernel):
        function = kernel.bind(schema, dtype)
        return Plan(*facts, has_unsized, is_empty, None, function, kernel.names("ctx"))
    format = chosen.format_for(device)
    assert isinstance(kernel, ProgramKernel)
    assert format is not None
    program = kernel.program(Request(format, schema, dtype, inputs, outputs))
    return Plan(*facts, has_unsized, is_empty, device._load(program), promised=promised)


def _overrules_inference(
    kernels: Sequence[Registration], device: Device, inputs: Sequence[Any], lead: int | None
) -> bool:
    if not any(each.kernel.overrules_inference for each in kernels):
        return False
    chosen = select(kernels, device, (_UNKNOWN if lead is None else members(inputs[lead])[0]).dtype)
    return chosen is not None and chosen.kernel.overrules_inference


def _unknown(schema: Schema, inputs: Sequence[Any]) -> list[Any]:
    return [
        inputs[source] if source is not None else [_UNKNOWN] if slot.vec else _UNKNOWN
        for slot, source in zip(schema.outputs, schema.inplace, strict=True)
    ]


def _unsized(spec: Spec) -> Spec:
    return Spec(spec.dtype, (-1,) * max(len(spec.shape), 1))


def _missing_kernel(kernels: Sequence[Registration], device: Device, dtype: DType) -> str:
    support = {each.kind: supported_dtypes(kernels, each) for each in lookup.devices()}
    kinds: dict[str, list[str]] = {}
    for kind, dtypes in support.items():
        if dtypes:
            kinds.setdefault(str(dtypes), []).append(kind)
    for each in kernels:
        if each.device not in (None, *support):
            kinds.setdefault(str(each.dtypes), []).append(f"{each.device} (which has no device)")
    existing = "; ".join(f"{dtypes} on {', '.join(names)}" for dtypes, names in kinds.items())
    message = f"no kernel for {dtype} on {device}. It has {existing or 'none: add SetKernelFn'}"
    host = lookup.host()
    if not device.is_host and dtype in support[host.kind]:
        message += f'. To run it there, use `with opsdk.fallback("{host}"):`'
    return message
