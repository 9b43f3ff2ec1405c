"""Paddle's LoDTensorArray."""

from collections.abc import Iterable, MutableSequence
from typing import Any

from opsdk.errors import OutOfRangeError
from opsdk.runtime.conversion import to_tensor
from opsdk.runtime.tensor import Tensor


def _slot(value: object) -> Tensor | None:
    return value if value is None or isinstance(value, Tensor) else to_tensor(value)


class TensorArray(MutableSequence[Tensor | None]):
    """A mutable sequence of tensors, where `None` is an unset slot.

    Tensors are held as they are. Arrays and lists are copied into tensors on the host.
    """

    def __init__(self, tensors: Iterable[object] = ()) -> None:
        self._slots = [_slot(value) for value in tensors]

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return TensorArray(self._slots[index])
        return self._slots[self._checked(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            self._slots[index] = [_slot(each) for each in value]
        else:
            self._slots[self._checked(index)] = _slot(value)

    def __delitem__(self, index: int | slice) -> None:
        del self._slots[index if isinstance(index, slice) else self._checked(index)]

    def insert(self, index: int, value: object) -> None:
        self._slots.insert(index, _slot(value))

    def __repr__(self) -> str:
        return f"TensorArray({self._slots})"

    def _checked(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"no slot {index} in a TensorArray of length {len(self)}")
        return index
