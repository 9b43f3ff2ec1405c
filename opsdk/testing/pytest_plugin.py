"""Fixtures for testing ops and backends. pytest loads this wherever opsdk is installed.

```python
def test_conformance(conformance_check):  # pytest --opsdk-device mydev
    conformance_check()

def test_my_op(device, dtype): ...
```
"""

from collections.abc import Callable, Generator, Iterable, Sequence

import pytest

import opsdk
from opsdk.dtypes import ALL, DType, DTypeSet, as_dtype
from opsdk.errors import OpError
from opsdk.runtime.device import Device
from opsdk.testing.backend.suite import ConformanceError, check_names, conformance

_GIVEN = pytest.StashKey[set[str]]()

# Each fixture asks for its tag, so a test lacks the tag if the project replaces that fixture.
_opsdk_device = pytest.fixture(lambda: None, name="_opsdk_device")
_opsdk_dtype = pytest.fixture(lambda: None, name="_opsdk_dtype")
_opsdk_conformance_check = pytest.fixture(lambda: None, name="_opsdk_conformance_check")


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "the devices to test on; by default, the first of each kind"
    parser.getgroup("opsdk").addoption(
        "--opsdk-device", action="append", metavar="DEVICE", help=meaning
    )
    parser.addini("opsdk_devices", meaning, type="args")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "devices(*names): limit opsdk's device fixture to these")
    config.addinivalue_line("markers", "dtypes(*dtypes): limit opsdk's dtype fixture to these")


@pytest.hookimpl(specname="pytest_generate_tests", wrapper=True, tryfirst=True)
def pytest_note_given_names(metafunc: pytest.Metafunc) -> Generator[None, object, object]:
    """Note the names that other hooks give values to, since pytest has no way to ask for them."""
    given = metafunc.definition.stash[_GIVEN] = set()
    parametrize: Callable[..., None] = metafunc.parametrize

    def noting(argnames: str | Sequence[str], *args: object, **kwargs: object) -> None:
        given.update(_split(argnames))
        parametrize(argnames, *args, **kwargs)

    metafunc.parametrize = noting  # type: ignore[method-assign]
    return (yield)


def _split(argnames: str | Sequence[str], *_: object, **__: object) -> Iterable[str]:
    return map(str.strip, argnames.split(",")) if isinstance(argnames, str) else argnames


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    choices: dict[str, Callable[[pytest.Metafunc], Iterable[str]]] = {
        "device": _device_names,
        "dtype": _dtype_names,
        "conformance_check": lambda _: check_names(),
    }
    given = metafunc.definition.stash[_GIVEN]
    for marker in metafunc.definition.iter_markers("parametrize"):  # These apply later.
        given.update(_split(*marker.args, **marker.kwargs))
    for fixture, names in choices.items():
        if f"_opsdk_{fixture}" in metafunc.fixturenames and fixture not in given:
            metafunc.parametrize(fixture, list(names(metafunc)), indirect=True)


def _device_names(metafunc: pytest.Metafunc) -> list[str]:
    config, marker = metafunc.config, metafunc.definition.get_closest_marker("devices")
    names = config.getoption("opsdk_device") or config.getini("opsdk_devices")
    try:
        chosen = [opsdk.device(name) for name in names]
    except OpError as error:
        raise pytest.UsageError(str(error)) from None
    # A device that is there to run CUDA is left out, unless the marker names it.
    usual = [it for it in opsdk.devices() if it.index == 0 and (marker or "cu" not in it.formats)]
    return [
        str(each)
        for each in chosen or usual
        if marker is None or each.kind in marker.args or str(each) in marker.args
    ]


def _dtype_names(metafunc: pytest.Metafunc) -> tuple[str, ...]:
    marker = metafunc.definition.get_closest_marker("dtypes")
    chosen: DTypeSet = ALL if marker is None else opsdk.dispatch_types(*marker.args).dtypes
    return chosen.names


@pytest.fixture
def device(request: pytest.FixtureRequest, _opsdk_device: None) -> Device:
    """Each device under test."""
    return opsdk.device(request.param)


@pytest.fixture
def dtype(request: pytest.FixtureRequest, _opsdk_dtype: None) -> DType:
    """Each dtype. One that the test's device lacks is skipped."""
    target = request.getfixturevalue("device") if "device" in request.fixturenames else None
    if isinstance(target, Device) and request.param not in target.dtypes:
        pytest.skip(f"{target} has no {request.param}")
    return as_dtype(request.param)


@pytest.fixture
def conformance_check(
    request: pytest.FixtureRequest, device: str | Device, _opsdk_conformance_check: None
) -> Callable[[], None]:
    """Each check of the conformance suite, to be called. One that is unsupported skips."""

    def run() -> None:
        try:
            report = conformance(device, [request.param])
        except ConformanceError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if not report.counts()["pass"]:
            pytest.skip(f"unsupported: {report.results[0].detail}")

    return run
