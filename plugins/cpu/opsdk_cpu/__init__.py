"""The host as a backend, with the standard ops in NumPy."""

import opsdk
from opsdk_cpu.backend import CpuBackend
from opsdk_cpu.kernels import KERNELS


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    registry.add_backend(CpuBackend())
    for name, kernel, layout in KERNELS:
        registry.add_kernel(name, CpuBackend.name, kernel, layout=layout)
