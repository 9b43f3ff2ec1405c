"""Finding devices by name, among the backends that plugins have registered."""

import copyreg
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Protocol

from opsdk.dtypes import HostArray
from opsdk.errors import InvalidArgumentError, InvalidTypeError, UnavailableError
from opsdk.runtime.backend import Backend
from opsdk.runtime.device import Device


class Driver:
    """A registered backend, whose devices are opened when first asked for."""

    def __init__(self, backend: Backend) -> None:
        self.failure = ""
        self._backend = backend
        self._devices: list[Device] | None = None
        self._lock = threading.Lock()

    def devices(self) -> list[Device]:
        if self._devices is None:
            with self._lock:
                if self._devices is None:
                    self._devices = self._open()
        return self._devices

    def _open(self) -> list[Device]:
        try:
            found = self._backend.devices()
            return [Device(self._backend.name, index, each) for index, each in enumerate(found)]
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"
            return []


class Plugins(Protocol):
    """What the runtime needs to know of plugins."""

    @property
    def drivers(self) -> Mapping[str, Driver]: ...

    def failures(self) -> Iterable[str]:
        """A line for each plugin that did not load."""

    def to_numpy(self, value: object) -> HostArray | None:
        """A framework's tensor as an array, or None if no adapter knows it."""


def _unwired() -> Plugins:
    raise UnavailableError("opsdk has not finished importing")


discover: Callable[[], Plugins] = _unwired  # opsdk/__init__.py sets it.


def devices() -> list[Device]:
    """Every device of every working backend, the host first."""
    return [each for driver in discover().drivers.values() for each in driver.devices()]


def device(name: str | Device) -> Device:
    """Find a device by a name such as "cpu" or "npu:1". "npu" means "npu:0"."""
    if isinstance(name, Device):
        return name
    if not isinstance(name, str):
        raise InvalidTypeError(f'expected a device or a name such as "npu:0", received {name!r}')
    parsed = re.fullmatch(r"(\w+)(?::([0-9]{1,9}))?", name)
    driver = discover().drivers.get(parsed[1]) if parsed else None
    if parsed and driver:
        index, found = int(parsed[2] or 0), driver.devices()
        if index < len(found):
            return found[index]
        if driver.failure:
            raise UnavailableError(f"the backend {parsed[1]} did not start: {driver.failure}")
    present = ", ".join(map(str, devices())) or "none"
    raise InvalidArgumentError(
        _with_failures(f"there is no device {name!r}; the devices are {present}")
    )


copyreg.pickle(Device, lambda each: (device, (str(each),)))  # A device is stored as its name.


@cache
def host() -> Device:
    """The device on which NumPy's arrays live."""
    for driver in discover().drivers.values():
        for candidate in driver.devices():
            if candidate.is_host:
                return candidate
    raise UnavailableError(_with_failures("no plugin provides the host device; reinstall opsdk"))


def _with_failures(message: str) -> str:
    return "\n".join([message, *discover().failures()])
