"""What plugins add to a call: kernels for others' ops, and adapters for frameworks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from opsdk.core.kernel import Registration
from opsdk.dtypes import DType

if TYPE_CHECKING:
    from opsdk.core.op import Op


class Adapter(ABC):
    """Lets ops take and return one framework's tensors. A plugin passes one to `add_adapter`."""

    name: str

    @abstractmethod
    def accepts(self, value: object) -> bool:
        """Whether `value` is one of its tensors. This must not import the framework."""

    @abstractmethod
    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        """The tensor's values, without a copy where that is possible."""

    def dtype(self, tensor: Any) -> DType:
        """The tensor's dtype. Override it if some tensors have no values, as tracers do not."""
        return self.to_numpy(tensor).dtype

    @abstractmethod
    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        """Run an op for a caller who passed such a tensor, and return what the caller gets.

        `inputs` and `attrs` are as the caller gave them, in the order of the op's declaration.
        """


class Links(Protocol):
    """What the core needs to know of plugins."""

    def kernels_for(self, op: Op) -> Sequence[Registration]: ...

    def adapter_for(self, value: object) -> Adapter | None: ...


discover: Callable[[], Links]  # opsdk/__init__.py sets it.
