"""Simulated devices: deterministic, and as strict as hardware."""

from collections.abc import Collection

from opsdk.runtime import settings
from opsdk.runtime.backend import Backend, BackendDevice
from opsdk.simulator.memory import Memory
from opsdk.simulator.stream import SimulatedStream

_MOST_DEVICES = 64


class SimulatedDevice(BackendDevice):
    """A device with `memory` bytes of its own, which runs C kernels from queues."""

    formats: Collection[str] = ("c",)
    survives_fork = True

    def __init__(
        self, memory: int, description: str = "simulated", *, runs_cuda: bool = False
    ) -> None:
        if runs_cuda:
            self.formats = ("cu", *self.formats)
        self.memory = memory
        self.description = description
        self._memory = Memory(memory)

    def alloc(self, nbytes: int) -> int:
        return self._memory.alloc(nbytes)

    def free(self, handle: int) -> None:
        self._memory.free(handle)

    def address(self, handle: int) -> int:
        return self._memory.allocations[handle].address

    def stream(self) -> SimulatedStream:
        return SimulatedStream(self._memory)


class SimulatedBackend(Backend):
    """`count` simulated devices. OPSDK_<NAME>_DEVICES and OPSDK_<NAME>_MEMORY override both.

    With `runs_cuda`, they also run kernels that were built from a `.cu` file.
    """

    def __init__(
        self,
        name: str,
        *,
        count: int = 2,
        memory: int = 8 << 30,
        description: str = "simulated",
        runs_cuda: bool = False,
    ) -> None:
        self.name = name
        self._runs_cuda = runs_cuda
        self._count = count
        self._memory = memory
        self._description = description

    def devices(self) -> list[SimulatedDevice]:
        prefix = f"OPSDK_{self.name.upper()}"
        count = settings.count(f"{prefix}_DEVICES", self._count, range(_MOST_DEVICES + 1))
        memory = settings.size(f"{prefix}_MEMORY", self._memory)
        return [
            SimulatedDevice(memory, self._description, runs_cuda=self._runs_cuda)
            for _ in range(count)
        ]
