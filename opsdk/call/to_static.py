"""Keeping the SDK's Python from `paddle.jit.to_static`, which simulates each frame as it starts.

It gets much of that Python wrong, and would leave the results in the SDK's caches. It cannot
simulate the switch that turns it off, so it ends its graph there and what follows runs for real.
"""

import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

CORE = "paddle.base.core"


def is_reading() -> bool:
    switch = getattr(sys.modules.get(CORE), "set_eval_frame", None)
    if switch is None or (hook := switch(None)) is None:
        return False
    switch(hook)
    return True


def unread(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call a function with the simulation off. Only for when it `is_reading`."""
    switch = sys.modules[CORE].set_eval_frame
    hook = switch(None)
    try:
        return function(*args, **kwargs)
    finally:
        switch(hook)
