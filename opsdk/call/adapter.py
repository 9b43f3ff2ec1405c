"""Adapters, which let ops take and return a framework's tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from opsdk.call.op import Op, outputs_of
from opsdk.call.plugins import leaves
from opsdk.dtypes import DType, HostArray
from opsdk.errors import named_errors


class Adapter(ABC):
    """Lets ops take and return one framework's tensors. A plugin passes one to `add_adapter`.

    ```python
    class BoxAdapter(opsdk.Adapter):
        name = "box"

        def accepts(self, value):
            return isinstance(value, Box)

        def to_numpy(self, tensor):
            return tensor.array

        def from_numpy(self, array):
            return Box(array)
    ```
    """

    name: str

    @abstractmethod
    def accepts(self, value: object) -> bool:
        """Whether `value` is one of its tensors. This must not import the framework."""

    @abstractmethod
    def to_numpy(self, tensor: Any) -> HostArray:
        """A view of the tensor's memory. Where only a copy can be had, make it read-only."""

    @abstractmethod
    def from_numpy(self, array: HostArray) -> Any:
        """A tensor with the array's values, which may share its memory."""

    def dtype(self, tensor: Any) -> DType:
        """The tensor's dtype. Override it if some tensors have no values, as tracers do not."""
        return self.to_numpy(tensor).dtype

    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        """Run an op for a caller who passed such a tensor, and return what the caller gets.

        `inputs` and `attrs` are as the caller gave them, in the order of the op's declaration.
        By default the op runs on views. Override it to take part in autograd or in tracing.
        """
        views: dict[int, HostArray] = {}
        # An output that went to one of the caller's own objects is returned as that object.
        owners = {id(each): each for each in written(op, inputs, out)}

        def viewed(value: object) -> object:
            if not self.accepts(value):
                return value
            if id(value) not in views:
                views[id(value)] = view = self.to_numpy(value)
                owners[id(view)] = value
            return views[id(value)]

        def wrapped(output: HostArray) -> object:
            return owners[id(output)] if id(output) in owners else self.from_numpy(output)

        with named_errors(op.name):
            arrays = _map_nested(viewed, inputs)
            keywords = {} if out is None else {"out": _map_nested(viewed, out)}
        return outputs_of(op, op(*arrays, *attrs, **keywords)).map(wrapped).result()


def _map_nested(function: Callable[[object], object], value: object) -> Any:
    """A closure that called itself would keep a call's tensors until the cycle collector ran."""
    if not isinstance(value, list | tuple):
        return function(value)
    mapped = [_map_nested(function, each) for each in value]
    return tuple(mapped) if isinstance(value, tuple) else mapped


def written(op: Op, inputs: list[object], out: object) -> list[object]:
    """Return those of the caller's objects that a call would write to."""
    updated = [inputs[source] for source in op.schema.inplace if source is not None]
    return list(leaves([out, updated]))
