"""Keeping the SDK's Python from `paddle.jit.to_static`, which simulates each frame as it starts.

It gets much of that Python wrong, and would leave the results in the SDK's caches. It cannot
simulate the switch that turns it off, so it ends its graph there and what follows runs for real.
"""

import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

CORE = "paddle.base.core"


def unsimulated(function: Callable[..., T], *args: object) -> T:
    switch = getattr(sys.modules.get(CORE), "set_eval_frame", None)
    if switch is None:
        return function(*args)
    hook = switch(None)
    try:
        return function(*args)
    finally:
        switch(hook)
