"""Running an op on another device when its own has no kernel."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from opsdk.errors import FallbackWarning
from opsdk.runtime import lookup
from opsdk.runtime.call_site import call_site
from opsdk.runtime.device import Device


@dataclass(frozen=True)
class Fallback:
    device: Device
    _warned: set[tuple[str, str]] = field(default_factory=set)

    def warn_once(self, name: str, device: Device) -> None:
        if (name, device.kind) not in self._warned:
            self._warned.add((name, device.kind))
            warnings.warn_explicit(
                f"{name}: no kernel on {device} for this call, so it falls back to {self.device}",
                FallbackWarning,
                *call_site(),
            )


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
