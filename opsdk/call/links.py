"""What plugins add to a call: kernels for others' ops, and adapters for frameworks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from opsdk.call.views import call_on_views
from opsdk.declare.kernel import Registration
from opsdk.dtypes import DType

if TYPE_CHECKING:
    from opsdk.call.op import Op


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
    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        """A view of the tensor's memory. Where only a copy can be had, make it read-only."""

    @abstractmethod
    def from_numpy(self, array: NDArray[Any]) -> Any:
        """A tensor with the array's values, which may share its memory."""

    def dtype(self, tensor: Any) -> DType:
        """The tensor's dtype. Override it if some tensors have no values, as tracers do not."""
        return self.to_numpy(tensor).dtype

    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        """Run an op for a caller who passed such a tensor, and return what the caller gets.

        `inputs` and `attrs` are as the caller gave them, in the order of the op's declaration.
        By default the op runs on views. Override it to take part in autograd or in tracing.
        """
        return call_on_views(self, op, inputs, attrs, out)


class Links(Protocol):
    """What the core needs to know of plugins."""

    @property
    def ops(self) -> Mapping[str, Op]: ...

    def kernels_for(self, op: Op) -> Sequence[Registration]: ...

    def adapter_for(self, value: object) -> Adapter | None: ...


discover: Callable[[], Links]  # opsdk/__init__.py sets it.
