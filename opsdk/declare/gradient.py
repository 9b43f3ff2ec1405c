"""How a grad op's slots connect to those of the op that it differentiates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from opsdk.declare.schema import Schema, find_slot
from opsdk.declare.slots import Grad, Slot
from opsdk.errors import InvalidArgumentError

if TYPE_CHECKING:
    from opsdk.call.op import Op


class Source(NamedTuple):
    side: Literal["input", "output", "output_grad"]
    position: int


@dataclass(frozen=True)
class Gradient:
    op: Op
    sources: tuple[Source, ...]
    """Where each input of the grad op comes from."""
    targets: tuple[int, ...]
    """For each output of the grad op, the input whose gradient it is."""
    attrs: tuple[int, ...]
    """For each attr of the grad op, the forward op's attr."""


def connect(schema: Schema, grad_op: Op) -> Gradient:
    """Match a grad op to the forward op's schema, or say what does not match."""
    grad = grad_op.schema
    sides: dict[Any, Sequence[Slot]] = {
        "input": schema.inputs,
        "output": schema.outputs,
        "output_grad": [Grad(slot) for slot in schema.outputs],
    }

    def source(slot: Slot) -> Source:
        for side, slots in sides.items():
            if (index := find_slot(slots, slot)) is not None:
                _check_form(grad, slot, slots[index], is_input=True)
                return Source(side, index)
        offered = [each for slots in sides.values() for each in slots]
        raise InvalidArgumentError(
            f"the input {slot} of the grad op {grad.name} names nothing; choose from {offered}"
        )

    def target(slot: Slot) -> int:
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
    sources = tuple(map(source, grad.inputs))
    targets = tuple(map(target, grad.outputs))
    if not any(each.side == "output_grad" for each in sources):
        raise InvalidArgumentError(
            f"the grad op {grad.name} takes no output's gradient; "
            f"add one of {sides['output_grad']} to its inputs"
        )
    attrs = tuple(forward_attrs.index((attr.name, attr.type_name)) for attr in grad.attrs)
    return Gradient(grad_op, sources, targets, attrs)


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
