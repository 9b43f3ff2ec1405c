"""An adapter that costs nothing until its framework is in use."""

import sys
from functools import cached_property
from importlib import import_module

from opsdk.call.adapter import Adapter
from opsdk.call.op import Op
from opsdk.dtypes import DType, HostArray
from opsdk.runtime.versions import supported


class Deferred(Adapter):
    """Stands for the `ADAPTER` of `module`, which takes instances of `name.tensor_class`."""

    def __init__(self, name: str, tensor_class: str, module: str) -> None:
        self.name = name
        self._tensor_class = tensor_class
        self._module = module

    @cached_property
    def _adapter(self) -> Adapter:
        with supported(self.name):
            adapter: Adapter = import_module(self._module).ADAPTER
        return adapter

    def accepts(self, value: object) -> bool:
        return isinstance(value, getattr(sys.modules.get(self.name), self._tensor_class, ()))

    def to_numpy(self, tensor: object) -> HostArray:
        return self._adapter.to_numpy(tensor)

    def from_numpy(self, array: HostArray) -> object:
        return self._adapter.from_numpy(array)

    def dtype(self, tensor: object) -> DType:
        return self._adapter.dtype(tensor)

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        return self._adapter.call(op, inputs, attrs, out)
