"""A formula for one row, applied to all the rows of a call."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from opsdk.compiler.graph import Node
from opsdk.compiler.source import InexpressibleError
from opsdk.decomposition.facts import Facts
from opsdk.decomposition.formula import Formula
from opsdk.decomposition.layout import Value
from opsdk.decomposition.libraries.portable import Array, Library, Size, is_one
from opsdk.decomposition.printer import Bindings, Printer
from opsdk.dtypes import DType, traits

_DIVISION = '"an integer is divided by 0"'


class Result(NamedTuple):
    """An output as a call wants it."""

    dtype: DType
    leading: tuple[Size, ...]
    """Where it lacks one of the call's leading axes, it gets the sum over that."""


def over_rows(
    formula: Formula, library: Library, bindings: Bindings, results: Sequence[Result]
) -> list[Array]:
    """Return the outputs. The results of a row whose check fails are marked."""
    with np.errstate(all="ignore"):
        facts = Facts(formula, library, bindings)
        printer = Printer(library, bindings, facts)
        has_rows = not any(map(library.is_empty, bindings.leading))
        doubts = list(_open_checks(formula, facts, results)) if has_rows else []
        outputs = formula.outputs.values()
        values = printer.values([*(output.value for output in outputs), *doubts])
        flags = [value.array for value in values[len(outputs) :]]
        arrays = []
        for output, value, result in zip(outputs, values, results, strict=False):
            if flags:
                failed = Value(reduce(operator.or_, flags), ())
                flag = printer.layout.aligned(failed, value.axes)
                value = Value(
                    _marked(printer, library, value.array, flag, result.dtype), value.axes
                )
            whole = printer.layout.spread(value, output.axes, bindings.leading)
            summed = _summed(library, whole, bindings.leading, result.leading)
            arrays.append(library.result(summed, result.dtype))
        return arrays


def failure_value(dtype: DType) -> float | None:
    """Return what marks a failed row's output, or None if any value would pass for a result."""
    if traits(dtype).kind == "float":
        return math.nan
    return _limit(dtype) if dtype.kind in "iu" and dtype.itemsize >= 4 else None


def _limit(dtype: DType) -> int:
    return int(np.iinfo(dtype).min or np.iinfo(dtype).max)


def check_markable(formula: Formula, nodes: Sequence[Node], dtypes: Sequence[DType]) -> None:
    """Refuse checks that could fail unseen. A division by 0 has no meaning in C to keep."""
    if any(failure_value(dtype) is not None for dtype in dtypes):
        return
    for check in (formula.checks[node] for node in nodes):
        if check.message != _DIVISION:
            raise InexpressibleError(
                f"a program cannot raise if this fails, and any {dtypes[0]} would pass for a "
                "result; make an output floating or int32, or keep the value in range with `if`",
                check.line,
            )


def _open_checks(formula: Formula, facts: Facts, results: Sequence[Result]) -> Iterator[Node]:
    """Raise for a check that is known to fail, and yield those that only the program can tell."""
    for anywhere, check in formula.checks.items():
        if (fails := facts.number(anywhere)) is None:
            check_markable(formula, [anywhere], [result.dtype for result in results])
            yield anywhere
        elif fails:
            raise facts.failure(check)


def _marked(printer: Printer, library: Library, array: Array, failed: Array, dtype: DType) -> Array:
    kind = traits(dtype).kind
    if kind == "bool":
        return array & library.xp.logical_not(failed)
    if kind == "float":  # As a factor, NaN reaches the gradient too.
        return array * library.xp.where(
            failed, *(printer.scalar(it, dtype) for it in (math.nan, 1))
        )
    return library.xp.where(failed, printer.scalar(_limit(dtype), dtype), array)


def _summed(library: Library, array: Array, rows: Sequence[Size], own: Sequence[Size]) -> Array:
    added = len(rows) - len(own)
    axes = [*range(added)]
    axes += [at for at, size in enumerate(own, added) if is_one(size) and not is_one(rows[at])]
    if not axes:
        return array
    total = library.reduce("sum", array, tuple(axes))
    return library.xp.reshape(total, (*own, *array.shape[len(rows) :]))
