"""An operator's signatures, and how a pure call is spelt as their arguments."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from opsdk.call.op import Op
from opsdk.frameworks.pure import PureCall
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import Number

_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str"}
_READERS: dict[str, Callable[[str], Number]] = {
    "bool": "True".__eq__,
    "int": int,
    "float": float,
    "complex": complex,
}

Run: TypeAlias = Callable[[PureCall, Sequence[Tensor]], list[Tensor]]


class Overload:
    """One of an operator's signatures, which converts between its arguments and a pure call."""

    def __init__(self, library: torch.library.Library, op: Op, name: str, *, is_flat: bool) -> None:
        self._op, self.is_flat = op, is_flat
        schema = op.schema
        attrs = [f"{_TYPES[it.scalar]}{'[]' * it.is_list} {it.name}_" for it in schema.attrs]
        if is_flat:
            inputs, returns = ["Tensor[] tensors", "str form"], "Tensor[]"
        else:
            inputs = [f"Tensor {slot.name}_" for slot in schema.inputs]
            returns = f"({', '.join(['Tensor'] * len(schema.outputs))})"
        self.suffix = ".flat" * is_flat
        self.signature = f"({', '.join([*inputs, *attrs])}) -> {returns}"
        library.define(name + self.suffix + self.signature, tags=[torch.Tag.pt2_compliant_tag])
        self.target = getattr(getattr(torch.ops.opsdk, name), "flat" if is_flat else "default")

    def parsed(self, args: Sequence[Any]) -> tuple[PureCall, list[Tensor]]:
        if self.is_flat:
            return PureCall(self._op, *_read_form(args[1]), list(args[2:])), list(args[0])
        count = len(self._op.schema.inputs)
        return PureCall(self._op, tuple(range(count)), {}, list(args[count:])), list(args[:count])

    def returned(self, outputs: Sequence[object]) -> object:
        return (
            list(outputs) if self.is_flat else outputs[0] if len(outputs) == 1 else tuple(outputs)
        )

    def kernel(self, method: Run) -> Callable[..., object]:
        return lambda *args: self.returned(method(*self.parsed(args)))


def form_of(call: PureCall, tensors: Sequence[Tensor]) -> str:
    """Exported programs store this text, such as `[["tensor", "tensor"], null, "float 0.5"]`."""
    operands = call.operands([None] * len(tensors))
    words = operands.map(lambda it: "tensor" if it is None else f"{type(it).__name__} {it}")
    return json.dumps(words.nested())


def _read_form(text: str) -> tuple[Slots, Mapping[int, Number]]:
    words: Flat[str] = Flat.of(json.loads(text))
    numbers = {at: word.split() for at, word in enumerate(words.tensors) if word != "tensor"}
    return words.slots, {at: _READERS[kind](value) for at, (kind, value) in numbers.items()}
