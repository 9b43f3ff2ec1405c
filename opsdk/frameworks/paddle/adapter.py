"""Paddle's dynamic graph, and the way from it to a static program."""

import os

import paddle
from paddle.base import core
from paddle.base.framework import EagerParamBase, global_var
from paddle.pir import Value

from opsdk.call.op import Op
from opsdk.dtypes import DType, HostArray
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.paddle import autograd, pylayer
from opsdk.frameworks.paddle.static import StaticAdapter
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat


def _is_tracked(tensor: paddle.Tensor) -> bool:
    return not tensor.stop_gradient and bool(paddle.is_grad_enabled())


def _classify(tensor: paddle.Tensor) -> bool | None:
    """For the bridge. Paddle has no tracer while it builds a static program."""
    if global_var._dygraph_tracer_ is None or not tensor.is_dense():
        return None
    return not tensor.stop_gradient and core._has_grad()


def _room(tensor: paddle.Tensor, itemsize: int) -> int:
    """For the bridge: the bytes of its storage from its first element on."""
    return tensor._holder_size() - tensor._offset()  # type: ignore[no-any-return]


class PaddleAdapter(MutableAdapter):
    name = "paddle"

    def accepts(self, value: object) -> bool:
        return isinstance(value, paddle.Tensor | Value)

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        if paddle.in_dynamic_mode():
            return super().call(op, inputs, attrs, out)
        return _static.call(op, inputs, attrs, out)

    def dtype(self, tensor: paddle.Tensor | Value) -> DType:
        return _static.dtype(tensor) if isinstance(tensor, Value) else super().dtype(tensor)

    def to_numpy(self, tensor: paddle.Tensor) -> HostArray:
        if isinstance(tensor, Value):
            _static.to_numpy(tensor)
        if not tensor.is_dense():
            raise InvalidArgumentError("expected a dense tensor, received a sparse or empty one")
        if tensor._is_initialized() and not tensor.place.is_cpu_place():
            raise InvalidArgumentError(
                f"the tensor is on {tensor.place}, for which opsdk has no backend; "
                "move it to the CPU"
            )
        return self.view(tensor)

    def has_memory(self, tensor: paddle.Tensor) -> bool:
        return True

    def is_followed(self, tensor: paddle.Tensor) -> bool:
        return _is_tracked(tensor)

    def snapshot(self, tensor: paddle.Tensor) -> paddle.Tensor:
        """As after Paddle's own in-place ops, a constant gets its old value's gradient as .grad."""
        if not (tensor.stop_gradient and pylayer.is_inexact(tensor)):
            return tensor.clone()
        tensor.stop_gradient = False
        copy = tensor.clone()
        tensor.stop_gradient = True
        return copy

    def assign(self, target: paddle.Tensor, value: paddle.Tensor) -> None:
        if 0 < target.ndim < 7:  # Indexing fails for any other rank.
            target[...] = value
        elif target.is_leaf and _is_tracked(target):  # Indexing checks this, and `assign` does not.
            raise InvalidArgumentError(
                "a leaf tensor that needs a gradient can be written to only under paddle.no_grad()"
            )
        else:
            paddle.assign(value, target)

    def mark_changed(self, tensor: paddle.Tensor) -> None:
        tensor._bump_inplace_version()

    def apply(self, call: PureCall, tensors: list[paddle.Tensor]) -> Flat[paddle.Tensor]:
        outputs = self.run(call, tensors)
        return self.record(call, tensors, outputs) if any(map(_is_tracked, tensors)) else outputs


ADAPTER = PaddleAdapter(
    (paddle.Tensor, EagerParamBase), _classify, lambda tensor: False, _room, autograd.record
)
_static = StaticAdapter(ADAPTER)


def register_saved(path: str | os.PathLike[str], *ops: Op) -> None:
    """Give Paddle the operators that a saved program calls, so that a new process can load it.

    `path` is what `paddle.jit.save` or `save_inference_model` was given. `ops` are those that the
    program calls, but for any that a plugin publishes.

    ```python
    register_saved("model", rms_norm)
    model = paddle.jit.load("model")
    ```
    """
    for op in ops:
        if not isinstance(op, Op):
            raise InvalidTypeError(
                f"register_saved needs ops that Build() returned, received {op!r}"
            )
    _static.operators.add_saved(os.fspath(path), ops)
