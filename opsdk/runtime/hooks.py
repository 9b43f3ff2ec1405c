"""Hooks, by which the sanitizer, the profiler, shadowing and injected faults see a program's work.

A `Point` is an action that hooks may surround. The module that performs the action defines its
point: `opsdk.call.op` has the one for calls, and `opsdk.runtime.device` those for a device's work.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Concatenate, Generic, ParamSpec, TypeVar

from opsdk import _call

P = ParamSpec("P")
T = TypeVar("T")

_is_quiet = ContextVar("is_quiet", default=False)
_installing = threading.Lock()


class Point(Generic[P, T]):
    """`point.run(...)` performs the action. With no hook installed, `run` is the action itself."""

    def __init__(self, action: Callable[P, T]) -> None:
        self.run = self._action = action
        self._hooks: list[Callable[Concatenate[Callable[P, T], P], T]] = []

    @contextmanager
    def hooked(self, hook: Callable[Concatenate[Callable[P, T], P], T]) -> Iterator[None]:
        """Within the block, every thread's action becomes `hook(proceed, *arguments)`."""
        with _installing:
            self._hooks.append(hook)
            self.run = self._run_hooks
            _call.count_hooks(1)
        try:
            yield
        finally:
            with _installing:
                _call.count_hooks(-1)
                self._hooks.remove(hook)
                if not self._hooks:
                    self.run = self._action

    def _run_hooks(self, *args: P.args, **kwargs: P.kwargs) -> T:
        proceed = self._action
        for hook in () if _is_quiet.get() else tuple(self._hooks):
            proceed = partial(hook, proceed)
        return proceed(*args, **kwargs)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hide a checker's own calls, copies and waits from hooks, as they are not the program's."""
    token = _is_quiet.set(quiet)
    try:
        yield
    finally:
        _is_quiet.reset(token)
