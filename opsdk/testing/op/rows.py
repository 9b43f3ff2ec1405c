"""What a row kernel's own declaration gives the checker: its inputs' shapes, and a reference."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from opsdk.call.op import Op
from opsdk.debug.rerun import HostCall, Rerun
from opsdk.debug.tolerance import is_inexact, widened
from opsdk.declare.attrs import AttrValue
from opsdk.declare.rows import RowSignature
from opsdk.dtypes import HostArray
from opsdk.native.rows import RowKernel
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Shape
from opsdk.testing.op.reference import Reference

Relation: TypeAlias = Mapping[str, Callable[[int], int]]
"""How each size of a signature follows from a case's last number."""

_MOST_IN_A_ROW = 1 << 13  # A body may take time in the square of this.
_MOST_IN_A_TENSOR = 1 << 18
_MOST_RELATIONS = 800
_RULES: tuple[Callable[[int], int], ...] = (
    lambda n: n,
    lambda n: 2 * n,
    lambda n: n + 1,
    lambda n: 3 * n,
    lambda n: 4 * n,
    lambda n: n * n,
    lambda n: 32 * n,
    lambda n: 1 << n.bit_length(),
    lambda n: 1,
)


def relations(rows: RowSignature) -> Iterator[Relation]:
    """Yield sizes that all differ, and then the ways in which a body may have tied them."""
    names = [name for name in rows.names if name not in rows.free_names]
    yield {name: gap.__add__ for gap, name in enumerate(names)}
    choices = (
        rules
        for count in range(1, len(_RULES) + 1)
        for rules in itertools.product(_RULES[:count], repeat=len(names))
        if _RULES[count - 1] in rules
    )
    for rules in itertools.islice(choices, _MOST_RELATIONS):
        yield dict(zip(names, rules, strict=True))


def row_shapes(rows: RowSignature, shape: Shape, relation: Relation) -> list[Shape]:
    """Return the shape of each input's row in a case, made smaller if it would be too large."""
    *leading, base = shape or (1,)
    most = min(_MOST_IN_A_ROW, _MOST_IN_A_TENSOR // max(math.prod(leading), 1))
    while True:
        sizes = {name: rule(base) for name, rule in relation.items()}
        shapes = rows.row_shapes(sizes)
        if base <= 1 or max(map(math.prod, shapes)) <= most:
            return shapes[: len(rows.inputs)]
        base = base * 3 // 4


class PlainReference(Reference):
    """A row kernel's body as it was written, run by C in double precision."""

    def __init__(self, op: Op) -> None:
        super().__init__(op, op.schema)
        self._op = op

    @classmethod
    def of(cls, op: Op) -> "PlainReference | None":
        for each in op.declaration.kernels:
            if isinstance(each.kernel, RowKernel):
                plain = replace(each.kernel, is_tuned=False, dtypes=None)
                kernels = (replace(each, kernel=plain, device=None),)
                declaration = replace(
                    op.declaration, kernels=kernels, gradient=None, derives_grad=False
                )
                return cls(Op(declaration))
        return None

    def expected(self, inputs: Flat[HostArray], attrs: Sequence[AttrValue]) -> Flat[HostArray]:
        def wide(array: HostArray, index: int) -> HostArray:
            is_free = is_inexact(array) and index not in self._op.schema.fixed_dtypes
            return widened(array) if is_free else array

        arrays = list(map(wide, inputs.tensors, inputs.owners()))
        return self(Flat(inputs.slots, arrays), attrs)

    def __call__(self, inputs: Flat[HostArray], attrs: Sequence[AttrValue]) -> Flat[HostArray]:
        """Return the outputs in the inputs' own dtypes, in which the body may overflow."""
        return Rerun(self._op, lookup.host(), HostCall(inputs, attrs)).run(inputs, sanitized=True)
