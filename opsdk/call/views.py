"""Running an op on NumPy's views of a framework's tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opsdk.call.arguments import out_values
from opsdk.call.wrapping import as_result
from opsdk.errors import named_errors

if TYPE_CHECKING:
    from opsdk.call.links import Adapter
    from opsdk.call.op import Op


def as_outputs(op: Op, result: Any) -> list[Any]:
    """What a call returned, as one entry for each output."""
    return [result] if len(op.schema.outputs) == 1 else list(result)


def targets_among(op: Op, inputs: list[Any], out: Any) -> list[Any]:
    """Those of the caller's objects that the call would write to."""
    updated = [inputs[source] for source in op.schema.inplace if source is not None]
    return list(out_values([out, updated]))


def call_on_views(adapter: Adapter, op: Op, inputs: list[Any], attrs: list[Any], out: Any) -> Any:
    def viewed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return (tuple if isinstance(value, tuple) else list)(map(viewed, value))
        if not adapter.accepts(value):
            return value
        if id(value) not in views:
            views[id(value)] = view = adapter.to_numpy(value)
            owners[id(view)] = value
        return views[id(value)]

    def wrapped(output: Any) -> Any:
        if type(output) is list:
            return list(map(wrapped, output))
        if id(output) in owners:
            return owners[id(output)]
        return None if output is None else adapter.from_numpy(output)

    views: dict[int, Any] = {}
    # An output that went to one of the caller's own objects is returned as that object.
    owners = {id(each): each for each in targets_among(op, inputs, out)}
    with named_errors(op.name):
        arrays, keywords = viewed(inputs), {} if out is None else {"out": viewed(out)}
    return as_result(wrapped(as_outputs(op, op(*arrays, *attrs, **keywords))))
