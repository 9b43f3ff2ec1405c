"""Each public name of 0.1.0 still exists, and accepts every call that it accepted."""

import argparse
import inspect
import pkgutil
import runpy
import shlex
import sys
from inspect import Parameter

import pytest

import opsdk
from opsdk import errors, simulator, testing
from promises.released import entries

pytestmark = pytest.mark.once

VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
RECORDS = [
    "opsdk.Call",
    "opsdk.Element",
    "opsdk.Program",
    "opsdk.errors.SanitizerError",
    "opsdk.testing.Finding",
    "opsdk.testing.Result",
    "opsdk.testing.Skip",
]


def a_context():
    seen = []
    builder = opsdk.build_op("op").Inputs(["X"]).Outputs(["Out"])
    builder.SetKernelFn(lambda x, ctx: seen.append(ctx) or x).Build()([1.0])
    return seen[0]


def entered(manager):
    with manager as value:
        return value


def blank(cls):
    """An instance whose required arguments are all empty."""
    parameters = inspect.signature(cls).parameters.values()
    return cls(*("" for each in parameters if each.default is each.empty))


@pytest.fixture(scope="module")
def instances():
    """The objects whose members are looked up, as a class lacks what its `__init__` sets."""
    npu = opsdk.device("npu")
    report, conformance = testing.Report("op"), testing.ConformanceReport("npu")
    return {
        **{name: blank(pkgutil.resolve_name(name)) for name in RECORDS},
        "opsdk.Context": a_context(),
        "opsdk.Device": npu,
        "opsdk.Event": npu.stream().record(),
        "opsdk.Op": opsdk.ops.tile,
        "opsdk.Stream": npu.stream(),
        "opsdk.Tensor": opsdk.to_tensor([1], npu),
        "opsdk.dtypes.DTypeSet": opsdk.dtypes.ALL,
        "opsdk.profile": entered(opsdk.profile()),
        "opsdk.shadow": entered(opsdk.shadow()),
        "opsdk.simulator.fail": entered(simulator.fail(npu, "launch")),
        "opsdk.simulator.SimulatedBackend": simulator.SimulatedBackend("mine"),
        "opsdk.simulator.SimulatedDevice": simulator.SimulatedDevice(1 << 20),
        "opsdk.testing.CheckError": testing.CheckError(report),
        "opsdk.testing.ConformanceError": testing.ConformanceError(conformance),
        "opsdk.testing.ConformanceReport": conformance,
        "opsdk.testing.Report": report,
    }


def look_up(name, instances):
    """What a name stands for. A method comes bound, so its signature has no `self`."""
    path, _, member = name.rpartition(".")
    owner = instances[path] if path in instances else pkgutil.resolve_name(path)
    value = getattr(owner, member)
    return value.__get__(owner) if inspect.isclass(owner) and inspect.isfunction(value) else value


def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None", {"errors": errors}))


def calls(old):
    """The calls with the most positions, the most keywords and the fewest arguments.

    Each argument's value is the name of its parameter.
    """

    def names(*kinds):
        return [name for name, each in old.parameters.items() if each.kind in kinds]

    def required(names):
        return [name for name in names if old.parameters[name].default is Parameter.empty]

    leading = names(Parameter.POSITIONAL_ONLY)
    either, trailing = names(Parameter.POSITIONAL_OR_KEYWORD), names(Parameter.KEYWORD_ONLY)
    for args, keywords in [
        (leading + either + 20 * names(Parameter.VAR_POSITIONAL), trailing),
        (leading, either + trailing + names(Parameter.VAR_KEYWORD)),
        (required(leading + either), required(trailing)),
    ]:
        yield args, {name: name for name in keywords}


def assert_accepts_the_calls_of(old, new):
    """Each argument must reach the parameter that it reached, and each default must stand."""
    for args, kwargs in calls(old):
        expected, actual = old.bind(*args, **kwargs), new.bind(*args, **kwargs)
        expected.apply_defaults()
        actual.apply_defaults()
        for name, value in expected.arguments.items():
            if value is not ... and old.parameters[name].kind not in VARIADIC:
                assert (name, actual.arguments.get(name, "no such parameter")) == (name, value)


@pytest.mark.parametrize("entry", entries("api.txt"), ids=lambda entry: entry.partition("(")[0])
def test_a_name_exists_and_accepts_the_calls_that_it_accepted(entry, instances):
    name, is_callable, parameters = entry.removesuffix(")").partition("(")
    value = look_up(name, instances)
    if is_callable:
        assert_accepts_the_calls_of(signature(parameters), inspect.signature(value))


def test_a_star_import_gives_the_names_that_it_gave():
    names = {entry.partition("(")[0] for entry in entries("api.txt")}
    released = {name.removeprefix("opsdk.") for name in names if name.startswith("opsdk.")}
    assert {name for name in released if "." not in name} - {"__version__"} <= set(opsdk.__all__)


@pytest.mark.parametrize(
    "changed",
    [
        "x, z=1, *rest, k=2",
        "y, x=1, *rest, k=2",
        "x, y, *rest, k=2",
        "x, y=0, *rest, k=2",
        "x, y=1, /, *rest, k=2",
        "x, *rest, y=1, k=2",
        "x, new=0, y=1, *rest, k=2",
        "x, y=1, *, k=2",
        "x, y=1, *rest",
        "x, y=1, *rest, k=3",
        "x, y=1, *rest, k=2, new",
    ],
)
def test_a_signature_that_breaks_a_call_is_noticed(changed):
    with pytest.raises((AssertionError, TypeError)):
        assert_accepts_the_calls_of(signature("x, y=1, *rest, k=2"), signature(changed))


@pytest.mark.parametrize("changed", ["x, y=1, new=0, *, k=2", "x=0, y=1, k=2, **more"])
def test_a_signature_may_accept_more_calls(changed):
    assert_accepts_the_calls_of(signature("x, y=1, *, k=2"), signature(changed))


@pytest.mark.parametrize("entry", entries("bases.txt"), ids=lambda entry: entry.split()[0])
def test_a_class_keeps_its_bases(entry):
    cls, *bases = map(pkgutil.resolve_name, entry.split())
    assert [base for base in bases if not issubclass(cls, base)] == []


@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("Adapter", {"accepts", "to_numpy", "from_numpy"}),
        ("Backend", {"devices"}),
        ("BackendDevice", {"alloc", "free", "stream"}),
        ("BackendEvent", {"done", "synchronize"}),
        ("BackendStream", {"upload", "download", "copy", "launch", "record", "wait"}),
        ("SynchronousStream", {"upload", "download", "copy"}),
    ],
)
def test_a_plugins_subclass_has_no_new_method_to_define(name, methods):
    assert getattr(opsdk, name).__abstractmethods__ <= methods


def parse(command, monkeypatch):
    """Return the status with which `python -m opsdk` ends if it stops after parsing."""
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_exit(*args, **kwargs):
        parse_args(*args, **kwargs)
        sys.exit(0)

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_exit)
    monkeypatch.setattr(sys, "argv", shlex.split(command))
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(f"{opsdk.__path__[0]}/__main__.py", run_name="__main__")
    return ended.value.code


@pytest.mark.parametrize("command", entries("commands.txt"))
def test_a_command_line_still_parses(command, monkeypatch):
    assert parse(command, monkeypatch) == 0


def test_a_command_line_that_does_not_parse_is_noticed(monkeypatch):
    assert parse("opsdk info --no-such-flag", monkeypatch) == 2
