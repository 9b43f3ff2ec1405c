"""Which axes of a call's tensors may stay split over a mesh, and how they then lie on it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import jax
from jax.sharding import NamedSharding, PartitionSpec

from opsdk.declare.rows import Core
from opsdk.frameworks.jax.work import Work
from opsdk.runtime.shapes import Shape, Shaped, Spec, broadcast_shapes

if TYPE_CHECKING:
    from opsdk.decomposition import RowAxes

Mesh: TypeAlias = jax.sharding.Mesh | jax.sharding.AbstractMesh
MeshAxes: TypeAlias = tuple[str, ...]
Split: TypeAlias = tuple[MeshAxes, ...]
"""For each axis of a tensor, the axes of the mesh that it is split over."""
Axes: TypeAlias = tuple[int | None, ...]
"""For each axis of a tensor, the loop that runs along it, or None if the kernel needs it whole."""


class Loops(NamedTuple):
    """The loops of a call whose steps are independent: over each batch, and each leading axis."""

    inputs: Sequence[Axes]
    outputs: Sequence[Axes]

    @property
    def are_none(self) -> bool:
        return all(loop is None for axes in self.inputs for loop in axes)


def loops_of(work: Work, tensors: Sequence[Shaped], *, over_rows: bool = True) -> Loops:
    from opsdk.decomposition import row_axes

    call, plan = work.call, work.plan(tensors)
    levels = [work.levels(at) for at in range(len(tensors))]
    shapes = [tensor.shape[len(own) :] for tensor, own in zip(tensors, levels, strict=True)]
    shapes += [spec.shape for spec in plan.outputs.tensors]
    levels += [list(range(len(work.batches)))] * len(plan.outputs.tensors)
    rows = row_axes(call.op, plan) if over_rows and plan.inputs.slots == call.slots else None
    if rows is None:
        within: list[Axes] = [(None,) * len(shape) for shape in shapes]
    else:
        within = _row_loops(work, rows, shapes)
    axes = [(*outer, *inner) for outer, inner in zip(levels, within, strict=True)]
    return Loops(axes[: len(tensors)], axes[len(tensors) :])


def _row_loops(work: Work, rows: "RowAxes", shapes: Sequence[Shape]) -> list[Axes]:
    """These loops come after those of the batches. None runs along an axis that is broadcast."""
    cores = [core for at, core in enumerate(rows.inputs) if at not in work.call.numbers]
    cores += rows.outputs
    leading = [it[: len(it) - len(core)] for it, core in zip(shapes, cores, strict=True)]
    sizes = broadcast_shapes(*leading)
    loops = range(len(work.batches), len(work.batches) + len(sizes))

    def axes(own: Shape, core: Core) -> Axes:
        outer = (loops[at] if own[at] == sizes[at] else None for at in range(-len(own), 0))
        return (*outer, *[None] * len(core))

    return list(map(axes, leading, cores))


@dataclass(frozen=True)
class Layout:
    """A way for each device to do a part of a call."""

    mesh: Mesh
    inputs: Sequence[Split]
    outputs: Sequence[Split]
    gathered: Sequence[int]
    """The inputs of which a device needs more than it has."""

    @property
    def input_shardings(self) -> list[NamedSharding]:
        return list(map(self.sharding, self.inputs))

    @property
    def output_shardings(self) -> list[NamedSharding]:
        return list(map(self.sharding, self.outputs))

    @property
    def used_axes(self) -> list[str]:
        """The mesh axes along which devices do different parts."""
        used = {name for split in self.inputs for name in _names(split)}
        return [name for name in self.mesh.axis_names if name in used]

    @property
    def sums(self) -> list[MeshAxes]:
        """For each output, the mesh axes along which it has only a part of a sum over rows."""
        return [tuple(it for it in self.used_axes if it not in _names(own)) for own in self.outputs]

    def sharding(self, split: Split) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*(names or None for names in split)))

    def shards(self, tensors: Sequence[Shaped], splits: Sequence[Split]) -> list[Spec]:
        return [
            Spec(tensor.dtype, tuple(map(self._shard_size, tensor.shape, split)))
            for tensor, split in zip(tensors, splits, strict=True)
        ]

    def _shard_size(self, size: int, names: MeshAxes) -> int:
        return size // device_count(self.mesh, names)


def lay_out(
    work: Work, loops: Loops, tensors: Sequence[Shaped], mesh: Mesh, given: Sequence[Split]
) -> Layout:
    """Keep as much of the given splits as the loops allow. Of two that clash, the first wins."""
    chosen: dict[int | None, MeshAxes] = {}
    for tensor, axes, split in zip(tensors, loops.inputs, given, strict=True):
        for size, loop, names in zip(tensor.shape, axes, split, strict=True):
            is_free = loop not in (None, *chosen) and not {*names} & {*_names(chosen.values())}
            if names and is_free and size % device_count(mesh, names) == 0:
                chosen[loop] = names
    layout = _layout(loops, mesh, given, chosen)
    if _infers_shards(work, tensors, layout):
        return layout
    batches = range(len(work.batches))
    return _layout(loops, mesh, given, {it: names for it, names in chosen.items() if it in batches})


def _layout(
    loops: Loops, mesh: Mesh, given: Sequence[Split], chosen: dict[int | None, MeshAxes]
) -> Layout:
    inputs, outputs = (
        [tuple(chosen.get(loop, ()) for loop in axes) for axes in side] for side in loops
    )
    gathered = [
        at
        for at, pair in enumerate(zip(given, inputs, strict=True))
        if any(
            device_count(mesh, had) > 1 and needed[: len(had)] != had
            for had, needed in zip(*pair, strict=True)
        )
    ]
    return Layout(mesh, inputs, outputs, gathered)


def _infers_shards(work: Work, tensors: Sequence[Shaped], layout: Layout) -> bool:
    """Whether the op, given shards of its inputs, would make shards of its outputs."""
    expected = layout.shards(work.outputs(tensors), layout.outputs)
    with suppress(Exception):  # A shape function may insist on the whole array's sizes.
        return work.outputs(layout.shards(tensors, layout.inputs)) == expected
    return False


def explicit_layout(work: Work, types: Sequence[jax.core.ShapedArray]) -> Layout | None:
    """Return the layout that the inputs' types ask for, if they are on a mesh's explicit axes."""
    mesh = next((it.sharding.mesh for it in types if it.sharding.mesh.explicit_axes), None)
    if mesh is None:
        return None
    given = [split_of(each.sharding.spec, each.ndim) for each in types]
    return lay_out(work, loops_of(work, types), types, mesh, given)


def split_of(spec: PartitionSpec, rank: int) -> Split:
    entries = [*spec, *[None] * (rank - len(spec))]
    return tuple(() if it is None else it if isinstance(it, tuple) else (it,) for it in entries)


def device_count(mesh: Mesh, names: Iterable[str]) -> int:
    return int(math.prod(mesh.shape[name] for name in names))


def _names(split: Iterable[MeshAxes]) -> list[str]:
    return [name for names in split for name in names]


def warn_of_gather(work: Work, position: int) -> None:
    call = work.call
    slot = call.op.schema.inputs[call.owners()[position]]
    call.op.declaration.warnings.give(
        "gather",
        f"the input '{slot.name}' is sharded along an axis that the kernel needs whole, so it is "
        "gathered. An elementwise or rowwise kernel keeps the shards of leading axes that its "
        "inputs split alike. Reshard the input first, or call the op within jax.shard_map",
    )
