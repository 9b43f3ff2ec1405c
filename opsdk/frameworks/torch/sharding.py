"""A call on DTensors. Each process computes its own rows, and no shard moves without a warning.

This lies below autograd, so a grad op comes here with DTensors as any other op does.
"""

import itertools
import math
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import make_contiguous_strides_for
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

import opsdk
from opsdk.call.plan import Plan
from opsdk.decomposition import RowAxes, row_axes
from opsdk.errors import InferenceError, InvalidArgumentError, OpWarning, about
from opsdk.frameworks.pure import PureCall
from opsdk.frameworks.torch.decomposed import decompose, refusing
from opsdk.frameworks.torch.inference import plan_for
from opsdk.frameworks.torch.overloads import Overload, Run
from opsdk.frameworks.torch.tensors import torch_dtype
from opsdk.runtime.shapes import Shape, Spec

_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(opsdk.__file__) + os.sep)


class _Split(NamedTuple):
    """How one dimension of the mesh divides a call's rows."""

    axis: int
    """Among the leading axes, counted from their end, as broadcasting counts."""
    size: int
    model: Shard | _StridedShard

    def of(self, leading: Shape) -> Placement:
        """Return how to place a tensor that has these leading axes."""
        dim = len(leading) + self.axis
        if dim < 0 or leading[dim] != self.size:
            return Replicate()
        if isinstance(self.model, _StridedShard):
            return _StridedShard(dim, split_factor=self.model.split_factor)
        return Shard(dim)


def add_rule(overload: Overload, run: Run) -> None:
    """Have an operator take DTensors, unless its user gives it a rule by `register_sharding`."""
    library = torch.library.Library("opsdk", "FRAGMENT")
    kernel = overload.kernel(partial(_run_sharded, run))

    def rule(
        kind: type, func: Any, types: object, args: Sequence[object], kwargs: object
    ) -> object:
        if func not in DTensor._op_dispatcher.sharding_propagator.op_strategy_funcs:
            return kernel(*args)
        library._destroy()  # Or else the call would come back here.
        return func(*args)

    torch.library.register_torch_dispatch(overload.target, DTensor, rule, lib=library)


def _run_sharded(run: Run, call: PureCall, given: Sequence[Tensor]) -> list[DTensor]:
    """Return the output tensors. `run` makes the call on plain ones."""
    mesh = _common_mesh(call, given)
    tensors = [it if isinstance(it, DTensor) else _replicated(it, mesh) for it in given]
    plan, is_member = plan_for(call, tensors), mesh.get_coordinate() is not None
    rows = _Rows.of(call, plan, tensors)
    splits = [rows and rows.split(call, tensors, dim) for dim in range(mesh.ndim)]
    if rows is None or not any(splits):
        whole = [Replicate()] * mesh.ndim
        shards = [_shard(call, at, it, whole, rows) for at, it in enumerate(tensors)]
        if is_member:  # Only the kernel may know the outputs' sizes.
            return [_replicated(output, mesh) for output in run(call, shards)]
        return [_assembled(None, mesh, whole, spec) for spec in plan.outputs.tensors]

    shards = [
        _shard(call, at, tensor, _placements(splits, rows.inputs[at], Replicate()), rows)
        for at, tensor in enumerate(tensors)
    ]
    results: Sequence[Tensor | None] = [None] * len(rows.outputs)
    if is_member:
        results = rows.compute(run, call, shards, splits, mesh)
    return [
        _assembled(result, mesh, _placements(splits, leading, Partial()), spec)
        for result, leading, spec in zip(results, rows.outputs, plan.outputs.tensors, strict=True)
    ]


def _assembled(
    shard: Tensor | None, mesh: DeviceMesh, placements: Sequence[Placement], spec: Spec
) -> DTensor:
    """A process that is not in the mesh has no shard."""
    if shard is None:
        shard = torch.empty(0, dtype=torch_dtype(spec.dtype), device=mesh.device_type)
    shape, strides = torch.Size(spec.shape), make_contiguous_strides_for(spec.shape)
    return DTensor.from_local(shard, mesh, placements, shape=shape, stride=strides)


def _replicated(tensor: Tensor, mesh: DeviceMesh) -> DTensor:
    return DTensor.from_local(tensor, mesh, [Replicate()] * mesh.ndim)


class _Rows(NamedTuple):
    """The leading axes of a call whose rows are independent: each tensor's, and their broadcast."""

    axes: RowAxes
    inputs: list[Shape]
    outputs: list[Shape]
    whole: Shape
    specs: Sequence[Spec]
    """The outputs in full."""

    @classmethod
    def of(cls, call: PureCall, plan: Plan, tensors: Sequence[Tensor]) -> "_Rows | None":
        axes = row_axes(call.op, plan)
        if axes is None or call.op.schema.lod_owners or plan.inputs.slots != call.slots:
            return None
        cores = [core for at, core in enumerate(axes.inputs) if at not in call.numbers]
        inputs = [_leading(it.shape, core) for it, core in zip(tensors, cores, strict=True)]
        pairs = zip(plan.outputs.tensors, axes.outputs, strict=True)
        outputs = [_leading(spec.shape, core) for spec, core in pairs]
        whole = tuple(torch.broadcast_shapes(*inputs))
        is_filled = axes.sums or all(leading == whole for leading in outputs)
        return cls(axes, inputs, outputs, whole, plan.outputs.tensors) if is_filled else None

    def split(self, call: PureCall, tensors: Sequence[DTensor], mesh_dim: int) -> _Split | None:
        """Follow an input that is updated in place, or else the sharded one with most axes."""
        owners = call.owners()
        updated = [at for at, index in enumerate(owners) if index in call.op.schema.inplace]
        for at in updated or sorted(range(len(tensors)), key=lambda at: -tensors[at].ndim):
            placement, leading = tensors[at].placements[mesh_dim], self.inputs[at]
            axis = placement.dim - len(leading) if _is_sharded(placement) else 0
            if axis < 0 and leading[axis] == self.whole[axis]:
                return _Split(axis, leading[axis], placement)
        return None

    def compute(
        self,
        run: Run,
        call: PureCall,
        shards: Sequence[Tensor],
        splits: Sequence[_Split | None],
        mesh: DeviceMesh,
    ) -> list[Tensor]:
        if self.axes.uses_index:  # Its kernel would count from 0 in each shard.
            with refusing(call, "keep its OPSDK_INDEX in a shard", "pass it replicated DTensors"):
                results = decompose(call, shards, _positions(self.whole, splits, mesh))
        else:
            results = run(call, shards)
        if call.op.declaration.inference.shape_fn and not self.axes.sums:
            self._check_shapes(call, shards, results)
        return results

    def _check_shapes(
        self, call: PureCall, shards: Sequence[Tensor], results: Sequence[Tensor]
    ) -> None:
        """Refuse a shape function that gives a shard other rows than it gives the whole."""
        pairs = zip(shards, self.inputs, strict=True)
        own = torch.broadcast_shapes(*(shard.shape[: len(leading)] for shard, leading in pairs))
        for result, spec in zip(results, self.specs, strict=True):
            if tuple(result.shape) != (expected := (*own, *spec.shape[len(own) :])):
                error = InferenceError(
                    f"its shape function gave a shard the shape {tuple(result.shape)}, and not "
                    f"{expected}; make it pass the leading axes on, or replicate the inputs"
                )
                raise about(call.op.name, error)


def _leading(shape: Shape, core: Sequence[str]) -> Shape:
    return tuple(shape[: len(shape) - len(core)])


def _is_sharded(placement: Placement) -> bool:
    return isinstance(placement, Shard | _StridedShard)


def _placements(
    splits: Sequence[_Split | None], leading: Shape, shared: Placement
) -> list[Placement]:
    """`shared` is for a mesh dimension that divides rows which all share the tensor."""
    own = [split.of(leading) if split else Replicate() for split in splits]
    return [
        shared if split and it.is_replicate() else it for it, split in zip(own, splits, strict=True)
    ]


def _common_mesh(call: PureCall, tensors: Sequence[Tensor]) -> DeviceMesh:
    """As in PyTorch, a plain tensor may join only if it is one number, or the caller says so."""
    first, *others = (each.device_mesh for each in tensors if isinstance(each, DTensor))
    plain = [at for at, it in enumerate(tensors) if not isinstance(it, DTensor) and it.numel() != 1]
    if plain and not DTensor._op_dispatcher._allow_implicit_replication:
        reason = (
            f"'{_name(call, plain[0])}' is a plain tensor among DTensors, and may differ between "
            "processes; wrap it with distribute_tensor or DTensor.from_local"
        )
    elif other := next((mesh for mesh in others if mesh != first), None):
        reason = f"one DTensor is on {first} and another is on {other}; put them on one mesh"
    else:
        return first
    raise about(call.op.name, InvalidArgumentError(reason))


def _name(call: PureCall, position: int) -> str:
    return call.op.schema.inputs[call.owners()[position]].name


def _shard(
    call: PureCall, position: int, tensor: DTensor, wanted: Sequence[Placement], rows: _Rows | None
) -> Tensor:
    """Return this process's part of an input, placed as wanted."""
    if tensor.placements == tuple(wanted):
        return tensor.to_local()
    if (moved := _moved_shard(tensor, wanted)) is not None:
        if rows is None:
            reason = "only an elementwise or rowwise kernel can run on a shard"
        elif moved.dim >= len(rows.inputs[position]):
            reason = "each row needs that axis whole"
        else:
            reason = "the other inputs are not sharded along with it"
        message = (
            f"{call.op.name}: '{_name(call, position)}' is sharded on its axis {moved.dim}, "
            f"and has to be gathered, as {reason}. "
            f"If this is meant, first redistribute it to {list(wanted)}"
        )
        _warn(message)
    return tensor.redistribute(placements=wanted).to_local()


def _warn(message: str) -> None:
    """Warn at the caller's line, which lies beyond PyTorch's dispatcher."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    inner = itertools.takewhile(lambda file: file.startswith(_LIBRARIES), files)
    warnings.warn(message, OpWarning, stacklevel=len(list(inner)) + 1)


def _moved_shard(tensor: DTensor, wanted: Sequence[Placement]) -> Shard | None:
    """Return a placement that has to be undone, if only to split its axis further out."""
    newly_split: set[int] = set()
    for size, had, new in zip(tensor.device_mesh.shape, tensor.placements, wanted, strict=True):
        if size > 1 and _is_sharded(had) and (had != new or had.dim in newly_split):
            return had
        if size > 1 and _is_sharded(new) and had != new:
            newly_split.add(new.dim)
    return None


def _positions(whole: Shape, splits: Sequence[_Split | None], mesh: DeviceMesh) -> Tensor:
    """Return where each row of this process's shard lies in the whole."""

    def along(axis: int) -> Tensor:
        steps = torch.arange(whole[axis], device=mesh.device_type) * math.prod(whole[axis:][1:])
        column = _replicated(steps.reshape(-1, *[1] * (-axis - 1)), mesh)
        own = [split if split and split.axis == axis else None for split in splits]
        wanted = _placements(own, tuple(column.shape), Replicate())
        return column.redistribute(placements=wanted).to_local()

    return reduce(torch.add, map(along, range(-len(whole), 0)))
