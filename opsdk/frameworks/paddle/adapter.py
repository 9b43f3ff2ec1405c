"""Paddle's dynamic graph."""

import paddle
from paddle.base.framework import EagerParamBase

from opsdk.dtypes import HostArray
from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.paddle import autograd
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat


def _is_tracked(tensor: paddle.Tensor) -> bool:
    return not tensor.stop_gradient and bool(paddle.is_grad_enabled())


def _classify(tensor: paddle.Tensor) -> bool | None:
    return (not tensor.stop_gradient and paddle.is_grad_enabled()) if tensor.is_dense() else None


def _room(tensor: paddle.Tensor, itemsize: int) -> int:
    """For the bridge: the bytes of its storage from its first element on."""
    return tensor._holder_size() - tensor._offset()  # type: ignore[no-any-return]


class PaddleAdapter(MutableAdapter):
    name = "paddle"

    def accepts(self, value: object) -> bool:
        return isinstance(value, paddle.Tensor)

    def to_numpy(self, tensor: paddle.Tensor) -> HostArray:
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
