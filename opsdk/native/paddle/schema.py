"""An op's schema and the wiring of its grad op, from Paddle's spelling of them.

Paddle binds by position and allows any text as a name, so names are mended here, never refused.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from opsdk.declare.attrs import Attr, parse_attr
from opsdk.declare.gradient import Gradient, Origin
from opsdk.declare.schema import RESERVED, Schema, is_identifier
from opsdk.declare.slots import Slot
from opsdk.errors import InvalidArgumentError
from opsdk.native.paddle.registry import Definition


def identity(spelling: str) -> str:
    """What tells one slot from another: "X@VECTOR@GRAD" is "X@GRAD"."""
    return re.sub("@(VECTOR|OPTIONAL|NEW)", "", spelling)


def position_of(spelling: str, slots: Sequence[str]) -> int | None:
    wanted = identity(spelling)
    return next((index for index, each in enumerate(slots) if identity(each) == wanted), None)


def attr_name(declaration: str) -> str:
    return declaration.partition(":")[0].strip()


def updated_inputs(definition: Definition) -> list[int | None]:
    """For each output, the input that the kernel updates to make it."""
    updated: list[int | None] = [None] * len(definition.outputs)
    for source, target in definition.inplace:
        index = position_of(source, definition.inputs)
        position = position_of(target, definition.outputs)
        if index is None or position is None:
            raise InvalidArgumentError(
                f"SetInplaceMap maps {source!r} to {target!r}, but the inputs are "
                f"{definition.inputs} and the outputs {definition.outputs}"
            )
        updated[position] = index
    return updated


def schema_of(definition: Definition) -> Schema:
    taken = set(RESERVED)
    inputs = tuple(_slot(spelling, taken) for spelling in definition.inputs)
    attrs = tuple(_attr(declaration, taken) for declaration in definition.attrs)
    outputs = []
    updated = updated_inputs(definition)
    for spelling, source in zip(definition.outputs, updated, strict=True):
        slot = _slot(spelling, taken)
        # Sources leave out Optional and Vec where they follow from an input.
        primal = position_of(identity(spelling).removesuffix("@GRAD"), definition.inputs)
        if source is not None:
            slot = replace(slot, vec=inputs[source].vec, optional=inputs[source].optional)
        elif slot.grad_order and primal is not None and inputs[primal].optional:
            slot = replace(slot, optional=True)
        outputs.append(slot)
    # A grad op updates copies, so that to its callers none of its outputs is in place.
    unrelated = (None,) * len(outputs)
    inplace = unrelated if definition.order else tuple(updated)
    return Schema(definition.name, inputs, tuple(outputs), attrs, inplace, unrelated)


def prepare(definition: Definition) -> None:
    """Tell an op's library what follows from the names of its slots."""
    outputs, updated = schema_of(definition).outputs, updated_inputs(definition)
    vecs = [n for n, slot in enumerate(outputs) if slot.vec and updated[n] is None]
    if len(vecs) > 1:
        raise InvalidArgumentError("only one output that is not in place can be a Vec")
    definition.prepare(updated, vecs[0] if vecs else None)


def _mended(name: str) -> str:
    return re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII)


def _slot(spelling: str, taken: set[str]) -> Slot:
    base, *marks = spelling.split("@")
    base = _mended(base) + "_new" * ("NEW" in marks)
    slot = Slot(base, "VECTOR" in marks, "OPTIONAL" in marks, marks.count("GRAD"))
    while slot.name in taken or not is_identifier(slot.name):
        slot = replace(slot, base=f"{slot.base}_")
    taken.add(slot.name)
    return slot


def _attr(declaration: str, taken: set[str]) -> Attr:
    attr = parse_attr(declaration)
    name = _mended(attr.name)
    while name in taken or not is_identifier(name):
        name += "_"
    taken.add(name)
    return replace(attr, name=name)


def gradient_of(forward: Definition, backward: Definition) -> Gradient:
    def gradients(slots: list[str]) -> list[str]:
        return [f"{identity(slot)}@GRAD" for slot in slots]

    def origin(slot: str) -> Origin:
        if (position := position_of(slot, forward.inputs)) is not None:
            return Origin("input", position)
        if (position := position_of(slot, forward.outputs)) is not None:
            return Origin("output", position)
        if (position := position_of(slot, gradients(forward.outputs))) is not None:
            return Origin("output_grad", position)
        raise unmatched("input", slot)

    def primal(slot: str) -> int:
        if (position := position_of(slot, gradients(forward.inputs))) is None:
            raise unmatched("output", slot)
        return position

    def attr(declaration: str) -> int:
        names = list(map(attr_name, forward.attrs))
        if attr_name(declaration) not in names:
            raise unmatched("attr", declaration)
        return names.index(attr_name(declaration))

    def unmatched(what: str, name: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"the {what} {name!r} of {backward.name} names nothing in {forward.name}"
        )

    return Gradient(
        tuple(map(origin, backward.inputs)),
        tuple(map(primal, backward.outputs)),
        tuple(map(attr, backward.attrs)),
    )
