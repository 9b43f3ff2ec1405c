"""Turning what users bring into arrays and tensors."""

from collections.abc import Iterable

import numpy as np

from opsdk.dtypes import DType, HostArray, as_dtype, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.runtime import dlpack, lookup
from opsdk.runtime.device import Device
from opsdk.runtime.lod import checked_lod
from opsdk.runtime.numbers import is_number
from opsdk.runtime.tensor import Tensor, upload, with_lod, wrap


def is_placeless(value: object) -> bool:
    """Whether it is Python's own data, which goes to whichever device the tensors are on."""
    return isinstance(value, list | tuple | range) or is_number(value)


def as_array(value: object, dtype: DType | None = None, *, shared: bool = False) -> HostArray:
    """`value` as a plain ndarray, which shares its memory if it is on the host.

    `dtype` is for Python's numbers and lists, which have none of their own. If the memory has to be
    `shared`, a DLPack producer that can only copy is refused.
    """
    if type(value) is np.ndarray:
        array = value
    elif isinstance(value, Tensor):
        array = value.numpy()
    elif isinstance(value, np.ndarray | np.generic):
        if hasattr(value, "mask"):
            raise InvalidTypeError("a masked array would lose its mask; pass its filled()")
        array = np.asarray(value)
    elif (adapted := lookup.discover().to_numpy(value)) is not None:
        array = adapted
    elif hasattr(value, "__dlpack__"):
        array = dlpack.import_array(value, shared=shared)
    else:
        array = _from_python(value, dtype)
    traits(array.dtype)
    return array


def _from_python(value: object, dtype: DType | None) -> HostArray:
    kind = "None" if value is None else f"a {type(value).__name__}"
    try:
        array = np.asarray(value)
        if array.dtype.kind in "OSU" and not isinstance(value, int):
            raise InvalidTypeError(
                f"expected a tensor, a number or a list of them, received {kind}"
            )
        if dtype is not None and not hasattr(value, "__array__"):
            return np.asarray(value, dtype)
        if array.dtype.kind == "O":
            raise OverflowError("it does not fit in 64 bits")
        return array
    except (ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"cannot make a tensor of {kind}: {error}") from None


def to_tensor(
    data: object,
    device: str | Device = "cpu",
    *,
    dtype: object = None,
    lod: Iterable[Iterable[int]] | None = None,
) -> Tensor:
    """Copy an array, a tensor, a list or a number to a device. `data` is free to change afterwards.

    ```python
    opsdk.to_tensor([1, 2, 3], "npu:0", dtype="float16", lod=[[0, 1, 3]])
    ```
    """
    target = lookup.device(device)
    wanted = None if dtype is None else as_dtype(dtype)
    array = as_array(data, wanted)
    if lod is None:
        offsets = data.lod if isinstance(data, Tensor) else ()
    else:
        offsets = checked_lod(lod, array.shape)
    tensor = upload(array, target, as_dtype(array.dtype) if wanted is None else wanted)
    return with_lod(tensor, offsets)


def from_dlpack(producer: object) -> Tensor:
    """A Tensor on the host that shares the memory of any DLPack producer."""
    if isinstance(producer, Tensor):
        return producer
    if not hasattr(producer, "__dlpack__"):
        raise InvalidTypeError(f"a {type(producer).__name__} has no __dlpack__; use to_tensor")
    array = as_array(producer, shared=True)
    if not array.dtype.isnative:
        raise InvalidTypeError("a byte-swapped array cannot be shared; use to_tensor")
    return wrap(array.view(), lookup.host())
