"""Wiring a grad op to the op that it differentiates, by the names in the source."""

from opsdk.declare.gradient import Gradient, Origin
from opsdk.errors import InvalidArgumentError
from opsdk.native.paddle.registry import Definition
from opsdk.native.paddle.schema import attr_name, identity, position_of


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
