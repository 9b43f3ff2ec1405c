"""What opsdk ships passes its own checks."""

import pytest

import opsdk
from opsdk.standard import OPS
from support import ROOT, run_python

pytestmark = pytest.mark.once

EXAMPLES = ROOT / "docs" / "examples"
STANDARD = [f"ops.{op.name}" for op in OPS]


def test_each_backend_conforms_with_every_standard_op(device):
    results = opsdk.testing.conformance(device, ["runtime", *STANDARD]).results
    assert {each.name for each in results if each.dtype} == set(STANDARD)
    assert all(each.status == "pass" for each in results if each.dtype)


@pytest.mark.parametrize("name", ["swiglu", "rms_norm", "nms", "sequence_pool", "adam"])
@pytest.mark.slow
def test_each_example_passes(name):
    assert "1 of 1 ops passed" in run_python("-m", "opsdk", "check", EXAMPLES / f"{name}.py").stdout


def test_the_demo_catches_its_bug():
    assert "out_of_bounds in leaky_relu" in run_python(EXAMPLES / "catch_a_bug.py").stdout
