"""The script for a kernel that allocates its outputs. csrc/replay/adopting.c runs it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from opsdk.core.plan import Plan, specs_of
from opsdk.core.targets import check_targets, given_targets
from opsdk.dtypes import DType, from_dlpack_type
from opsdk.runtime import arrays
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import Call, flatten
from opsdk.runtime.frame import address, describe
from opsdk.runtime.status import kernel_error

_ADOPTING = 3


class Adopting(NamedTuple):
    tag: int
    kernel: int
    frame: int
    record_size: int
    inplace: tuple[int | None, ...]
    find_dtype: Callable[[int, int], DType]
    fail: Callable[[int, bytes], NoReturn]
    referents: object


def adopting(plan: Plan, inputs: Sequence[Any]) -> Adopting | None:
    """The script for calls like this one, if they can have one."""
    schema = plan.schema
    if plan.promised is not None or not isinstance(plan.loaded, CFunction):
        return None
    pairs = zip(schema.outputs, schema.inplace, strict=True)
    if any(slot.vec and source is None for slot, source in pairs):
        return None
    if not all(map(_is_plain, flatten(inputs))):
        return None
    check_targets(plan, given_targets(schema, inputs, None), inputs)

    def fail(status: int, message: bytes) -> NoReturn:
        raise kernel_error(schema.name, status, message)

    call = Call(schema.name, plan.device, plan.dtype, specs_of(inputs), list(plan.outputs), ())
    frame, _ = describe(call)
    kernel, layout = address(plan.loaded.pointer), address(frame.pointer)
    return Adopting(
        _ADOPTING, kernel, layout, frame.record_size, schema.inplace, from_dlpack_type, fail, frame
    )


def _is_plain(array: Any) -> bool:
    # A large input foretells a large output, for which the allocator's cache beats malloc.
    return (
        type(array) is np.ndarray
        and arrays.is_contiguous(array)
        and array.nbytes < arrays.CACHED_HOST_BYTES
    )
