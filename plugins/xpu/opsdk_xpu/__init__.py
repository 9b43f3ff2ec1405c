"""A simulated XPU, whose vendor's functions take a context and return a status code."""

import opsdk
from opsdk.simulator import SimulatedBackend
from opsdk_xpu.api import (
    Context,
    Status,
    add_n,
    broadcast_equal,
    broadcast_greater_equal,
    broadcast_greater_than,
    broadcast_less_equal,
    broadcast_less_than,
    broadcast_not_equal,
    check,
    numel,
    tile,
    tile_grad,
)
from opsdk_xpu.kernels import KERNELS

__all__ = [
    "Context",
    "Status",
    "add_n",
    "broadcast_equal",
    "broadcast_greater_equal",
    "broadcast_greater_than",
    "broadcast_less_equal",
    "broadcast_less_than",
    "broadcast_not_equal",
    "check",
    "numel",
    "tile",
    "tile_grad",
]


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    registry.add_backend(SimulatedBackend("xpu", description="simulated XPU"))
    for name, kernel, layout in KERNELS:
        registry.add_kernel(name, "xpu", kernel, layout=layout)
