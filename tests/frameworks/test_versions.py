"""Releases of a framework that opsdk does not work with."""

import tomllib

import pytest

from opsdk.runtime.versions import RELEASES, is_too_old
from support import ROOT, run_python

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("framework", "refused", "tried"),
    [
        ("torch", "2.9.1+cu130 2.12.9 1.13.1", "2.13.0+cpu 2.13.0a0+git1 2.14.0.dev20260101 3.0"),
        ("jax", "0.4.38 0.7.1", "0.7.2 0.9.0.1 0.10.0 1.0.0rc1"),
        ("paddle", "2.6.2 3.2.2 3.0.0-rc1", "3.3.0 3.10.0 0.0.0"),
    ],
)
def test_versions_compare_as_numbers(framework, refused, tried):
    assert all(is_too_old(framework, version) for version in refused.split())
    assert not any(is_too_old(framework, version) for version in tried.split())


def test_the_extras_ask_for_the_oldest_release_that_works():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name, releases in RELEASES.items():
        wanted = f"{releases.distribution}>={releases.oldest}"
        assert extras["optional-dependencies"][name] == [wanted]


@pytest.mark.parametrize(("version", "remedy"), [("0.1.2", ">="), ("99.0.0", "upgrade opsdk")])
def test_a_release_that_cannot_work_is_named_with_those_that_do(version, remedy):
    script = f"""
        import importlib, sys, types
        import opsdk

        def report(function, *args):
            try:
                function(*args)
            except opsdk.errors.UnavailableError as error:
                print(error)

        for name in "jax", "paddle", "torch":
            module = sys.modules[name] = types.ModuleType(name)
            module.__version__ = "{version}"
            module.Array = module.Tensor = type("Tensor", (), {{}})
            report(opsdk.ops.size, module.Tensor())
        report(importlib.import_module, "opsdk.frameworks.torch")
    """
    lines = run_python(script).stdout.splitlines()
    spans = "JAX 0.7.2 to 0.10", "Paddle 3.3", "PyTorch 2.13", "PyTorch 2.13"
    for line, span in zip(lines, spans, strict=True):
        assert line.startswith(f"opsdk works with {span}, and this is {span.split()[0]} {version}")
        assert remedy in line


def test_arrays_are_served_beside_an_old_pytorch_without_asking_it_anything():
    script = """
        import sys, types
        import opsdk

        for name in "torch", "torch._dynamo":
            sys.modules[name] = types.ModuleType(name)
        sys.modules["torch"].version = types.SimpleNamespace(__version__="2.1.0")
        print(opsdk.ops.tile([1], [2]))
    """
    assert run_python(script).stdout == "[1 1]\n"
