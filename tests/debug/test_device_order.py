"""What orders the accesses of a simulated device's threads, and what does not."""

import re
from pathlib import Path

import numpy as np
import pytest

import opsdk
from debug.probed import evidence_of, fault
from support import make_op

SOURCE = Path(__file__).with_name("orders.cu")


@pytest.mark.once
@pytest.mark.parametrize("name", re.findall(r"^PAIR\((\w+)", SOURCE.read_text(), re.M))
def test_the_right_way_has_no_race_and_its_near_miss_has(compiler, name):
    right, wrong = (make_op(opsdk.c_source(SOURCE, f"{it}_{name}")) for it in ("right", "wrong"))
    x = opsdk.to_tensor(np.ones(64, np.float32), "gpu")
    notes = evidence_of(right, (x,)).notes
    assert ["compare-and-swap" in text for _, text in notes] == [True] * (name == "raise_to_most")
    error = fault(wrong, x)
    assert error.kind == "race"
    assert str(error).count(f"{SOURCE}:") >= 2
