"""OpenCL devices, with the standard ops, elementwise and row kernels, and authors' OpenCL C."""

import opsdk
from opsdk_opencl.kernels import KERNELS
from opsdk_opencl.programs import launch

__all__ = ["launch"]


class OpenClBackend(opsdk.Backend):
    name = "opencl"

    def devices(self) -> list[opsdk.BackendDevice]:
        from opsdk_opencl import device, rows  # pyopencl is slow to import.

        return [rows.RowDevice(each) for each in device.find_devices()]


@opsdk.hookimpl
def opsdk_register(registry: opsdk.Registry) -> None:
    registry.add_backend(OpenClBackend())
    for name, kernel, layout in KERNELS:
        registry.add_kernel(name, OpenClBackend.name, kernel, layout=layout)
