"""The script for a kernel that allocates its outputs. csrc/replay/adopting.c runs it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsdk.call.plan import Plan, specs_of
from opsdk.call.replay import ADOPTING, Native, native_script
from opsdk.call.targets import check_targets, given_targets
from opsdk.runtime import arrays
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import flatten


def adopting(plan: Plan, inputs: Sequence[Any]) -> Native | None:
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
    return native_script(ADOPTING, plan, specs_of(inputs), list(plan.outputs), schema.inplace)


def _is_plain(array: Any) -> bool:
    # A large input foretells a large output, for which the allocator's cache beats malloc.
    return (
        type(array) is np.ndarray
        and arrays.is_contiguous(array)
        and array.nbytes < arrays.CACHED_HOST_BYTES
    )
