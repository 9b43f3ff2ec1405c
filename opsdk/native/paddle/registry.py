"""Reading what a library's PD_BUILD_OP statements registered."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from opsdk.errors import AlreadyExistsError

Key: TypeAlias = tuple[str, int]
"""The name of a forward op, and 0 for that op, 1 for its gradient or 2 for that one's."""

_SUFFIXES = ("", "_grad", "_grad_grad")


class Definition(ctypes.Structure):
    """`opsdk_paddle_op` in csrc/include/paddle/compat/registry.h."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("_name", ctypes.c_char_p),
        ("order", ctypes.c_int64),
        *((f"_{name}", ctypes.c_char_p) for name in ("inputs", "outputs", "attrs", "inplace")),
        *((name, ctypes.c_void_p) for name in ("kernel", "infer_shape", "infer_dtype")),
        ("gpu_kernel", ctypes.c_void_p),
        ("shape_reach", ctypes.c_int64),
        ("dtype_reach", ctypes.c_int64),
        ("_updated", ctypes.POINTER(ctypes.c_int64)),
        ("_vec_output", ctypes.c_int64),
    )

    @property
    def forward_name(self) -> str:
        return str(self._name.decode(errors="replace"))

    @property
    def name(self) -> str:
        return self.forward_name + _SUFFIXES[int(self.order)]

    @property
    def key(self) -> Key:
        return self.forward_name, self.order

    @property
    def interface(self) -> object:
        return self.inputs, self.outputs, self.attrs, self.inplace

    @property
    def inputs(self) -> list[str]:
        return _items(self._inputs)

    @property
    def outputs(self) -> list[str]:
        return _items(self._outputs)

    @property
    def attrs(self) -> list[str]:
        return _items(self._attrs)

    @property
    def inplace(self) -> list[tuple[str, str]]:
        names = _items(self._inplace)
        return list(zip(names[::2], names[1::2], strict=False))

    def prepare(self, updated: Sequence[int | None], vec_output: int | None) -> None:
        """Tell the library which input each output is, and which other output is a list."""
        self._updated = _lasting(tuple(-1 if index is None else index for index in updated))
        self._vec_output = -1 if vec_output is None else vec_output


@cache
def _lasting(words: tuple[int, ...]) -> ctypes.Array[ctypes.c_int64]:
    """An array that is never freed, as the library that points to it is never unloaded."""
    return (ctypes.c_int64 * len(words))(*words)


def _items(text: bytes | None) -> list[str]:
    return (text or b"").decode(errors="replace").split("\n")[:-1]


def definitions_in(library: ctypes.CDLL) -> dict[Key, Definition]:
    """In the order in which they were registered."""
    if not hasattr(library, "opsdk_paddle_ops"):
        return {}
    library.opsdk_paddle_ops.restype = ctypes.c_void_p
    found, address = {}, library.opsdk_paddle_ops()
    while address:
        definition = Definition.from_address(address)
        if definition.key in found:
            raise AlreadyExistsError(f"the op {definition.name} is defined twice")
        found[definition.key], address = definition, definition.next
    return dict(reversed(found.items()))
