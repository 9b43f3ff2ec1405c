"""Running an op on another device when its own has no kernel."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from opsdk.call.binding import Arguments
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.call.targets import deliver
from opsdk.errors import FallbackWarning
from opsdk.runtime import lookup
from opsdk.runtime.arrays import Array, placed
from opsdk.runtime.call_site import call_site
from opsdk.runtime.conversion import as_array
from opsdk.runtime.device import Device
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import NUMBER_TYPES, Number


@dataclass(frozen=True)
class Fallback:
    device: Device
    _warned: set[tuple[str, str]] = field(default_factory=set)

    def take_over(
        self, find_plan: Callable[[Signature], Plan], arguments: Arguments
    ) -> tuple[Plan, list[Array | Number]]:
        """Return the plan for a call on this device, and copies of its operands there."""
        home = arguments.signature.device
        plan = find_plan(replace(arguments.signature, device=self.device))
        plan.load()
        name = plan.schema.name
        if (name, home.kind) not in self._warned:
            self._warned.add((name, home.kind))
            warnings.warn_explicit(
                f"{name}: no kernel on {home} for this call, so it falls back to {self.device}",
                FallbackWarning,
                *call_site(),
            )
        return plan, [
            each if isinstance(each, NUMBER_TYPES) else placed(as_array(each), self.device)
            for each in arguments.operands.tensors
        ]


def brought_back(
    plan: Plan, outputs: Flat[Array], home: Device, targets: Flat[Array] | None
) -> Flat[Array]:
    """Copy the outputs of a call that fell back to the device of its inputs."""
    moved = outputs.map(lambda array: placed(as_array(array), home))
    return moved if targets is None else deliver(plan.schema, moved, targets)


active: ContextVar[Fallback | None] = ContextVar("fallback", default=None)


@contextmanager
def fallback(device: str | Device) -> Iterator[None]:
    """Within the block, an op with no kernel for its inputs' device runs on `device`.

    Each such op warns once, and its result still arrives on the inputs' device.

    ```python
    with opsdk.fallback("cpu"):
        y = python_only_op(x_on_npu)
    ```
    """
    token = active.set(Fallback(lookup.device(device)))
    try:
        yield
    finally:
        active.reset(token)
