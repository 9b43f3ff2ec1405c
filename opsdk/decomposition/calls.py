"""Between an op and its formula: the plan, the kernel, and the names that a call binds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from opsdk.call.op import Op
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.compiler.c_types import INDEX
from opsdk.compiler.interface import Operand
from opsdk.compiler.source import InexpressibleError
from opsdk.declare.kernel import Kernel, choose, select
from opsdk.declare.rows import Core
from opsdk.declare.schema import Schema
from opsdk.decomposition import standard
from opsdk.decomposition.formula import Formula
from opsdk.decomposition.layout import broadcast_shape
from opsdk.decomposition.libraries import is_array, library_of
from opsdk.decomposition.libraries.portable import Array, Library, Size, is_one
from opsdk.decomposition.printer import Bindings
from opsdk.decomposition.rows import Result, over_rows
from opsdk.errors import InvalidArgumentError, UnimplementedError, named_errors
from opsdk.native.codegen import Types
from opsdk.native.element import parameters_of
from opsdk.native.rows import DerivedKernel, TracedKernel
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import is_number, number_type
from opsdk.runtime.shapes import Spec


class NotDecomposableError(UnimplementedError):
    """An op cannot be computed with an array library's own operations."""

    obstacle = ""
    """Why, and a way round, as a clause that can follow "as"."""


class RowAxes(NamedTuple):
    """The names of each tensor's last axes, which a row needs whole. The others broadcast."""

    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]
    sums: bool
    """Whether an output that lacks some of the other axes gets the sum over them."""
    uses_index: bool


def row_axes(op: Op, plan: Plan) -> RowAxes | None:
    """Return how a call divides into rows, if its kernel on the host is one that it does for."""
    if op in standard.ELEMENTWISE:
        inputs, outputs = (((),) * len(side.tensors) for side in (plan.inputs, plan.outputs))
        has_empties = any(0 in spec.shape for spec in plan.outputs.tensors)
        return None if has_empties else RowAxes(inputs, outputs, sums=False, uses_index=False)
    chosen = select(op.kernels, lookup.host(), plan.dtype)
    return (
        _axes(chosen.kernel, plan) if chosen and isinstance(chosen.kernel, TracedKernel) else None
    )


def obstacle(op: Op, plan: Plan) -> str | None:
    """Return why a call cannot be decomposed, or None if it can."""
    try:
        if op not in standard.RULES:
            kernel = _kernel(op, plan)
            with _refusing(kernel):
                _formula(kernel, op.schema, _types(plan), has_int64=True, is_guarded=False)
    except NotDecomposableError as error:
        return error.obstacle
    return None


def compute(
    op: Op,
    operands: Flat[Any],
    attrs: Sequence[Any],
    plan: Plan | None = None,
    *,
    index: Array | None = None,
    differentiable: bool = False,
) -> Flat[Array]:
    """Return an op's outputs, computed by its operands' own library on their device.

    `index` gives OPSDK_INDEX for each row, where the operands are a shard of the whole.
    `differentiable` adds what that library's autodiff needs to find the derived gradient.
    """
    library = library_of(list(filter(is_array, operands.tensors)))
    with named_errors(op.name):
        plan = plan or _plan(op, library, operands, attrs)
        inputs = _admitted(plan, library, operands)
        if op in standard.RULES:
            arrays = _standard(op, plan, library, inputs, attrs)
        else:
            is_guarded = differentiable and library.may_differentiate
            arrays = _by_rows(_kernel(op, plan), plan, library, inputs, attrs, index, is_guarded)
    return Flat(plan.outputs.slots, arrays)


def check_kernels(op: Op) -> None:
    """Refuse an op that cannot be decomposed for any dtypes."""
    if op not in standard.RULES and not any(
        isinstance(it.kernel, TracedKernel) for it in op.kernels
    ):
        with named_errors(op.name):
            raise _opaque(op.kernels[0].kernel if op.kernels else None)


def _refusal(reason: str) -> NotDecomposableError:
    error = NotDecomposableError(f"cannot be decomposed, as {reason}")
    error.obstacle = reason
    return error


def _opaque(kernel: Kernel | None) -> NotDecomposableError:
    reason = "it has no kernel" if kernel is None else f"opsdk cannot see into {kernel}"
    return _refusal(f"{reason}; write one with opsdk.elementwise or opsdk.rowwise")


@contextmanager
def _refusing(kernel: TracedKernel) -> Iterator[None]:
    try:
        yield
    except InexpressibleError as error:
        if error.line is None:
            raise _refusal(str(error)) from None
        snippet = kernel.body if error.line.role == "body" else kernel.preamble
        place, text = snippet.locate(error.line.number)
        raise _refusal(f"{error}\n{place}: {text}") from None


def _kernel(op: Op, plan: Plan) -> TracedKernel:
    """Return the host's kernel, or else any other for this dtype that the compiler can read."""
    host = lookup.host()
    others = (each for each in op.kernels if plan.dtype in each.dtypes)
    for each in select(op.kernels, host, plan.dtype), *others:
        if each is not None and isinstance(each.kernel, TracedKernel):
            return each.kernel
    if not any(plan.dtype in each.dtypes for each in op.kernels):
        choose(op.kernels, host, plan.dtype)
    raise _opaque(next(each.kernel for each in op.kernels if plan.dtype in each.dtypes))


def _types(plan: Plan) -> Types:
    return Types.of(plan.dtype, plan.inputs, plan.outputs)


@lru_cache(maxsize=256)
def _formula(
    kernel: TracedKernel, schema: Schema, types: Types, *, has_int64: bool, is_guarded: bool
) -> Formula:
    if types.has_complex:
        raise _refusal("opsdk reads only real arithmetic; pass the real and imaginary parts apart")
    return Formula.of(kernel.traced(schema, types), has_int64=has_int64, is_guarded=is_guarded)


def _axes(kernel: TracedKernel, plan: Plan) -> RowAxes:
    rows = kernel.rows
    inputs = tuple(rows.inputs[at] if rows else () for at in plan.inputs.owners())
    outputs = tuple(rows.outputs[at] if rows else () for at in plan.outputs.owners())
    return RowAxes(inputs, outputs, isinstance(kernel, DerivedKernel), kernel.uses_index)


def _plan(op: Op, library: Library, operands: Flat[Any], attrs: Sequence[Any]) -> Plan:
    """An input that is declared with 64 bits may have 32, on a device that has no more."""
    shapes = library.plannable([getattr(each, "shape", ()) for each in operands.tensors])
    specs: list[Spec | type] = []
    for each, shape, index in zip(operands.tensors, shapes, operands.owners(), strict=True):
        if kind := number_type(each) if is_number(each) else library.number_type(each):
            specs.append(kind)
            continue
        dtype, fixed = library.dtype_of(each), op.schema.fixed_dtypes.get(index)
        specs.append(Spec(fixed if fixed and library.stored(fixed) == dtype else dtype, shape))
    pairs = zip(op.schema.attr_names, attrs, strict=True)
    named = {name: value for name, value in pairs if name in op.declaration.inference.attrs}
    is_symbolic = any(type(size) is not int for shape in shapes for size in shape)
    is_symbolic |= any(map(library.number_type, named.values()))
    return op.plan(
        Signature(lookup.host(), operands.slots, tuple(specs), named, repr(named), is_symbolic)
    )


def _admitted(plan: Plan, library: Library, operands: Flat[Any]) -> list[Any]:
    """Return the inputs as the plan has them: arrays of their dtypes, and numbers."""
    inputs = []
    for position, (dtype, _) in zip(plan.kept.tensors, plan.inputs.tensors, strict=True):
        operand = operands.tensors[position]
        if is_number(operand):
            operand = plan.number(position, operand, dtype).item()
        elif is_array(operand):
            operand = library.astype(library.adopt(operand), library.stored(dtype))
        inputs.append(operand)
    return inputs


def _standard(
    op: Op, plan: Plan, library: Library, inputs: Sequence[Any], attrs: Sequence[Any]
) -> list[Array]:
    arrays = [
        each if is_array(each) else library.scalar(each, library.stored(spec.dtype))
        for each, spec in zip(inputs, plan.inputs.tensors, strict=True)
    ]
    made = standard.RULES[op](library, *Flat(plan.inputs.slots, arrays).nested(), *attrs)
    pairs = zip(Flat.of([made]).tensors, plan.outputs.tensors, strict=True)
    return [library.result(array, spec.dtype) for array, spec in pairs]


def _by_rows(
    kernel: TracedKernel,
    plan: Plan,
    library: Library,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    index: Array | None,
    is_guarded: bool,
) -> list[Array]:
    axes, types = _axes(kernel, plan), _types(plan)
    shapes = [tuple(each.shape) if is_array(each) else () for each in inputs]
    shapes += [tuple(spec.shape) for spec in plan.outputs.tensors]
    cores = (*axes.inputs, *axes.outputs)
    leadings = [shape[: len(shape) - len(core)] for shape, core in zip(shapes, cores, strict=True)]
    leading = broadcast_shape(*leadings)
    results = list(map(Result, (it.dtype for it in plan.outputs.tensors), leadings[len(inputs) :]))
    if not axes.sums:
        _check_fills(results, leading)

    named: dict[str, Any] = dict.fromkeys(kernel.rows.names if kernel.rows else (), 0)
    for shape, own, core in reversed(list(zip(shapes, leadings, cores, strict=True))):
        named.update(zip(core, shape[len(own) :], strict=True))
    named.update(zip(_input_names(plan), inputs, strict=True))
    named.update(_attrs(plan, attrs))
    with _refusing(kernel):
        has_int64 = library.has(INDEX)
        formula = _formula(kernel, plan.schema, types, has_int64=has_int64, is_guarded=is_guarded)
        return over_rows(formula, library, Bindings(named, leading, index), results)


def _input_names(plan: Plan) -> Iterator[str]:
    for index, slot in enumerate(plan.schema.inputs):
        count = len(plan.inputs.slot(index))
        yield from Operand(slot.name, plan.dtype, count=count, is_vec=slot.vec).members


def _check_fills(results: Sequence[Result], leading: Sequence[Size]) -> None:
    for _, own in results:
        is_unsized = any(isinstance(size, int) and size < 0 for size in own)
        if is_unsized or list(map(is_one, own)) != list(map(is_one, leading)):
            raise InvalidArgumentError(
                "an elementwise kernel's outputs need one shape, to which its inputs broadcast; "
                f"an output has {own}, and all the tensors together {tuple(leading)}"
            )


def _attrs(plan: Plan, attrs: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the variables that attrs give. A symbol or an array stays as it is."""
    for parameter in parameters_of(plan.schema, plan.dtype):
        if parameter.kind == "scalar":
            yield parameter.name, attrs[parameter.attr]
        elif parameter.kind == "array":
            value = parameter.value(attrs)
            is_text = isinstance(attrs[parameter.attr], str)
            yield parameter.name, value.view(np.int8) if is_text else value
            yield f"{parameter.name}_size", len(value) - is_text
