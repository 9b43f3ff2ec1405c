"""Paddle's dynamic graph."""

from typing import Any

import paddle
from numpy.typing import NDArray
from paddle.base.framework import EagerParamBase

from opsdk import _replay
from opsdk.call.op import Op
from opsdk.call.views import as_outputs
from opsdk.call.wrapping import as_result
from opsdk.dtypes import from_dlpack_type
from opsdk.errors import InvalidArgumentError
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import split
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.paddle.autograd import record


def _is_tracked(tensor: Any) -> bool:
    return not tensor.stop_gradient and bool(paddle.is_grad_enabled())


def _classify(tensor: Any) -> bool | None:
    return _is_tracked(tensor) if tensor.is_dense() and tensor._is_initialized() else None


def _record_result(op: Op, inputs: list[Any], attrs: list[Any], result: Any) -> Any:
    form, tensors = split(inputs)
    return as_result(
        record(ADAPTER.apply, FlatCall(op, form, attrs), tensors, as_outputs(op, result))
    )


class PaddleAdapter(MutableAdapter):
    name = "paddle"
    bridge = _replay.Bridge(
        (paddle.Tensor, EagerParamBase),
        from_dlpack_type,
        _classify,
        _record_result,
        paddle.Tensor._bump_inplace_version,
    )

    def accepts(self, value: object) -> bool:
        return isinstance(value, paddle.Tensor)

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        if not tensor.is_dense():
            raise InvalidArgumentError("expected a dense tensor, received a sparse or empty one")
        if tensor._is_initialized() and not tensor.place.is_cpu_place():
            raise InvalidArgumentError(
                f"the tensor is on {tensor.place}, for which opsdk has no backend; "
                "move it to the CPU"
            )
        return self.view(tensor)

    def has_memory(self, tensor: Any) -> bool:
        return True

    def is_followed(self, tensor: Any) -> bool:
        return _is_tracked(tensor)

    def assign(self, target: Any, value: Any) -> None:
        target[...] = value

    def mark_changed(self, tensor: Any) -> None:
        tensor._bump_inplace_version()

    def apply(self, call: FlatCall, tensors: list[Any]) -> list[Any]:
        outputs = self.run(call, tensors)
        if not any(map(_is_tracked, tensors)):
            return outputs
        return record(self.apply, call, tensors, outputs)


ADAPTER = PaddleAdapter()
