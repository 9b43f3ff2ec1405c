"""What a call needs from plugins: their kernels for its op, and an adapter for foreign tensors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, cast

import numpy as np

from opsdk.declare.kernel import Registration
from opsdk.declare.schema import Schema
from opsdk.dtypes import DType
from opsdk.errors import InvalidTypeError, about
from opsdk.runtime import lookup
from opsdk.runtime.conversion import is_placeless
from opsdk.runtime.shapes import MAX_RANK
from opsdk.runtime.tensor import Tensor


class Framework(Protocol):
    """The part of an `Adapter` that a call uses."""

    name: str

    def dtype(self, tensor: object) -> DType: ...

    def call(self, op: Any, inputs: list[object], attrs: list[object], out: object) -> object: ...


class Plugins(Protocol):
    @property
    def ops(self) -> Mapping[str, Any]: ...

    def kernels_for(self, op: Any) -> Sequence[Registration]: ...

    def adapter_for(self, value: object) -> Framework | None: ...


def discover() -> Plugins:
    return cast("Plugins", lookup.discover())


def leaves(value: object) -> Iterator[Any]:
    """Yield all that nested lists and tuples hold, but for None."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from leaves(each)
    elif value is not None:
        yield value


def samples(schema: Schema, inputs: Sequence[object], out: object) -> list[object]:
    """Return a call's tensors, where a nested list is stood for by what it starts with."""
    values = list(leaves(out))
    for slot, value in zip(schema.inputs, inputs, strict=True):
        values += map(
            first_leaf, value if slot.vec and isinstance(value, list | tuple) else [value]
        )
    return values


def adapter_among(schema: Schema, values: Sequence[object]) -> Framework | None:
    """Return the adapter of the framework whose tensors are among a call's, if any are."""
    adapters = {
        discover().adapter_for(value)
        for value in values
        if not (isinstance(value, np.ndarray | Tensor | None) or is_placeless(value))
    }
    names = sorted(adapter.name for adapter in adapters if adapter)
    if names and any(isinstance(value, Tensor) for value in values):
        names.append("opsdk")
    if len(names) > 1:
        mixed = f"received tensors of {' and '.join(names)}"
        raise about(
            schema.name,
            InvalidTypeError(f"{mixed}; a call takes those of one framework, and NumPy arrays"),
        )
    return next(filter(None, adapters), None)


def first_leaf(value: object) -> object:
    """Return what a nested list starts with, which tells whose tensors it holds."""
    for _ in range(MAX_RANK):  # A list may hold itself.
        if not (isinstance(value, list | tuple) and value):
            break
        value = value[0]
    return value
