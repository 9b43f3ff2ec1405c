"""Ops as operators of PyTorch's dispatcher, where its compilers, modes and transforms meet them."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import _len_torch_dispatch_stack
from torch._functorch.utils import enable_single_level_autograd_function
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensorMode

from opsdk.call.op import Op
from opsdk.errors import InvalidArgumentError, NotFoundError, OpError, about
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch import batching, caches, decomposed
from opsdk.frameworks.torch.inference import infer
from opsdk.frameworks.torch.overloads import Overload, Run, form_of
from opsdk.frameworks.torch.tensors import dtensor_class, is_tracked, torch_dtype
from opsdk.native.paddle import strict
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.shapes import Spec

_library = torch.library.Library("opsdk", "FRAGMENT")


class Operator:
    """An operator of the namespace `opsdk`, which is pure even if the op works in place.

    Any call fits the overload `flat(Tensor[] tensors, str form, *attrs) -> Tensor[]`. An op whose
    slots are all plain tensors also has a default overload, with the op's own signature.
    """

    def __init__(self, op: Op, name: str, adapter: MutableAdapter) -> None:
        self.name = name
        self._op, self._adapter = op, adapter
        schema = op.schema
        # For any other op, the core has held the outputs against the inference already.
        self._may_depart = any(slot.optional for slot in schema.outputs) or strict(op) is not op
        is_plain = not any(slot.vec or slot.optional for slot in (*schema.inputs, *schema.outputs))
        self._plain_slots = tuple(range(len(schema.inputs))) if is_plain else None
        forms = (False, True) if is_plain else (True,)
        self._overloads = [Overload(_library, op, name, is_flat=is_flat) for is_flat in forms]
        for overload in self._overloads:
            self._implement(overload)
        self.packet = getattr(torch.ops.opsdk, name)
        self._takes_dtensors = False
        self._admit_dtensors()

    def __call__(self, call: PureCall, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The output tensors, flat."""
        self._admit_dtensors()
        if call.slots != self._plain_slots or call.numbers:
            return list(self.packet.flat(list(tensors), form_of(call, tensors), *call.attrs))
        result = self.packet.default(*tensors, *call.attrs)
        return list(result) if isinstance(result, tuple | list) else [result]

    def alias(self, name: str) -> None:
        """Make `torch.ops.opsdk.<name>` this very operator, so that a trace gets its own name."""
        for each in self._overloads:  # TorchScript asks the dispatcher.
            _library.define(name + each.suffix + each.signature)
            _library.impl(name + each.suffix, partial(each.target), "CompositeImplicitAutograd")
        setattr(torch.ops.opsdk, name, self.packet)

    def _implement(self, overload: Overload) -> None:
        target = overload.target
        kernels: dict[str, Run] = {
            "CPU": self._run,
            "CompositeExplicitAutograd": decomposed.on_accelerator,
            "Autograd": partial(self._record, target),
            "Batched": partial(batching.map_legacy_batch, self),
        }
        for key, method in kernels.items():
            _library.impl(target, overload.kernel(method), key)
        torch.library.register_fake(target, overload.kernel(partial(_fake, target)), lib=_library)
        torch.library.register_vmap(target, partial(self._batched, overload), lib=_library)
        rule = partial(_functionalized, overload)
        torch.library.register_torch_dispatch(target, FunctionalTensorMode, rule, lib=_library)

    def _admit_dtensors(self) -> None:
        """Importing DTensor takes long, so this waits until the program has done that."""
        if not self._takes_dtensors and dtensor_class():
            from opsdk.frameworks.torch import sharding

            self._takes_dtensors = True
            for overload in self._overloads:
                sharding.add_rule(overload, self)

    def _run(self, call: PureCall, tensors: Sequence[Tensor]) -> list[Tensor]:
        try:
            arrays = list(map(self._adapter.to_numpy, tensors))
        except OpError as error:  # `named_errors` would cost a tenth of a small call.
            about(self._op.name, error)
            raise
        outputs = (call.run_as_inferred if self._may_depart else call.run)(arrays)
        return list(map(self._adapter.from_numpy, outputs.tensors))

    def _record(
        self, target: OpOverload, call: PureCall, tensors: Sequence[Tensor]
    ) -> list[Tensor]:
        """Like PyTorch's own operators, it serves one level of `torch.func` at a time."""
        is_transformed = torch._C._are_functorch_transforms_active()
        with torch._C._AutoDispatchBelowAutograd():
            if not is_transformed and decomposed.needs_accelerator(target, tensors):
                caches.key_caches_by(call.op)
                outputs = decomposed.on_accelerator(call, tensors)  # So that any mode sees it.
            else:
                outputs = self(call, tensors)
        # A compiler, which is a mode, enters forward mode behind the back of `is_tracked`.
        if not (is_transformed or _len_torch_dispatch_stack() or any(map(is_tracked, tensors))):
            return outputs
        computed = Flat(output_slots(call, tensors), outputs)
        with enable_single_level_autograd_function() if is_transformed else nullcontext():
            return list(self._adapter.record(call, [*tensors], computed).tensors)

    def _batched(self, overload: Overload, info: Any, dims: Sequence[Any], *args: object) -> object:
        call, tensors = overload.parsed(args)
        own = dims[0] if overload.is_flat else dims[: len(tensors)]
        outputs = batching.map_batch(self, call, tensors, own, info.batch_size)
        return overload.returned(outputs), overload.returned([0] * len(outputs))


def _functionalized(
    overload: Overload, mode: Any, func: OpOverload, types: object, args: Any, kwargs: Any
) -> object:
    """A compiler or an exporter is making its final graph. What it gets here, it can fuse."""
    call, tensors = overload.parsed(args)
    if decomposed.needs_onnx(func):
        compute = decomposed.for_onnx
    elif decomposed.needs_accelerator(func, tensors):
        compute = decomposed.on_accelerator
    else:
        return mode.__torch_dispatch__(func, types, args, kwargs)
    with mode:
        return overload.returned(compute(call, tensors))


@cache
def refusal(message: str) -> Any:
    """Return an operator that stands for a missing one in a stored program, and raises if it runs.

    `torch.export.load` swaps an error that is raised while it loads for one that names nothing.
    """

    def refuse() -> NoReturn:
        raise NotFoundError(message)

    name = f"_missing_{refusal.cache_info().currsize}"
    for overload, returns in (name, "Tensor"), (f"{name}.flat", "Tensor[]"):
        _library.define(f"{overload}() -> {returns}")
        _library.impl(overload, refuse, "CompositeExplicitAutograd")
    return getattr(torch.ops.opsdk, name)


def output_slots(call: PureCall, tensors: Sequence[Tensor]) -> Slots:
    return call.output_slots(lambda: infer(call, tensors))


def _fake(target: OpOverload, call: PureCall, tensors: Sequence[Tensor]) -> list[Tensor]:
    def size(inferred: int) -> int | torch.SymInt:
        if isinstance(inferred, torch.SymInt) or inferred != -1:
            return inferred
        if like.is_meta:
            raise InvalidArgumentError(
                f"{call.op.name}: an output's size depends on the data, and meta tensors have none"
            )
        return torch.library.get_ctx().new_dynamic_size()

    def empty(spec: Spec) -> Tensor:
        return like.new_empty(list(map(size, spec.shape)), dtype=torch_dtype(spec.dtype))

    caches.key_caches_by(call.op)  # Any compile comes here before it looks in a cache.
    if decomposed.needs_accelerator(target, tensors):
        return decomposed.on_accelerator(call, tensors)
    like = next((each for each in tensors if not each.is_cpu), tensors[0])
    return list(map(empty, infer(call, tensors).tensors))
