"""A `take` and a scatter at any indices, each along one axis that stands for all that it has."""

import math
from collections.abc import Collection, Mapping, Sequence

from opsdk.compiler.c_types import BOOL, INT
from opsdk.compiler.graph import Axes, Node, merged, without
from opsdk.compiler.tensors import Kind
from opsdk.decomposition.layout import Layout, Value, broadcast_shape
from opsdk.decomposition.libraries.portable import Array, Size


def gathered(layout: Layout, value: Value, at: Mapping[Node, Value], fill: Array) -> Value:
    library, kept = layout.library, without(value.axes, at)
    own = without(merged(index.axes for index in at.values()), kept)
    table = layout.aligned(layout.occupied(value, tuple(at), fill), (*kept, *at))
    flat = _flat_index(layout, at.values(), table.shape[-len(at) :], (*kept, *own))
    table, index = layout.flattened(table, len(at)), layout.flattened(flat.array, len(own))
    return Value(layout.unflattened(library.gather(table, index), own), (*kept, *own))


def scattered(
    layout: Layout, kind: Kind, value: Value, over: Axes, onto: Mapping[Node, Value], nothing: Array
) -> Value:
    library = layout.library
    kept = without(merged(each.axes for each in (value, *onto.values())), over)
    sizes, axes = list(map(layout.length, onto)), (*kept, *over)
    flat = _flat_index(layout, onto.values(), sizes, axes)
    shape = (*broadcast_shape(value.leading, flat.leading), *map(layout.length, axes))
    index, values = (
        layout.flattened(library.xp.broadcast_to(each, shape), len(over))
        for each in (flat.array, layout.aligned(value, axes))
    )
    folded, dtype = layout.filled(values, math.prod(sizes), nothing), library.dtype_of(values)
    if not any(map(library.is_empty, (*sizes, *shape))):
        numbers = INT if dtype == BOOL else dtype
        start, values = library.astype(folded, numbers), library.astype(values, numbers)
        folded = library.astype(library.scatter(kind, start, index, values), dtype)
    return Value(layout.unflattened(folded, tuple(onto)), (*kept, *onto))


def _flat_index(
    layout: Layout, indices: Collection[Value], sizes: Sequence[Size], axes: Axes
) -> Value:
    """Return the row-major position of some indices, with the size 1 for an axis that none has."""
    library = layout.library
    flat, *others = (layout.aligned(index, axes) for index in indices)
    for index, size in zip(others, sizes[1:], strict=True):
        flat = flat * library.scalar(size, library.dtype_of(index)) + index
    return Value(library.with_rank(flat, len(axes)), axes)
