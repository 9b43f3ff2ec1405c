"""DLPack for host arrays.

C reads a producer's capsule, because NumPy lacks bfloat16, does not say if it was given a copy, and
before 2.2.5 makes every array read-only. NumPy does write capsules: for it, bfloat16 is uint16.
"""

from typing import Any

import numpy as np

from opsdk import _call
from opsdk.dtypes import HostArray, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError

CPU = 1
EXTENSION_DEVICE = 12
_HOST_MEMORY = (CPU, 3, 11, 13)  # Also CUDA's and ROCm's pinned memory, and CUDA's managed.
_COPY_IT = "; work on a copy from opsdk.to_tensor"


def import_array(producer: Any, *, shared: bool) -> HostArray:
    """Return a producer's memory as an array. Unless it has to be `shared`, a copy will do."""
    kind = type(producer).__name__
    if hasattr(producer, "__dlpack_device__"):
        device_type, _ = producer.__dlpack_device__()
        if device_type not in _HOST_MEMORY:
            raise InvalidArgumentError(
                f"the {kind} is on {getattr(producer, 'device', 'a device')} (DLPack type "
                f"{int(device_type)}), for which opsdk has no backend; move it to the CPU"
            )
    try:
        array, is_copy = _call.open_capsule(_capsule(producer, shared))
    except (BufferError, RuntimeError, ValueError, InvalidTypeError) as error:
        advice = _COPY_IT if shared else ""
        verb = "share" if shared else "read"
        raise InvalidArgumentError(
            f"cannot {verb} the {kind} through DLPack: {error}{advice}"
        ) from error
    if shared and is_copy:
        raise InvalidArgumentError(
            f"cannot share the {kind} through DLPack: it gave a copy of its memory{_COPY_IT}"
        )
    return array


def _capsule(producer: Any, shared: bool) -> object:
    try:
        return producer.__dlpack__(max_version=(1, 0), copy=False if shared else None)
    except TypeError:  # It is from before version 1, which had no options and no copies.
        return producer.__dlpack__()


def export_array(array: HostArray, is_copy: bool, **options: Any) -> object:
    """A capsule for an array's memory. The options are those of `__dlpack__`."""
    if is_copy:
        options["copy"] = None  # One copy is enough.
    is_bfloat16 = traits(array.dtype).name == "bfloat16"
    capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    _call.amend_capsule(capsule, traits(array.dtype).dlpack_code, is_copy)
    return capsule
