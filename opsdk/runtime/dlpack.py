"""DLPack for host arrays, through NumPy, which lacks only bfloat16.

A bfloat16 tensor passes through NumPy as uint16: the type code in its capsule is rewritten.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.dtypes import as_dtype, traits
from opsdk.errors import InvalidArgumentError

CPU = 1
EXTENSION_DEVICE = 12
_HOST_MEMORY = (CPU, 3, 11, 13)  # Also CUDA's and ROCm's pinned memory, and CUDA's managed.
_UINT, _BFLOAT = 1, 4

# Where DLTensor.dtype.code lies in each kind of capsule.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 32 + 20}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: object) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    if name not in _CODE_OFFSETS:
        raise BufferError(f"expected an unused DLPack capsule, received one named {name!r}")
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])


class _AsUint16:
    def __init__(self, producer: Any) -> None:
        self.was_bfloat16 = False
        self._producer = producer

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT:
            self.was_bfloat16, code.value = True, _UINT
        return capsule


def import_array(producer: Any) -> NDArray[Any]:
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


def export_array(array: NDArray[Any], **options: Any) -> Any:
    """A capsule for an array's memory. The options are those of `__dlpack__`."""
    if traits(array.dtype).name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule
