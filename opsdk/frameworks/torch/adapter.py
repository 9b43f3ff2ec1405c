"""Choosing the cheapest way through a call that leaves nothing in PyTorch unaware of it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C._profiler import _RecordFunctionFast
from torch.autograd import profiler
from torch.autograd.graph import increment_version

from opsdk.call.op import Op, grad_chain
from opsdk.call.plugins import leaves
from opsdk.call.torch_symbols import SYMBOLS
from opsdk.declare.attrs import Attr
from opsdk.dtypes import DType, HostArray
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch import autograd, decomposed, proxies, tensors
from opsdk.frameworks.torch.library import output_slots
from opsdk.frameworks.torch.namespace import Namespace
from opsdk.frameworks.torch.symbols import as_tensors, specialised
from opsdk.runtime.flat import Flat


class TorchAdapter(MutableAdapter):
    name = "torch"

    def accepts(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def dtype(self, tensor: Tensor) -> DType:
        return tensors.dtype_of(tensor)

    def to_numpy(self, tensor: Tensor) -> HostArray:
        if tensors.is_on_accelerator(tensor):
            raise InvalidArgumentError(
                f"the tensor is on {tensor.device}, for which opsdk has no backend; "
                "move it to the CPU"
            )
        tensors.check_dense(tensor)
        tensors.dtype_of(tensor)
        if tensor.is_meta or type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            kind = "meta tensor" if tensor.is_meta else type(tensor).__name__
            raise InvalidArgumentError(f"a {kind} has no values that opsdk can read")
        if not tensors.is_lazy(tensor):
            return self.view(tensor)
        if tensor.is_neg() or tensor.is_conj():
            self.view(tensor)  # PyTorch would copy from a storage that has been freed.
        array = self.view(torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach()))
        array.flags.writeable = False
        return array

    def has_memory(self, tensor: Tensor) -> bool:
        return tensors.has_memory(tensor) and not tensors.is_watched()

    def is_followed(self, tensor: Tensor) -> bool:
        return not self.has_memory(tensor) or tensors.is_tracked(tensor) or tensors.is_lazy(tensor)

    def assign(self, target: Tensor, value: Tensor) -> None:
        if isinstance(value, tensors.dtensor_class()) and (
            value.placements != getattr(target, "placements", None)
            and not all(each.is_replicate() for each in value.placements)
        ):
            raise InvalidArgumentError(
                f"its result is placed as {list(value.placements)}, and would have to be gathered "
                "for out; pass a DTensor that is placed so too"
            )
        torch.ops.aten.copy_.default(target, value)  # The method refuses a fake CUDA tensor.

    def mark_changed(self, tensor: Tensor) -> None:
        increment_version(tensor)

    def constant(self, array: HostArray) -> Tensor:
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

    def call(self, op: Op, inputs: list[object], attrs: list[object], out: object) -> object:
        given = list(leaves([inputs, out]))
        if tracer := proxies.tracer_among([*given, *leaves(attrs)]):
            target = update_by_name if op.schema.has_inplace or out is not None else call_by_name
            args = _namespace.operator_for(op).name, *map(self._storable, [*inputs, *attrs])
            return proxies.add_node(tracer, op, target, args, out)
        if any(type(each) in SYMBOLS for each in given):
            return op.apply(specialised(as_tensors(op, inputs)), attrs, specialised(out))
        own = list(filter(self.accepts, given))
        with named_errors(op.name):
            for tensor in own:
                tensors.check_dense(tensor)
            tensors.device_of(own)
        if not profiler._is_profiler_enabled:
            return super().call(op, inputs, attrs, out)
        with _RecordFunctionFast(f"opsdk::{op.name}", own):
            return super().call(op, inputs, attrs, out)

    def _storable(self, value: object) -> object:
        """A graph of `torch.fx` holds tensors, but no NumPy arrays."""
        if isinstance(value, list | tuple):
            return list(map(self._storable, value))
        is_array = isinstance(value, np.ndarray | np.generic)
        return self.from_numpy(np.array(value)) if is_array else value

    def split(
        self, op: Op, inputs: list[object], attrs: list[object]
    ) -> tuple[PureCall, list[Tensor]]:
        """NumPy's arrays and Python's lists go to where the caller's tensors are."""
        call, given = super().split(op, inputs, attrs)
        own = list(filter(self.accepts, leaves(inputs)))
        if not own or len(own) == len(given):
            return call, given
        identities = set(map(id, own))
        return call, [it if id(it) in identities else tensors.beside(it, own) for it in given]

    def apply(self, call: PureCall, given: list[Tensor]) -> Flat[Tensor]:
        if all(map(self.has_memory, given)):
            outputs = self.run(call, given)
            is_tracked = any(map(tensors.is_tracked, given))
            return self.record(call, given, outputs) if is_tracked else outputs
        operator = _namespace.operator_for(call.op)
        decomposed.check_legacy_onnx(call, operator.name)
        return Flat(output_slots(call, given), operator(call, given))


ADAPTER = TorchAdapter(
    tensors.PLAIN_TYPES, tensors.classify, Tensor.is_conj, tensors.room, autograd.record
)
_namespace = Namespace(ADAPTER)


# A pickled graph of torch.fx imports these two by name.
def call_by_name(name: str, *args: object, **kwargs: object) -> object:
    return _namespace.op_for(name)(*args, **kwargs)


@torch.fx.has_side_effect  # type: ignore[untyped-decorator]
def update_by_name(name: str, *args: object, **kwargs: object) -> object:
    return _namespace.op_for(name)(*args, **kwargs)


def register(op: Op) -> Any:
    """Make an op and its grad ops PyTorch operators, and return its `torch.ops.opsdk.NAME`.

    Tracing does this by itself. Call it before loading an exported program in a new process.
    """
    if not isinstance(op, Op):
        raise InvalidTypeError(f"register needs an op that Build() returned, received {op!r}")
    operators = [_namespace.operator_for(each) for each in grad_chain(op, derived=2)]
    return operators[0].packet
