"""The C ABI's status codes, and the errors that they stand for."""

from opsdk import errors
from opsdk._native import lib

_ERRORS: dict[int, type[errors.OpError]] = {
    lib.OPSDK_INVALID_ARGUMENT: errors.InvalidArgumentError,
    lib.OPSDK_INVALID_TYPE: errors.InvalidTypeError,
    lib.OPSDK_OUT_OF_RANGE: errors.OutOfRangeError,
    lib.OPSDK_RESOURCE_EXHAUSTED: errors.ResourceExhaustedError,
    lib.OPSDK_UNIMPLEMENTED: errors.UnimplementedError,
    lib.OPSDK_EXTERNAL: errors.ExternalError,
}


def kernel_error(name: str, status: int, message: bytes) -> errors.OpError:
    """The error for a status that a kernel returned."""
    text = message.decode(errors="replace") or f"the kernel returned status {status}"
    return _ERRORS.get(status, errors.FatalError)(f"{name}: {text}")


def status_of(error: errors.OpError) -> int:
    kinds = (status for status, kind in _ERRORS.items() if isinstance(error, kind))
    return next(kinds, int(lib.OPSDK_FATAL))
