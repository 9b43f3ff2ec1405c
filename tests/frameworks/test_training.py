import runpy

import pytest
from numpy.testing import assert_allclose

from support import ROOT

EXAMPLES = ROOT / "docs" / "examples"


@pytest.mark.parametrize("framework", ["torch", "jax", "paddle"])
def test_the_example_trains_as_its_native_twin_does(framework, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    custom, native = runpy.run_path(str(EXAMPLES / "train.py"))["losses"](framework)
    assert custom[-1] < custom[0] / 4
    assert_allclose(custom, native, rtol=1e-4)
