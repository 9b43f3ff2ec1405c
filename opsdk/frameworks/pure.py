"""A call as a framework sees it: a pure function of a list of tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from opsdk.call.op import Op, outputs_of
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import HostArray
from opsdk.errors import InferenceError, about, named_errors
from opsdk.native.paddle import strict
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat, Slots
from opsdk.runtime.numbers import NUMBER_TYPES, Number, number_type
from opsdk.runtime.shapes import Shaped, Spec, matches, spec_of

T = TypeVar("T")


@dataclass(eq=False, repr=False, slots=True)
class PureCall:
    """All of a call but its tensors. Python numbers are part of it, as attrs are."""

    op: Op
    slots: Slots
    numbers: Mapping[int, Number]
    """By their positions among the operands."""
    attrs: Sequence[AttrValue]

    @classmethod
    def split(
        cls, op: Op, operands: Flat[Any], attrs: Sequence[AttrValue]
    ) -> tuple[Self, list[Any]]:
        """Return a call, and its tensors."""
        numbers, tensors = {}, []
        for position, each in enumerate(operands.tensors):
            if isinstance(each, NUMBER_TYPES):
                numbers[position] = number_type(each)(each)
            else:
                tensors.append(each)
        return cls(op, operands.slots, numbers, attrs), tensors

    def operands(self, tensors: Sequence[T]) -> Flat[T | Number]:
        """Return what `split` took apart."""
        operands: list[T | Number] = list(tensors)
        for position, number in self.numbers.items():
            operands.insert(position, number)
        return Flat(self.slots, operands)

    def owners(self) -> list[int]:
        """Return, for each tensor, the index of its input."""
        owners = Flat.numbering(self.slots).owners()
        return [index for at, index in enumerate(owners) if at not in self.numbers]

    def _key(self) -> object:
        # As text, because as keys 1, 1.0 and True are equal, and so are 0.0 and -0.0.
        return self.op, self.slots, repr((self.numbers, self.attrs))

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PureCall) and self._key() == other._key()

    def __repr__(self) -> str:
        return f"{self.op.name}{list(self.attrs) or ''}"

    @property
    def uses_index(self) -> bool:
        """Whether its results depend on positions, which joining or splitting calls would move."""
        return any(each.kernel.uses_index for each in self.op.kernels)

    def plan(self, tensors: Sequence[Shaped], *, is_symbolic: bool = False) -> Plan:
        """Return the plan on the host. A compiler relies on inference, even for a Paddle op."""
        op, operands = strict(self.op), self.operands(tensors)
        with named_errors(op.name):
            return op.plan(
                Signature.of(
                    op.declaration, lookup.host(), operands, self.attrs, is_symbolic=is_symbolic
                )
            )

    def output_slots(self, infer: Callable[[], Flat[Spec]]) -> Slots:
        """Only a Vec or an Optional among the outputs makes it worth calling `infer`."""
        outputs = self.op.schema.outputs
        is_plain = not any(slot.vec or slot.optional for slot in outputs)
        return tuple(range(len(outputs))) if is_plain else infer().slots

    def run(self, arrays: Sequence[HostArray]) -> Flat[HostArray]:
        """Return the outputs. One that the op would leave in an input is left in a copy."""
        inputs, inplace = self.operands(arrays), self.op.schema.inplace
        if self.op.schema.has_inplace:
            pairs = zip(inputs.tensors, inputs.owners(), strict=True)
            inputs = Flat(self.slots, [np.copy(it) if at in inplace else it for it, at in pairs])
        return outputs_of(self.op, self.op(*inputs.nested(), *self.attrs))

    def run_as_inferred(self, arrays: Sequence[HostArray]) -> Flat[HostArray]:
        """Return the outputs for a compiler, which has been promised the inferred ones."""
        inferred, outputs = self.plan(arrays).outputs, self.run(arrays)
        promised: list[HostArray] = []
        for index, slot in enumerate(self.op.schema.outputs):
            made, specs = outputs.slot(index), inferred.slot(index)
            if outputs.slots[index] is None and slot.grad_order:
                made = [np.zeros(spec.shape, spec.dtype) for spec in specs]
            if len(made) != len(specs) or not all(map(_is_like, made, specs)):
                error = InferenceError(
                    f"in compiled code, output '{slot.name}' must be as inferred, "
                    f"{_listed(specs)}, but the kernel returned {_listed(made)}"
                )
                raise about(self.op.name, error)
            promised += made
        return Flat(inferred.slots, promised)


def _is_like(array: HostArray, spec: Spec) -> bool:
    return spec_of(array).dtype == spec.dtype and matches(array.shape, spec.shape)


def _listed(tensors: Sequence[Shaped]) -> str:
    return ", ".join(str(spec_of(each)) for each in tensors) or "None"
