"""Wiring a grad op to the op that it differentiates, by the names in the source."""

from opsdk.call.op import Op
from opsdk.declare.gradient import Gradient, Source
from opsdk.errors import InvalidArgumentError
from opsdk.native.paddle.registry import Definition
from opsdk.native.paddle.schema import attr_name, identity, position_of


def gradient_of(forward: Definition, backward: Definition, grad_op: Op) -> Gradient:
    def gradients(slots: list[str]) -> list[str]:
        return [f"{identity(slot)}@GRAD" for slot in slots]

    def source(slot: str) -> Source:
        if (position := position_of(slot, forward.inputs)) is not None:
            return Source("input", position)
        if (position := position_of(slot, forward.outputs)) is not None:
            return Source("output", position)
        if (position := position_of(slot, gradients(forward.outputs))) is not None:
            return Source("output_grad", position)
        raise unmatched("input", slot)

    def target(slot: str) -> int:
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
        grad_op,
        tuple(map(source, backward.inputs)),
        tuple(map(target, backward.outputs)),
        tuple(map(attr, backward.attrs)),
    )
