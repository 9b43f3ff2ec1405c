"""Plans: all that follows from the device, dtypes and shapes of a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opsdk.core.declaration import Declaration
from opsdk.core.kernel import Layout, ProgramKernel, Registration, select, supported_dtypes
from opsdk.core.python_kernel import PythonKernel
from opsdk.core.schema import Schema
from opsdk.dtypes import DType, as_dtype
from opsdk.errors import InvalidArgumentError, UnimplementedError
from opsdk.runtime import lookup
from opsdk.runtime.call import Spec, flatten, map_slot, members
from opsdk.runtime.device import Device
from opsdk.runtime.tensor import check_dtype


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
    """Whether the size of some output depends on the data."""
    is_empty: bool
    """Whether every output is empty, so that the kernel is skipped."""
    loaded: Any = None
    """The program, as the device loaded it. A Python kernel has a function in its place."""
    function: Callable[..., Any] | None = None
    takes_ctx: bool = False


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
    outputs = declaration.inference(inputs, attrs, lead)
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
    facts = (schema, device, dtype, tuple(outputs), chosen.layout)
    has_unsized = any(-1 in spec.shape for spec in specs)
    is_empty = not has_unsized and all(0 in spec.shape for spec in specs)

    kernel = chosen.kernel
    if isinstance(kernel, PythonKernel):
        function = kernel.bind(schema, dtype)
        return Plan(*facts, has_unsized, is_empty, None, function, kernel.names("ctx"))
    format = chosen.format_for(device)
    assert isinstance(kernel, ProgramKernel)
    assert format is not None
    program = kernel.program(format, schema, dtype, inputs, outputs)
    return Plan(*facts, has_unsized, is_empty, device._load(program))


def _missing_kernel(kernels: Sequence[Registration], device: Device, dtype: DType) -> str:
    support = {each.kind: supported_dtypes(kernels, each) for each in lookup.devices()}
    kinds: dict[str, list[str]] = {}
    for kind, dtypes in support.items():
        if dtypes:
            kinds.setdefault(str(dtypes), []).append(kind)
    existing = "; ".join(f"{dtypes} on {', '.join(names)}" for dtypes, names in kinds.items())
    message = f"no kernel for {dtype} on {device}. It has {existing or 'none: add SetKernelFn'}"
    host = lookup.host()
    if not device.is_host and dtype in support[host.kind]:
        message += f'. To run it there, use `with opsdk.fallback("{host}"):`'
    return message
