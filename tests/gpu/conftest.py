from pathlib import Path

import pytest

import opsdk
from support import make_op, require

SOURCES = Path(__file__).with_name("sources")


@pytest.fixture(params=["c++", pytest.param("clang++", marks=pytest.mark.slow)])
def compiler(request, monkeypatch):
    require(request.param)
    monkeypatch.setenv("CXX", request.param)
    return request.param


@pytest.fixture
def run(compiler):
    """Run a case from a file in sources/ on an array."""

    def run(file, name, x):
        op = make_op(opsdk.c_source(SOURCES / file, name))
        return op(opsdk.to_tensor(x, "gpu")).numpy()

    return run
