"""A reader can follow a call from `op(x)` to its kernel, opening each file once."""

import itertools
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import opsdk
from support import make_op

PACKAGE = Path(opsdk.__file__).parent


def files_on_the_stack(frame):
    files = (Path(each.f_code.co_filename) for each, _ in traceback.walk_stack(frame))
    return [file for file, _ in itertools.groupby(files) if file.is_relative_to(PACKAGE)]


def negative(x, a):
    return -x


@pytest.mark.parametrize("kernel", [negative, opsdk.elementwise("out = -x;")], ids=["python", "c"])
def test_a_call_crosses_at_most_ten_files_and_goes_back_to_none(kernel):
    op, x = make_op(kernel, attrs=["a: float = 1"]), np.ones(3)
    stacks = []

    def note(frame, event, argument):
        if frame.f_code is negative.__code__:
            sys.setprofile(None)
        elif event == "call":
            stacks.append(files_on_the_stack(frame))

    op.__call__(x)  # It makes the plan.
    sys.setprofile(note)
    try:
        op.__call__(x)
    finally:
        sys.setprofile(None)
    crossed = {file.relative_to(PACKAGE).as_posix() for stack in stacks for file in stack}
    assert {"call/op.py", "call/plan.py"} <= crossed
    assert len(crossed) <= 10, crossed
    assert [stack for stack in stacks if len(set(stack)) < len(stack)] == []
