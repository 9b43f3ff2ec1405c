"""Finding devices by name, among the backends that plugins have registered."""

import copyreg
import re
import threading
from collections.abc import Iterable, Mapping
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

    def devices(self, *, retry: bool = False) -> list[Device]:
        """With `retry`, a backend that did not start is asked again."""
        if self._devices is None or (retry and self.failure):
            with self._lock:
                if self._devices is None or (retry and self.failure):
                    self._devices, self.failure = self._open()
        return self._devices

    def _open(self) -> tuple[list[Device], str]:
        try:
            found = self._backend.devices()
            return [Device(self._backend.name, index, each) for index, each in enumerate(found)], ""
        except Exception as error:
            return [], f"{type(error).__name__}: {error}"


class Plugins(Protocol):
    """What the runtime needs to know of plugins."""

    @property
    def drivers(self) -> Mapping[str, Driver]: ...

    def failures(self) -> Iterable[str]:
        """A line for each plugin that did not load."""

    def to_numpy(self, value: object) -> HostArray | None:
        """A framework's tensor as an array, or None if no adapter knows it."""


class Discover(Protocol):
    def __call__(self, *, retry: bool = False) -> Plugins:
        """With `retry`, the plugins that failed to load get another chance."""


def _unwired(*, retry: bool = False) -> Plugins:
    raise UnavailableError("opsdk has not finished importing")


discover: Discover = _unwired  # opsdk/__init__.py sets it.


def devices() -> list[Device]:
    """Every device of every working backend, the host first."""
    drivers = discover(retry=True).drivers.values()
    return [each for driver in drivers for each in driver.devices(retry=True)]


def known_devices() -> list[Device]:
    """Return the devices without the cost of trying again what has failed."""
    return [each for driver in discover().drivers.values() for each in driver.devices()]


def device(name: str | Device) -> Device:
    """Find a device by a name such as "cpu" or "npu:1". "npu" means "npu:0"."""
    if isinstance(name, Device):
        return name
    if not isinstance(name, str):
        raise InvalidTypeError(f'expected a device or a name such as "npu:0", received {name!r}')
    parsed = re.fullmatch(r"(\w+)(?::([0-9]{1,9}))?", name)
    kind = parsed[1] if parsed else ""
    driver = discover().drivers.get(kind) or discover(retry=True).drivers.get(kind)
    if parsed and driver:
        index, found = int(parsed[2] or 0), driver.devices(retry=True)
        if index < len(found):
            return found[index]
        if driver.failure:
            raise UnavailableError(f"the backend {kind} did not start: {driver.failure}")
    present = ", ".join(map(str, known_devices())) or "none"
    raise InvalidArgumentError(
        _with_failures(f"there is no device {name!r}; the devices are {present}")
    )


copyreg.pickle(Device, lambda each: (device, (str(each),)))  # A device is stored as its name.


@cache
def host() -> Device:
    """The device on which NumPy's arrays live."""
    for retry in False, True:
        for driver in discover(retry=retry).drivers.values():
            for candidate in driver.devices(retry=retry):
                if candidate.is_host:
                    return candidate
    raise UnavailableError(_with_failures("no plugin provides the host device; reinstall opsdk"))


def _with_failures(message: str) -> str:
    return "\n".join([message, *discover().failures()])
