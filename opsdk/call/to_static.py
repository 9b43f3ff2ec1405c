"""What `paddle.jit.to_static` sees of a call.

It would rewrite or simulate all of the SDK's Python, get much of it wrong, and leave the results
in the SDK's caches.
"""

import sys
from collections.abc import Callable
from enum import Flag
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")

CORE = "paddle.base.core"


class Options:
    """Answers what `to_static` asks of each callable that it meets, perhaps before any tensor."""

    def need_transform(self, mode: Flag) -> bool:
        """With `full_graph=True` an op is called as it is. SOT gets a variable to stand for it."""
        if mode.name == "SOT":
            import_module("opsdk.frameworks.paddle.sot")
        return mode.name == "SOT"

    def need_capture_control_flow(self) -> bool:
        return False


def unsimulated(function: Callable[..., T], *args: object) -> T:
    """SOT cannot simulate the switch that turns it off, so what follows that runs for real."""
    switch = getattr(sys.modules.get(CORE), "set_eval_frame", None)
    if switch is None:
        return function(*args)
    hook = switch(None)
    try:
        return function(*args)
    finally:
        switch(hook)
