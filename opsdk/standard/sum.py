"""sum(xs, out=None), and its gradients."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsdk.builder import OpBuilder, build_op
from opsdk.call.op import Op
from opsdk.declare.slots import Grad, Slot, Vec
from opsdk.dtypes import HALF, DType, HostArray
from opsdk.errors import InvalidArgumentError, InvalidTypeError, named_errors
from opsdk.runtime import arrays
from opsdk.runtime.shapes import Shape
from opsdk.runtime.tensor import Tensor
from opsdk.runtime.tensor_array import TensorArray
from opsdk.standard.declaring import NUMBERS, Examples, sample, standard_op

_CASES = [(1, (5,)), (2, ()), (3, (4, 7)), (9, (67,)), (2, (0, 3))]


def _common_shape(xs: list[Shape]) -> Shape:
    if not xs:
        raise InvalidArgumentError("xs must hold at least one tensor, received an empty list")
    for shape in xs:
        if shape != xs[0]:
            raise InvalidArgumentError(f"xs must have one shape, received {xs[0]} and {shape}")
    return xs[0]


def _common_dtype(xs: list[DType]) -> DType:
    for dtype in xs:
        if dtype != xs[0]:
            raise InvalidTypeError(f"xs must have one dtype, received {xs[0]} and {dtype}")
    return xs[0]


def _sum_reference(xs: list[HostArray]) -> HostArray:
    terms = [x for x in xs if x.size] or xs[:1]
    dtype = terms[0].dtype
    widened = (x.astype(np.float32 if dtype in HALF else dtype) for x in terms)
    return np.asarray(functools.reduce(np.add, widened)).astype(dtype)


def _sum_examples(rng: np.random.Generator, dtype: DType) -> Examples:
    for count, shape in [*_CASES, (3, (150_001,))]:
        yield ([sample(rng, shape, dtype) for _ in range(count)],), {}


def _summing(name: str, terms: Slot, result: str | Slot) -> OpBuilder:
    return (
        build_op(name)
        .Inputs([terms])
        .Outputs([result])
        .SetInferShapeFn(_common_shape)
        .SetInferDtypeFn(_common_dtype)
        .SetShareLoD({terms: result})
        .SetReferenceFn(_sum_reference)
        .SetExamplesFn(_sum_examples)
    )


def _grad_shapes(xs: list[Shape], out_grad: Shape) -> list[Shape]:
    for shape in xs:
        if 0 not in shape and shape != out_grad:
            raise InvalidArgumentError(f"out_grad must have shape {shape}, received {out_grad}")
    return xs


def _grad_reference(xs: list[HostArray], out_grad: HostArray) -> list[HostArray]:
    return [out_grad.copy() if x.size else np.empty(x.shape, out_grad.dtype) for x in xs]


def _grad_examples(rng: np.random.Generator, dtype: DType) -> Examples:
    for count, shape in _CASES:
        out_grad, *xs = (sample(rng, shape, dtype) for _ in range(count + 1))
        yield (xs, out_grad), {}


class Sum(Op):
    """The element-wise sum of a list of tensors of one dtype and shape, added left to right.

    Empty tensors are skipped. Half types accumulate in float32, and integers wrap. `out` may be any
    of the inputs. A list of TensorArrays is added slot by slot.
    """

    def apply(self, inputs: list[object], attrs: list[object], out: object) -> object:
        (xs,) = inputs
        if isinstance(xs, list | tuple) and any(isinstance(it, TensorArray) for it in (*xs, out)):
            return _sum_arrays(self, xs, out)
        return super().apply(inputs, attrs, out)


def _sum_arrays(op: Op, xs: Sequence[Any], out: Any) -> TensorArray:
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
    return [arrays.overlaps(own, memory(each)) for each in neighbours].count(True) == 1


def _sum_op(builder: OpBuilder, same_as: str | None = None) -> Op:
    return standard_op(
        builder, NUMBERS, Sum, same_as=same_as, skips_empty=True, positional_out=True
    )


_terms = Vec("Xs")

sum_grad_grad = _sum_op(_summing("sum_grad_grad", Grad(Grad(_terms)), Grad(Grad("Out"))), "sum")

sum_grad = standard_op(
    build_op("sum_grad")
    .Inputs([_terms, Grad("Out")])
    .Outputs([Grad(_terms)])
    .SetDispatchInput(Grad("Out"))
    .SetInferShapeFn(_grad_shapes)
    .SetInferDtypeFn(lambda xs, out_grad: out_grad)
    .SetGradOp(sum_grad_grad)
    .SetReferenceFn(_grad_reference)
    .SetExamplesFn(_grad_examples),
    NUMBERS,
)

sum = _sum_op(_summing("sum", _terms, "Out").SetGradOp(sum_grad))

OPS = (sum, sum_grad, sum_grad_grad)
