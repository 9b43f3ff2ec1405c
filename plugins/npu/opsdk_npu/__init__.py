"""A simulated NPU, whose vendor's ops are run by name through an `NpuOpRunner`."""

import opsdk
from opsdk.simulator import SimulatedBackend
from opsdk_npu.kernels import KERNELS
from opsdk_npu.runner import NpuOpRunner

__all__ = ["NpuOpRunner"]


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    registry.add_backend(SimulatedBackend("npu", description="simulated NPU"))
    for name, kernel, layout in KERNELS:
        registry.add_kernel(name, "npu", kernel, layout=layout)
