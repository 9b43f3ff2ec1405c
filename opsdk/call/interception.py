"""The one place where checkers and profilers see each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from opsdk import _replay
from opsdk.call.execution import execute
from opsdk.call.plan import Plan
from opsdk.runtime.device import Device

if TYPE_CHECKING:
    from opsdk.call.op import Op


@dataclass(frozen=True)
class Invocation:
    """A call that has been validated and planned. See `execute`."""

    op: Op
    plan: Plan
    inputs: Sequence[Any]
    attrs: Sequence[Any]
    targets: Sequence[Any] | None
    fell_back_from: Device | None = None


Proceed: TypeAlias = Callable[[Invocation], Sequence[Any]]
Interceptor: TypeAlias = Callable[[Proceed, Invocation], Sequence[Any]]

_interceptors: list[Interceptor] = []


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Within the block, the calls of every thread go through `interceptor(proceed, invocation)`."""
    _interceptors.append(interceptor)
    _replay.suspend()
    try:
        yield
    finally:
        _replay.resume()
        _interceptors.remove(interceptor)


def _execute(invocation: Invocation) -> Sequence[Any]:
    return execute(invocation.plan, invocation.inputs, invocation.attrs, invocation.targets)


def run(invocation: Invocation) -> Sequence[Any]:
    proceed: Proceed = _execute
    for interceptor in tuple(_interceptors):
        proceed = partial(interceptor, proceed)
    return proceed(invocation)
