"""An adapter that costs nothing until its framework is in use."""

import sys
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from operator import attrgetter

from opsdk.call.adapter import Adapter
from opsdk.call.op import Op
from opsdk.dtypes import DType, HostArray
from opsdk.runtime.versions import supported


class Deferred(Adapter):
    """Stands for the `ADAPTER` of `module`, which takes instances of some classes of `name`."""

    def __init__(self, name: str, classes: Sequence[str], module: str) -> None:
        self.name = name
        self._getters = list(map(attrgetter, classes))
        self._module = module

    @cached_property
    def _adapter(self) -> Adapter:
        with supported(self.name):
            adapter: Adapter = import_module(self._module).ADAPTER
        return adapter

    def accepts(self, value: object) -> bool:
        framework = sys.modules.get(self.name)
        try:
            return framework is not None and any(
                isinstance(value, get(framework)) for get in self._getters
            )
        except AttributeError:  # It is still being imported.
            return False

    def to_numpy(self, tensor: object) -> HostArray:
        return self._adapter.to_numpy(tensor)

    def from_numpy(self, array: HostArray) -> object:
        return self._adapter.from_numpy(array)

    def dtype(self, tensor: object) -> DType:
        return self._adapter.dtype(tensor)

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        return self._adapter.call(op, inputs, attrs, out)
