"""Choosing the cheapest way through a call that leaves nothing in PyTorch unaware of it."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch.autograd.graph import increment_version

from opsdk import _replay
from opsdk.call.arguments import out_values
from opsdk.call.op import Op
from opsdk.declare.attrs import Attr
from opsdk.dtypes import DType, from_dlpack_type
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.frameworks.backward import Backward, backward_of
from opsdk.frameworks.flat import FlatCall
from opsdk.frameworks.form import join
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.torch import autograd, tensors
from opsdk.frameworks.torch.library import operator_for, output_form
from opsdk.frameworks.torch.symbols import SYMBOLS, as_tensors, specialised


class TorchAdapter(MutableAdapter):
    name = "torch"
    bridge = _replay.Bridge(
        tensors.PLAIN_TYPES,
        from_dlpack_type,
        tensors.classify,
        autograd.record_result,
        increment_version,
    )

    def accepts(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def dtype(self, tensor: Any) -> DType:
        return tensors.dtype_of(tensor)

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        tensors.check_supported(tensor)
        tensors.dtype_of(tensor)
        if tensor.is_meta or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
            kind = "meta tensor" if tensor.is_meta else type(tensor).__name__
            raise InvalidArgumentError(f"a {kind} has no values that opsdk can read")
        if not tensors.is_lazy(tensor):
            return self.view(tensor)
        array = self.view(torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach()))
        array.flags.writeable = False
        return array

    def has_memory(self, tensor: Any) -> bool:
        return tensors.has_memory(tensor) and not tensors.is_watched()

    def is_followed(self, tensor: Any) -> bool:
        return not self.has_memory(tensor) or tensors.is_tracked(tensor) or tensors.is_lazy(tensor)

    def assign(self, target: Any, value: Any) -> None:
        target.copy_(value)

    def mark_changed(self, tensor: Any) -> None:
        increment_version(tensor)

    def constant(self, array: NDArray[Any]) -> Any:
        return torch.ops.aten.lift_fresh.default(super().constant(array))  # A tracer adopts it.

    def coerce(self, attr: Attr, value: Any) -> Any:
        """An int may stay a symbol."""
        if self.accepts(value) and not self.has_memory(value):
            value = value.tolist() if attr.is_list else value.item()
        if attr.is_list and isinstance(value, list | tuple):
            return [self.coerce(Attr(attr.name, attr.scalar), each) for each in value]
        if isinstance(value, torch.SymInt) and attr.scalar is int and not attr.is_list:
            return value
        return attr.coerce(specialised(value))

    def call(self, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
        given = list(out_values([inputs, out]))
        if any(type(each) in SYMBOLS for each in given):
            return op._apply(specialised(as_tensors(op, inputs)), attrs, specialised(out))
        with named_errors(op.name):
            for tensor in filter(self.accepts, given):
                tensors.check_supported(tensor)
            if len({tensor.is_meta for tensor in filter(self.accepts, given)}) > 1:
                raise InvalidArgumentError("one tensor is on meta and another is on cpu")
        return super().call(op, inputs, attrs, out)

    def apply(self, call: FlatCall, given: list[Any]) -> list[Any]:
        if all(map(self.has_memory, given)):
            outputs = self.run(call, given)
            if not any(map(tensors.is_tracked, given)):
                return outputs
            return list(autograd.record(call.op, call.form, call.attrs, given, outputs))
        form = output_form(call, given)
        if tensors.is_differentiated_by_transform():
            task = _Task(call, backward_of(call.op, call.form, form))
            return join(form, OpsdkTransformed.apply(task, *given))
        return join(form, operator_for(call.op, self)(call, given))


@dataclass(frozen=True)
class _Task:
    """Not a tuple, which `torch.func` would take apart."""

    call: FlatCall
    backward: Backward


class OpsdkTransformed(torch.autograd.Function):  # type: ignore[misc]
    """A call under `torch.func.grad` and its kin, which do not reach an operator's own autograd."""

    generate_vmap_rule = True

    @staticmethod
    def forward(task: _Task, *inputs: Any) -> tuple[Any, ...]:
        return tuple(operator_for(task.call.op, ADAPTER)(task.call, inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        autograd.save(ctx, inputs[0].backward, inputs[0].call.attrs, inputs[1:], output)

    backward = staticmethod(autograd.differentiate)
    jvp = staticmethod(autograd.refuse_forward_mode)


ADAPTER = TorchAdapter()


def register(op: Op) -> Any:
    """Make an op and its grad ops PyTorch operators, and return its `torch.ops.opsdk.NAME`.

    Tracing does this by itself. Call it before loading an exported program in a new process.
    """
    if not isinstance(op, Op):
        raise InvalidTypeError(f"register needs an op that Build() returned, received {op!r}")
    packet = operator_for(op, ADAPTER).packet
    if op.grad_op is not None:
        register(op.grad_op)
    return packet
