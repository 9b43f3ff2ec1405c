from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

class Bridge:
    """Shares memory with tensors that offer `__dlpack_c_exchange_api__`.

    From its making on, the fast path takes tensors of exactly these types. `classify(tensor)` says
    whether autograd tracks one, or is None if its adapter must see it. If any is tracked, the
    caller gets `record(op, inputs, attrs, result)`. Each one written to goes to `mark_changed`.
    """

    def __new__(
        cls,
        types: tuple[type, ...],
        dtype_of: Callable[[int, int], Any],
        classify: Callable[[Any], bool | None],
        record: Callable[[Any, list[Any], list[Any], Any], Any],
        mark_changed: Callable[[Any], object],
        /,
    ) -> Bridge: ...
    def view(self, tensor: Any, /) -> NDArray[Any]: ...
    def wrap(self, array: NDArray[Any], /) -> Any: ...

class Replayer:
    def __init__(
        self,
        names: tuple[str, ...],
        defaults: tuple[Any, ...],
        roles: bytes,
        positional: int,
        input_count: int,
        attr_count: int,
        /,
    ) -> None: ...

def accelerate(subclass: type[Replayer], /) -> None: ...
def connect(tensor_type: type, tensor_fields: tuple[str, ...], invoke: int, /) -> None: ...
def suspend() -> None: ...
def resume() -> None: ...
def suspensions_address() -> int: ...
