from typing import Any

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
