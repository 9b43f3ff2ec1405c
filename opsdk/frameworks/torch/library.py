"""Ops as operators of PyTorch's dispatcher, where its compilers, modes and transforms meet them."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function

from opsdk.call.op import Op
from opsdk.errors import InvalidArgumentError, NotFoundError, named_errors
from opsdk.frameworks.mutable import MutableAdapter
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch import batching, caches
from opsdk.frameworks.torch.inference import infer
from opsdk.frameworks.torch.tensors import is_tracked, may_hide_tangents, torch_dtype
from opsdk.native.paddle import strict
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import Number
from opsdk.runtime.shapes import Spec

_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str"}
_READERS: dict[str, Callable[[str], Number]] = {
    "bool": "True".__eq__,
    "int": int,
    "float": float,
    "complex": complex,
}

_library = torch.library.Library("opsdk", "FRAGMENT")


class Operator:
    """An operator of the namespace `opsdk`, which is pure even if the op works in place.

    Any call fits the overload `flat(Tensor[] tensors, str form, *attrs) -> Tensor[]`. An op whose
    slots are all plain tensors also has a default overload, with the op's own signature.
    """

    def __init__(self, op: Op, name: str, adapter: MutableAdapter) -> None:
        self.name = name
        self._op, self._adapter = op, adapter
        self._signatures: dict[str, str] = {}
        schema = op.schema
        attrs = [f"{_TYPES[it.scalar]}{'[]' * it.is_list} {it.name}_" for it in schema.attrs]
        # For any other op, the core has held the outputs against the inference already.
        self._may_depart = any(slot.optional for slot in schema.outputs) or strict(op) is not op
        self._plain_slots = None
        if not any(slot.vec or slot.optional for slot in (*schema.inputs, *schema.outputs)):
            self._plain_slots = tuple(range(len(schema.inputs)))
            inputs = [f"Tensor {slot.name}_" for slot in schema.inputs]
            returns = ", ".join(["Tensor"] * len(schema.outputs))
            self._define(name, "", [*inputs, *attrs], f"({returns})", is_flat=False)
        flat = ["Tensor[] tensors", "str form", *attrs]
        self._define(name, ".flat", flat, "Tensor[]", is_flat=True)
        self.packet = getattr(torch.ops.opsdk, name)

    def __call__(self, call: PureCall, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The output tensors, flat."""
        if call.slots != self._plain_slots or call.numbers:
            return list(self.packet.flat(list(tensors), _form(call, tensors), *call.attrs))
        result = self.packet.default(*tensors, *call.attrs)
        return list(result) if isinstance(result, tuple | list) else [result]

    def alias(self, name: str) -> None:
        """Make `torch.ops.opsdk.<name>` this very operator, so that a trace gets its own name."""
        for overload, signature in self._signatures.items():  # TorchScript asks the dispatcher.
            _library.define(name + overload + signature)
            target = self.packet.flat if overload else self.packet.default
            _library.impl(name + overload, partial(target), "CompositeImplicitAutograd")
        setattr(torch.ops.opsdk, name, self.packet)

    def _define(
        self, name: str, overload: str, parameters: list[str], returns: str, *, is_flat: bool
    ) -> None:
        def parsed(args: Sequence[Any]) -> tuple[PureCall, list[Tensor]]:
            if is_flat:
                return PureCall(self._op, *_read_form(args[1]), list(args[2:])), list(args[0])
            count = len(self._op.schema.inputs)
            return PureCall(self._op, tuple(range(count)), {}, list(args[count:])), list(
                args[:count]
            )

        def returned(outputs: Sequence[object]) -> object:
            return list(outputs) if is_flat else outputs[0] if len(outputs) == 1 else tuple(outputs)

        def kernel(method: Callable[..., list[Tensor]], *args: object) -> object:
            return returned(method(*parsed(args)))

        def batched(info: Any, dims: Sequence[Any], *args: object) -> object:
            call, tensors = parsed(args)
            own = dims[0] if is_flat else dims[: len(tensors)]
            outputs = batching.map_batch(self, call, tensors, own, info.batch_size)
            return returned(outputs), returned([0] * len(outputs))

        name += overload
        self._signatures[overload] = signature = f"({', '.join(parameters)}) -> {returns}"
        _library.define(name + signature, tags=[torch.Tag.pt2_compliant_tag])
        _library.impl(name, partial(kernel, self._run), "CPU")
        _library.impl(name, partial(kernel, self._record), "Autograd")
        _library.impl(name, partial(kernel, partial(batching.map_legacy_batch, self)), "Batched")
        torch.library.register_fake(f"opsdk::{name}", partial(kernel, _fake), lib=_library)
        torch.library.register_vmap(f"opsdk::{name}", batched, lib=_library)

    def _run(self, call: PureCall, tensors: list[Tensor]) -> list[Tensor]:
        with named_errors(self._op.name):
            arrays = list(map(self._adapter.to_numpy, tensors))
        outputs = (call.run_as_inferred if self._may_depart else call.run)(arrays)
        return list(map(self._adapter.from_numpy, outputs.tensors))

    def _record(self, call: PureCall, tensors: list[Tensor]) -> list[Tensor]:
        with torch._C._AutoDispatchBelowAutograd():
            outputs = self(call, tensors)
        if not (any(map(is_tracked, tensors)) or may_hide_tangents()):
            return outputs
        computed = Flat(output_slots(call, tensors), outputs)
        with enable_single_level_autograd_function():  # As for PyTorch's own operators.
            return list(self._adapter.record(call, tensors, computed).tensors)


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


def _form(call: PureCall, tensors: Sequence[Tensor]) -> str:
    """Exported programs store this text, such as `[["tensor", "tensor"], null, "float 0.5"]`."""
    operands = call.operands([None] * len(tensors))
    words = operands.map(lambda it: "tensor" if it is None else f"{type(it).__name__} {it}")
    return json.dumps(words.nested())


def _read_form(text: str) -> tuple[Slots, Mapping[int, Number]]:
    words: Flat[str] = Flat.of(json.loads(text))
    numbers = {at: word.split() for at, word in enumerate(words.tensors) if word != "tensor"}
    return words.slots, {at: _READERS[kind](value) for at, (kind, value) in numbers.items()}


def _fake(call: PureCall, tensors: list[Tensor]) -> list[Tensor]:
    def size(inferred: int) -> int | torch.SymInt:
        if isinstance(inferred, torch.SymInt) or inferred != -1:
            return inferred
        if tensors[0].is_meta:
            raise InvalidArgumentError(
                f"{call.op.name}: an output's size depends on the data, and meta tensors have none"
            )
        return torch.library.get_ctx().new_dynamic_size()

    def empty(spec: Spec) -> Tensor:
        return tensors[0].new_empty(list(map(size, spec.shape)), dtype=torch_dtype(spec.dtype))

    caches.key_caches_by(call.op)  # Any compile comes here before it looks in a cache.
    return list(map(empty, infer(call, tensors).tensors))
