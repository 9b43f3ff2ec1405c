"""Launches for the handler in csrc/xla/, which reads their words by position."""

import math
import secrets
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from opsdk import _replay, _xla
from opsdk._native import ffi, lib
from opsdk.call.plan import Plan
from opsdk.call.replay import MOST_TENSORS
from opsdk.declare.schema import find_slot
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import join, owners, split
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import Call, Spec, flatten
from opsdk.runtime.frame import address, describe

TARGET = "opsdk"

_PROCESS = secrets.randbits(63)

jax.ffi.register_ffi_target(
    TARGET,
    _xla.connect(
        _PROCESS, address(ffi.addressof(lib, "opsdk_invoke")), _replay.suspensions_address()
    ),
    platform="cpu",
)

# They last as long as the process: XLA does not say when the last run of a program has ended.
_launches: dict[object, "Launch"] = {}


def can_launch(plan: Plan, inputs: Sequence[Any]) -> bool:
    """Whether the kernel is C that fills outputs which XLA has allocated."""
    return (
        isinstance(plan.loaded, CFunction)
        and not (plan.has_unsized or plan.is_empty)
        and len(flatten((*inputs, *plan.outputs))) <= MOST_TENSORS
    )


def launch_for(call: FlatCall, plan: Plan, inputs: Sequence[Any]) -> "Launch":
    key = call, tuple(flatten(inputs))
    return _launches.get(key) or _launches.setdefault(key, Launch(call, plan, inputs))


class Launch:
    """A C kernel, with all of its call but the addresses. `inputs` has a `Spec` for each tensor."""

    def __init__(self, call: FlatCall, plan: Plan, inputs: Sequence[Any]) -> None:
        schema, form = plan.schema, split(inputs)[0]
        self._call, self._plan, self._inputs = call, plan, inputs
        frame, _ = describe(Call(schema.name, plan.device, plan.dtype, inputs, [*plan.outputs], ()))
        attrs, referents = plan.loaded._pack(call.attrs)
        self._referents = frame, attrs, referents

        slots = owners(form)
        lods = [
            (operand, (inputs[owner].shape or [-1])[0])
            for operand, slot in enumerate(schema.inputs[index] for index in slots)
            if slot.lod and (owner := find_slot(schema.inputs, slot.primal)) is not None
        ]
        self.words = np.array(
            [
                _PROCESS,
                address(plan.loaded.pointer),
                address(frame.pointer),
                frame.record_size,
                address(attrs),
                len(call.attrs),
                id(self),
                len(lods),
                *(word for lod in lods for word in lod),
            ],
            np.int64,
        )

        positions = join(form, range(len(slots)))
        results = join(split(plan.outputs)[0], range(len(flatten(plan.outputs))))
        self.aliases = {
            operand: result
            for source, output in zip(schema.inplace, results, strict=True)
            if source is not None
            for operand, result in zip(flatten([positions[source]]), flatten([output]), strict=True)
        }
        """For each operand that the kernel updates, the result that is the same buffer."""

    def __call__(self, addresses: bytes) -> bytes | None:
        """Make the call in Python, for a profiler to see or for an error to be explained."""
        inputs, outputs = flatten(self._inputs), self._plan.outputs
        pairs = zip(memoryview(addresses).cast("P"), [*inputs, *flatten(outputs)], strict=True)
        arrays = [_array_at(*pair) for pair in pairs]
        given = flatten(join(self._call.form, inputs))  # Its numbers are among the operands too.
        tensors = [array for each, array in zip(given, arrays, strict=False) if type(each) is Spec]
        try:
            results = self._call.run_as_inferred(tensors, outputs)
        except Exception as error:
            return f"{type(error).__name__}: {error}".encode(errors="replace")
        for target, result in zip(arrays[len(inputs) :], results, strict=True):
            np.copyto(target, result)
        return None


def _array_at(start: int, spec: Spec) -> NDArray[Any]:
    memory = ffi.buffer(ffi.cast("char *", start), math.prod(spec.shape) * spec.dtype.itemsize)
    return np.frombuffer(memory, np.uint8).view(spec.dtype).reshape(spec.shape)
