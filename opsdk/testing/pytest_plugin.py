"""Fixtures for testing ops and backends. pytest loads this wherever opsdk is installed.

```python
def test_conformance(conformance_check):  # pytest --opsdk-device mydev
    conformance_check()

def test_my_op(device, dtype): ...
```
"""

from collections.abc import Callable, Iterable
from typing import Any

import pytest

import opsdk
from opsdk.dtypes import ALL, DType, DTypeSet, as_dtype
from opsdk.errors import OpError
from opsdk.runtime.device import Device
from opsdk.testing.backend.suite import ConformanceError, check_names, conformance


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "the devices to test on; by default, the first of each kind"
    parser.getgroup("opsdk").addoption(
        "--opsdk-device", action="append", metavar="DEVICE", help=meaning
    )
    parser.addini("opsdk_devices", meaning, type="args")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "devices(*names): limit opsdk's device fixture to these")
    config.addinivalue_line("markers", "dtypes(*dtypes): limit opsdk's dtype fixture to these")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    choices: dict[str, Callable[[pytest.Metafunc], Iterable[str]]] = {
        "device": _device_names,
        "dtype": _dtype_names,
        "conformance_check": lambda _: check_names(),
    }
    for fixture, names in choices.items():
        if _is_ours(metafunc, fixture):
            metafunc.parametrize(fixture, list(names(metafunc)), indirect=True)


def _is_ours(metafunc: pytest.Metafunc, fixture: str) -> bool:
    """Not if the project has a fixture of that name, or gives it values of its own."""
    for marker in metafunc.definition.iter_markers("parametrize"):
        names = marker.args[0] if marker.args else marker.kwargs["argnames"]
        if fixture in (map(str.strip, names.split(",")) if isinstance(names, str) else names):
            return False
    definitions = metafunc._arg2fixturedefs.get(fixture)
    is_given = any(fixture in call.params for call in metafunc._calls)
    return bool(definitions and definitions[-1].func.__module__ == __name__ and not is_given)


def _device_names(metafunc: pytest.Metafunc) -> list[str]:
    config, marker = metafunc.config, metafunc.definition.get_closest_marker("devices")
    names = config.getoption("opsdk_device") or config.getini("opsdk_devices")
    try:
        chosen = [opsdk.device(name) for name in names]
    except OpError as error:
        raise pytest.UsageError(str(error)) from None
    return [
        str(each)
        for each in chosen or [each for each in opsdk.devices() if each.index == 0]
        if marker is None or each.kind in marker.args or str(each) in marker.args
    ]


def _dtype_names(metafunc: pytest.Metafunc) -> tuple[str, ...]:
    marker = metafunc.definition.get_closest_marker("dtypes")
    chosen: DTypeSet = ALL if marker is None else opsdk.dispatch_types(*marker.args).dtypes
    return chosen.names


@pytest.fixture
def device(request: Any) -> Device:
    """Each device under test."""
    return opsdk.device(request.param)


@pytest.fixture
def dtype(request: Any) -> DType:
    """Each dtype. One that the test's device lacks is skipped."""
    target = request.getfixturevalue("device") if "device" in request.fixturenames else None
    if isinstance(target, Device) and request.param not in target.dtypes:
        pytest.skip(f"{target} has no {request.param}")
    return as_dtype(request.param)


@pytest.fixture
def conformance_check(request: Any, device: str | Device) -> Callable[[], None]:
    """Each check of the conformance suite, to be called. One that is unsupported skips."""

    def run() -> None:
        try:
            report = conformance(device, [request.param])
        except ConformanceError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if not report.counts()["pass"]:
            pytest.skip(f"unsupported: {report.results[0].detail}")

    return run
