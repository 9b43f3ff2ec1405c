"""Reducing a sum of TensorArrays to ordinary calls."""

from collections.abc import Sequence
from typing import Any

from opsdk.call.op import Op
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.runtime import arrays
from opsdk.runtime.tensor import Tensor
from opsdk.runtime.tensor_array import TensorArray


def sum_arrays(op: Op, xs: Sequence[Any], out: Any) -> TensorArray:
    """Add TensorArrays slot by slot. Nothing changes until every slot has been checked."""
    for name, each in [*((f"xs[{n}]", x) for n, x in enumerate(xs)), ("out", out)]:
        if not (isinstance(each, TensorArray) or (each is None and name == "out")):
            raise InvalidArgumentError(
                f"sum: TensorArrays cannot be mixed with tensors, and {name} is a "
                f"{type(each).__name__}"
            )
    if not xs:
        raise InvalidArgumentError("sum: xs must hold at least one array, received an empty list")

    columns = [_contributors(op, xs, slot) for slot in range(max(map(len, xs)))]
    accumulating = out is xs[0]
    everything = [tensor for column in columns for tensor in column]
    totals: list[Tensor | None] = []
    for slot, column in enumerate(columns):
        held = out[slot] if accumulating and slot < len(out) else None
        if not column:
            totals.append(held)
        elif held is column[0] and _can_accumulate(held, everything):
            totals.append(held if len(column) == 1 else op(column, out=held))
        else:
            totals.append(op(column))
    if out is None:
        return TensorArray(totals)
    out[:] = totals
    return out  # type: ignore[no-any-return]


def _contributors(op: Op, xs: Sequence[TensorArray], slot: int) -> list[Tensor]:
    found: list[Tensor] = []
    for index, array in enumerate(xs):
        tensor = array[slot] if slot < len(array) else None
        if tensor is None or not tensor.size:
            continue
        first = found[0] if found else tensor
        for field in "device", "dtype", "shape", "lod":
            if getattr(tensor, field) != getattr(first, field):
                error = InvalidTypeError if field == "dtype" else InvalidArgumentError
                raise error(
                    f"sum: slot {slot} of input xs[{index}] must have the "
                    f"{field.replace('lod', 'LoD')} {getattr(first, field)}, as an earlier input "
                    f"has, received {getattr(tensor, field)}"
                )
        found.append(tensor)
    if found:
        with named_errors(op.name):
            op.plan(op.bind([found], {}).signature).load()
    return found


def _can_accumulate(held: Tensor, everything: Sequence[Tensor]) -> bool:
    """Whether writing to `held` would change no other slot, of this array or another."""

    def memory(tensor: Tensor) -> arrays.Array:
        return tensor.numpy() if tensor.device.is_host else tensor

    own = memory(held)
    if not arrays.is_writable(own):
        return False
    neighbours = (each for each in everything if each.device is held.device)
    return sum(arrays.overlaps(own, memory(each)) for each in neighbours) == 1
