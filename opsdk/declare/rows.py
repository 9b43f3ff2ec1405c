"""Row signatures, such as "(n),(n)->(n)": which last axes of each slot make one row."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.errors import InferenceError, InvalidArgumentError, InvalidTypeError
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape, Spec, broadcast_shapes

Core: TypeAlias = tuple[str, ...]
"""For each axis of a row, the name of its size or else that size's digits."""

_SIZE = "(?:[A-Za-z_][A-Za-z0-9_]*|[1-9][0-9]{0,17})"
_CORE = rf"\((?:{_SIZE}(?:,{_SIZE})*,?)?\)"
_SIDE = f"{_CORE}(?:,{_CORE})*"


@dataclass(frozen=True)
class RowSignature:
    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]

    @classmethod
    def parse(cls, text: object) -> Self:
        if not isinstance(text, str):
            raise InvalidTypeError(
                f'a signature is a str such as "(n)->(n)", received {text!r:.60}'
            )
        if not re.fullmatch(f"(?:{_SIDE})?->{_SIDE}", re.sub(r"\s*([(),]|->)\s*", r"\1", text)):
            raise InvalidArgumentError(
                f'{text!r:.60} is not a signature; write one such as "(n),(m,n),()->(m)"'
            )
        inputs, outputs = (re.findall(r"\((.*?)\)", side, re.DOTALL) for side in text.split("->"))
        return cls(
            *(tuple(tuple(re.findall(r"\w+", it)) for it in side) for side in (inputs, outputs))
        )

    def __str__(self) -> str:
        sides = self.inputs, self.outputs
        return "->".join(",".join(f"({','.join(core)})" for core in side) for side in sides)

    @property
    def names(self) -> list[str]:
        sizes = (size for core in (*self.inputs, *self.outputs) for size in core)
        return [size for size in dict.fromkeys(sizes) if not size.isdigit()]

    @property
    def free_names(self) -> list[str]:
        """The sizes that no input has."""
        return [name for name in self.names if not any(name in core for core in self.inputs)]

    def row_shapes(self, sizes: Mapping[str, int]) -> list[Shape]:
        """Return the shape of a row of each input, then of each output. A size not given is 1."""
        return [
            tuple(int(size) if size.isdigit() else sizes.get(size, 1) for size in core)
            for core in (*self.inputs, *self.outputs)
        ]

    def check(self, schema: Schema) -> None:
        if (len(self.inputs), len(self.outputs)) != (len(schema.inputs), len(schema.outputs)):
            raise InvalidArgumentError(
                f'the signature "{self}" has {len(self.inputs)} inputs and {len(self.outputs)} '
                f"outputs, but the op has {len(schema.inputs)} and {len(schema.outputs)}"
            )

    def shapes(self, schema: Schema, inputs: Flat[Spec]) -> list[Shape]:
        """Return each output's shape, in which a size that no input has is -1."""
        sizes = _Sizes()
        leading = sizes.broadcast(list(_tensors(schema.inputs, self.inputs, inputs)))
        return [(*leading, *map(sizes.get, core)) for core in self.outputs]

    def sizes(self, schema: Schema, inputs: Flat[Spec]) -> dict[str, int]:
        """Return the value of each name that these inputs have."""
        sizes = _Sizes()
        sizes.broadcast(list(_tensors(schema.inputs, self.inputs, inputs)))
        return {name: sizes.get(name) for name in self.names if sizes.get(name) >= 0}

    def check_outputs(self, schema: Schema, inputs: Flat[Spec], outputs: Flat[Spec]) -> None:
        """Refuse shapes from an author's function that the kernel would not fill."""
        sizes = _Sizes()
        leading = sizes.broadcast(list(_tensors(schema.inputs, self.inputs, inputs)))
        for slot, core, shape in _tensors(schema.outputs, self.outputs, outputs):
            if -1 in shape or sizes.split(slot, core, shape) != leading:
                raise InferenceError(
                    f"output '{slot.name}' must have the shape {(*leading, *core)}, but was "
                    f"inferred as {shape}; SetInferShapeFn gives the sizes that no input has"
                )


def _tensors(
    slots: Sequence[Slot], cores: Sequence[Core], specs: Flat[Spec]
) -> Iterator[tuple[Slot, Core, Shape]]:
    for spec, index in zip(specs.tensors, specs.owners(), strict=True):
        yield slots[index], cores[index], spec.shape


class _Sizes:
    """The value of each named size, and the slot that gave it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, str]] = {}

    def get(self, name: str) -> int:
        return int(name) if name.isdigit() else self._known.get(name, (-1,))[0]

    def split(self, slot: Slot, core: Core, shape: Shape) -> Shape:
        """Note a tensor's sizes, and return its leading axes."""
        first, own = len(shape) - len(core), f"'{slot.name}'"
        if first < 0:
            raise InvalidArgumentError(
                f"{own} must end in the axes ({', '.join(core)}), but has the shape {shape}"
            )
        for name, size in zip(core, shape[first:], strict=True):
            fixed = (int(name), "the signature") if name.isdigit() else (size, own)
            expected, giver = self._known.setdefault(name, fixed)
            if size != expected:
                raise InvalidArgumentError(
                    f"the size {name} is {expected} in {giver}, but {size} in {own}, "
                    f"which has the shape {shape}"
                )
        return shape[:first]

    def broadcast(self, tensors: Sequence[tuple[Slot, Core, Shape]]) -> Shape:
        leading = [self.split(*each) for each in tensors]
        try:
            return broadcast_shapes(*leading)
        except InvalidArgumentError:
            pairs = zip(tensors, leading, strict=True)
            each = ", ".join(f"{shape} in '{slot.name}'" for (slot, _, _), shape in pairs)
            raise InvalidArgumentError(f"the leading axes do not broadcast: {each}") from None
