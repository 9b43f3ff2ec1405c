"""The NPU vendor's library: named ops, each with inputs, outputs and attrs."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from opsdk import Stream, Tensor
from opsdk.errors import InvalidArgumentError, UnimplementedError
from opsdk.simulator import library

MAX_RANK = 6

COMPARISONS = {
    "equal": "Equal",
    "not_equal": "NotEqual",
    "less_than": "Less",
    "less_equal": "LessEqual",
    "greater_than": "Greater",
    "greater_equal": "GreaterEqual",
}


def check_rank(name: str, what: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise InvalidArgumentError(
            f"{name}: on the NPU the rank of {what} must be at most {MAX_RANK}, received {rank}"
        )


def _add_n(stream: Stream, inputs: Sequence[Tensor], out: Tensor, N: int) -> None:
    if len(inputs) != N:
        raise InvalidArgumentError(f"AddN: N is {N}, but there are {len(inputs)} inputs")
    library.add_n(stream, inputs, out)


def _tiling(name: str, launch: Callable[..., None]) -> Callable[..., None]:
    def run(
        stream: Stream, inputs: Sequence[Tensor], out: Tensor, multiples: Sequence[int]
    ) -> None:
        check_rank(name, "the input", inputs[0].ndim)
        check_rank(name, "multiples", len(multiples))
        launch(stream, inputs[0], list(map(operator.index, multiples)), out)

    return run


def _comparison(relation: str) -> Callable[..., None]:
    return lambda stream, inputs, out: library.compare(stream, relation, inputs[0], inputs[1], out)


class _VendorOp(NamedTuple):
    run: Callable[..., None]
    input_count: int | None
    attrs: frozenset[str] = frozenset()


_OPS = {
    "Add": _VendorOp(library.add_n, 2),
    "AddN": _VendorOp(_add_n, None, frozenset({"N"})),
    "Size": _VendorOp(lambda stream, inputs, out: library.size(stream, inputs[0], out), 1),
    "TileD": _VendorOp(_tiling("TileD", library.tile), 1, frozenset({"multiples"})),
    "TileGradD": _VendorOp(_tiling("TileGradD", library.tile_grad), 1, frozenset({"multiples"})),
    **{name: _VendorOp(_comparison(relation), 2) for relation, name in COMPARISONS.items()},
}


class NpuOpRunner:
    """One use of a vendor op.

    ```python
    def add3(a, b, c, ctx):
        NpuOpRunner("AddN", [a, b, c], ctx.outputs, {"N": 3}).run(ctx.stream)
    ```
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self._name = name
        self._inputs = inputs
        self._outputs = outputs
        self._attrs = attrs or {}

    def run(self, stream: Stream) -> None:
        """Check the arguments, and queue the op on a stream of an NPU."""
        name, inputs = self._name, self._inputs
        op = _OPS.get(name)
        if op is None:
            raise UnimplementedError(f"the NPU has no op {name!r}; it has {', '.join(_OPS)}")
        if not (isinstance(stream, Stream) and stream.device.kind == "npu"):
            raise InvalidArgumentError(f"{name}: expected a stream of an NPU, received {stream!r}")
        if op.input_count not in (None, len(inputs)) or len(self._outputs) != 1:
            raise InvalidArgumentError(
                f"{name}: expected {op.input_count or 'N'} inputs and 1 output, "
                f"received {len(inputs)} and {len(self._outputs)}"
            )
        if (self._attrs or op.attrs) and self._attrs.keys() != op.attrs:
            raise InvalidArgumentError(
                f"{name}: expected the attrs {sorted(op.attrs)}, received {list(self._attrs)}"
            )
        op.run(stream, inputs, self._outputs[0], **self._attrs)
