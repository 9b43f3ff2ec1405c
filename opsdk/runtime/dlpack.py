"""DLPack for host arrays, through NumPy, which lacks only bfloat16.

A bfloat16 tensor passes through NumPy as uint16: the type code in its capsule is rewritten.
"""

from typing import Any

import numpy as np

from opsdk import _call
from opsdk.dtypes import HostArray, as_dtype, traits
from opsdk.errors import InvalidArgumentError

CPU = 1
EXTENSION_DEVICE = 12
_HOST_MEMORY = (CPU, 3, 11, 13)  # Also CUDA's and ROCm's pinned memory, and CUDA's managed.
_UINT, _BFLOAT = 1, 4


class _AsUint16:
    def __init__(self, producer: Any) -> None:
        self.was_bfloat16 = False
        self._producer = producer

    def __dlpack__(self, **options: object) -> Any:
        capsule = self._producer.__dlpack__(**options)
        self.was_bfloat16 = _call.retype_capsule(capsule, _BFLOAT, _UINT)
        return capsule


def import_array(producer: Any) -> HostArray:
    """View a producer's memory as an array."""
    kind = type(producer).__name__
    if hasattr(producer, "__dlpack_device__"):
        device_type, _ = producer.__dlpack_device__()
        if device_type not in _HOST_MEMORY:
            raise InvalidArgumentError(
                f"the {kind} is on {getattr(producer, 'device', 'a device')} (DLPack type "
                f"{int(device_type)}), for which opsdk has no backend; move it to the CPU"
            )
    source = _AsUint16(producer)
    try:
        array = np.from_dlpack(source)
    except (BufferError, RuntimeError) as error:
        raise InvalidArgumentError(f"cannot read the {kind} through DLPack: {error}") from error
    return array.view(as_dtype("bfloat16")) if source.was_bfloat16 else array


def export_array(array: HostArray, **options: Any) -> object:
    """A capsule for an array's memory. The options are those of `__dlpack__`."""
    if traits(array.dtype).name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _call.retype_capsule(capsule, _UINT, _BFLOAT)
    return capsule
