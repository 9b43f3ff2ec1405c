"""What the tests of the probes share."""

import numpy as np
import pytest

import opsdk
from opsdk.debug.evidence import gathering
from opsdk.errors import SanitizerError
from support import make_op, require

X = np.linspace(-1, 2, 18, dtype=np.float32)
EACH = "for (int64_t i = 0; i < x_numel; ++i)"
COPY = f"{EACH} out[i] = x[i];"


@pytest.fixture(params=["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def compiler(request, monkeypatch):
    require(request.param)
    monkeypatch.setenv("CC", request.param)
    monkeypatch.setenv("CXX", {"gcc": "g++", "clang": "clang++"}[request.param])


def in_c(body, preamble="", **options):
    return make_op(opsdk.c_kernel(body, preamble=preamble), **options)


def fault(op, *args):
    with pytest.raises(SanitizerError) as caught, opsdk.sanitize():
        op(*args)
    return caught.value


def evidence_of(op, *calls):
    """Each call is a tuple of arguments, and must have no fault."""
    with gathering() as evidence, opsdk.sanitize():
        for args in calls:
            op(*args)
    return evidence
