"""The errors that opsdk raises, and checks that raise them.

Each kind is an `OpError`, and also the built-in that a Python programmer would catch.
"""

import copy
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Protocol, TypeVar

__all__ = [
    "AlreadyExistsError",
    "CompileError",
    "ExternalError",
    "FallbackWarning",
    "FatalError",
    "InferenceError",
    "InvalidArgumentError",
    "InvalidTypeError",
    "NotFoundError",
    "OpError",
    "OpWarning",
    "OutOfRangeError",
    "PreconditionNotMetError",
    "ResourceExhaustedError",
    "SanitizerError",
    "ShadowError",
    "UnavailableError",
    "UnimplementedError",
    "enforce",
    "enforce_eq",
    "enforce_ge",
    "enforce_gt",
    "enforce_le",
    "enforce_lt",
    "enforce_ne",
    "enforce_not_none",
]

T = TypeVar("T")
E = TypeVar("E", bound="OpError")


class OpError(Exception):
    """The base of every error that opsdk raises."""

    subject: str | None = None
    """The name with which the message starts, which is usually an op's."""
    _reason: str | None = None

    @property
    def reason(self) -> str:
        """The message, without its subject and without the line that queued the work."""
        return str(self) if self._reason is None else self._reason


class InvalidArgumentError(OpError, ValueError):
    """An argument or a declaration has a wrong value or shape."""


class InvalidTypeError(OpError, TypeError):
    """An argument is missing, or has a wrong type or dtype."""


class OutOfRangeError(OpError, IndexError):
    """An index or an axis is out of range."""


# In the other order, CPython refuses its __new__, by which Dask copies and pickles errors.
class ResourceExhaustedError(MemoryError, OpError):
    """A device has too little memory."""


class UnimplementedError(OpError, NotImplementedError):
    """There is no kernel for this device and dtype."""


class ExternalError(OpError, OSError):
    """A vendor's library or a driver failed."""


class NotFoundError(OpError, RuntimeError):
    """Something that was asked for by name does not exist."""


class AlreadyExistsError(OpError, RuntimeError):
    """Two things claim one name."""


class PreconditionNotMetError(OpError, RuntimeError):
    """The arguments are right, but the program is in no state to act on them."""


class UnavailableError(OpError, RuntimeError):
    """A backend or a compiler cannot be used on this machine."""


class FatalError(OpError, RuntimeError):
    """A kernel failed in a way that has no kind of its own."""


class CompileError(OpError, RuntimeError):
    """A C kernel did not compile, link or load."""


class InferenceError(OpError, RuntimeError):
    """An op's kernel and its shape or dtype inference disagree."""

    aspect: Literal["shape", "dtype"] | None = None
    """What was wrong with a tensor that the kernel returned, if that is the cause."""


class SanitizerError(FatalError):
    """A kernel or a program broke a rule of memory, or of order between threads or streams."""

    def __init__(
        self, message: str, kind: str = "crash", slot: str | None = None, element: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        """A finding's kind, such as "out_of_bounds", "race" or "leak"."""
        self.slot = slot
        self.element = element
        """Its position in row-major order, which is out of range for "out_of_bounds"."""


class ShadowError(SanitizerError):
    """An op gave different results on two devices.

    `opsdk.testing.check_op(error.op, error.args, error.kwargs)` looks into it.
    """

    op: Any
    kwargs: dict[str, Any]

    def __init__(self, message: str, slot: str | None = None, element: int | None = None) -> None:
        super().__init__(message, "mismatch", slot, element)
        self._message = message

    def __str__(self) -> str:
        return self._message

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._message,), vars(self) | {"args": self.args}


class OpWarning(UserWarning):
    """A call runs, but perhaps not as its caller means. Each op gives each such warning once."""


class FallbackWarning(OpWarning):
    """An op had no kernel for its device, and ran on another."""


def about(subject: str, error: E) -> E:
    """Start an error's message with what it concerns, and return the error."""
    error.subject, error._reason = subject, str(error)
    error.args = (f"{subject}: {error}",)
    return error


@contextmanager
def named_errors(subject: str) -> Iterator[None]:
    """Within the block, start the message of any OpError with what it concerns."""
    try:
        yield
    except OpError as error:
        about(subject, error)
        raise


def continued(error: E, more: str) -> E:
    """Return a copy of an error, with more to its message."""
    longer = copy.copy(error)
    longer._reason, longer.args = error.reason, (f"{error}{more}",)
    return longer


def enforce(
    condition: object, message: str, *, error: type[Exception] = InvalidArgumentError
) -> None:
    """Raise `error(message)` unless `condition` is true."""
    if not condition:
        raise error(message)


def enforce_not_none(
    value: T | None, message: str, *, error: type[Exception] = InvalidArgumentError
) -> T:
    """Return `value`, or raise `error(message)` if it is `None`."""
    if value is None:
        raise error(message)
    return value


class _Enforcer(Protocol):
    def __call__(
        self, a: object, b: object, message: str, *, error: type[Exception] = InvalidArgumentError
    ) -> None: ...


def _enforcer(holds: Callable[..., object], symbol: str) -> _Enforcer:
    def check(
        a: object, b: object, message: str, *, error: type[Exception] = InvalidArgumentError
    ) -> None:
        if not holds(a, b):
            raise error(f"{message} (expected {a} {symbol} {b})")

    check.__name__ = check.__qualname__ = f"enforce_{holds.__name__}"
    check.__doc__ = f"Unless `a {symbol} b`, raise `error` with `message` and both values."
    return check


enforce_eq = _enforcer(operator.eq, "==")
enforce_ne = _enforcer(operator.ne, "!=")
enforce_lt = _enforcer(operator.lt, "<")
enforce_le = _enforcer(operator.le, "<=")
enforce_gt = _enforcer(operator.gt, ">")
enforce_ge = _enforcer(operator.ge, ">=")
