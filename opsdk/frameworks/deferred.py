"""An adapter that costs nothing until its framework is in use."""

import sys
from functools import cached_property
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from opsdk.call.links import Adapter
from opsdk.call.op import Op
from opsdk.dtypes import DType


class Deferred(Adapter):
    """Stands for the `ADAPTER` of `module`, which takes instances of `name.tensor_class`."""

    def __init__(self, name: str, tensor_class: str, module: str) -> None:
        self.name = name
        self._tensor_class = tensor_class
        self._module = module

    @cached_property
    def _adapter(self) -> Adapter:
        adapter: Adapter = import_module(self._module).ADAPTER
        return adapter

    def accepts(self, value: object) -> bool:
        return isinstance(value, getattr(sys.modules.get(self.name), self._tensor_class, ()))

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return self._adapter.to_numpy(tensor)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return self._adapter.from_numpy(array)

    def dtype(self, tensor: Any) -> DType:
        return self._adapter.dtype(tensor)

    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        return self._adapter.call(op, inputs, attrs, out)
