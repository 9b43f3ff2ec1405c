"""How a grad op's slots connect to those of the op that it differentiates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from opsdk.declare.schema import Schema, find_slot
from opsdk.declare.slots import Grad, Slot
from opsdk.errors import InvalidArgumentError
from opsdk.runtime.flat import Flat

T = TypeVar("T")

Side: TypeAlias = Literal["input", "output", "output_grad"]


class Origin(NamedTuple):
    """A slot of the forward op."""

    side: Side
    slot: int


@dataclass(frozen=True)
class Gradient:
    reads: tuple[Origin, ...]
    """Where each input of the grad op comes from."""
    wrt: tuple[int, ...]
    """For each output of the grad op, the forward op's input whose gradient it is."""
    attrs: tuple[int, ...]
    """For each attr of the grad op, the index of the forward op's attr."""

    @property
    def seeded(self) -> list[int]:
        """The outputs whose gradients the grad op reads, in its order."""
        return [slot for side, slot in self.reads if side == "output_grad"]

    def gather(self, inputs: Flat[T], outputs: Flat[T], output_grads: Flat[T]) -> Flat[T]:
        """Return the grad op's inputs, from the tensors of a forward call."""
        sides = {"input": inputs, "output": outputs, "output_grad": output_grads}
        return Flat.of([sides[side].nested()[slot] for side, slot in self.reads])

    def gather_attrs(self, attrs: Sequence[T]) -> list[T]:
        return [attrs[index] for index in self.attrs]

    def differentiates(self, output: int) -> bool:
        """Whether the grad op reads this output's gradient. If not, the output is a constant."""
        return Origin("output_grad", output) in self.reads


def unread_outputs(schema: Schema, gradient: Gradient) -> dict[int, str]:
    """By the index of each output that is a constant though nobody said so, what to say of it."""
    return {
        index: f"the grad op does not read {Grad(slot)}, so no gradient passes through the output "
        f"'{slot.name}'. Add it to the grad op's inputs or, if this is meant, declare the op with "
        f"SetNonDifferentiable([{slot}])"
        for index, slot in enumerate(schema.outputs)
        if not (gradient.differentiates(index) or index in schema.non_differentiable)
    }


def connect(schema: Schema, grad: Schema) -> Gradient:
    """Match a grad op's schema to the forward op's, or say what does not match."""
    sides: dict[Side, Sequence[Slot]] = {
        "input": schema.inputs,
        "output": schema.outputs,
        "output_grad": [Grad(slot) for slot in schema.outputs],
    }

    def origin(slot: Slot) -> Origin:
        for side, slots in sides.items():
            if (index := find_slot(slots, slot)) is not None:
                _check_form(grad, slot, slots[index], is_input=True)
                return Origin(side, index)
        offered = [each for slots in sides.values() for each in slots]
        raise InvalidArgumentError(
            f"the input {slot} of the grad op {grad.name} names nothing; choose from {offered}"
        )

    def primal(slot: Slot) -> int:
        index = find_slot(schema.inputs, slot.primal) if slot.grad_order else None
        if index is None:
            offered = [Grad(each) for each in schema.inputs if not each.lod]
            raise InvalidArgumentError(
                f"the output {slot} of the grad op {grad.name} names nothing; choose from {offered}"
            )
        _check_form(grad, slot, schema.inputs[index], is_input=False)
        return index

    forward_attrs = [(attr.name, attr.type_name) for attr in schema.attrs]
    for attr in grad.attrs:
        if (attr.name, attr.type_name) not in forward_attrs:
            raise InvalidArgumentError(
                f"the grad op {grad.name} has the attr '{attr.name}: {attr.type_name}', and this "
                "op does not; declare it on both, with one type"
            )
    reads = tuple(map(origin, grad.inputs))
    wrt = tuple(map(primal, grad.outputs))
    if not any(each.side == "output_grad" for each in reads):
        raise InvalidArgumentError(
            f"the grad op {grad.name} takes no output's gradient; "
            f"add one of {sides['output_grad']} to its inputs"
        )
    for index in schema.non_differentiable:
        if Origin("output_grad", index) in reads:
            raise InvalidArgumentError(
                f"SetNonDifferentiable names {schema.outputs[index]}, but the grad op {grad.name} "
                f"reads {sides['output_grad'][index]}; leave out one of the two"
            )
    attrs = tuple(forward_attrs.index((attr.name, attr.type_name)) for attr in grad.attrs)
    return Gradient(reads, wrt, attrs)


def _check_form(grad: Schema, slot: Slot, forward: Slot, *, is_input: bool) -> None:
    if slot.vec != forward.vec:
        raise InvalidArgumentError(
            f"{slot} of the grad op {grad.name} stands for {forward}; make both a Vec, or neither"
        )
    if is_input and forward.optional and not slot.optional:
        raise InvalidArgumentError(
            f"{slot} of the grad op {grad.name} stands for {forward}, which may be None; "
            "wrap it in Optional"
        )
