"""A simulated GPU, which runs CUDA C++ as well as C. It shows correctness, and not speed."""

import opsdk
from opsdk.simulator import SimulatedBackend
from opsdk_gpu.kernels import KERNELS


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    backend = SimulatedBackend("gpu", description="simulated GPU", runs_cuda=True)
    registry.add_backend(backend, yields=True)
    for name, kernel, layout in KERNELS:
        registry.add_kernel(name, "gpu", kernel, layout=layout)
