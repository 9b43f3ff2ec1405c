"""Arrays with a meaning of their own, which a kernel would not see: labels, and laziness.

Nothing here imports pandas, xarray or Dask. Whoever holds one of their arrays has done that.
"""

import sys
import traceback
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from opsdk.call.plugins import first_leaf
from opsdk.declare.declaration import Declaration
from opsdk.declare.kernel import Registration
from opsdk.declare.schema import Schema
from opsdk.errors import InvalidArgumentError, UnimplementedError, about


class _Axis(NamedTuple):
    size: int
    name: Hashable
    """What xarray calls the dimension. pandas tells its axes by their positions, and has None."""
    labels: Any
    """A pandas Index, or None."""


def may_have_meaning(value: object) -> bool:
    """A quick test that all such arrays pass: they steer NumPy's ufuncs."""
    return hasattr(value, "__array_ufunc__") and not isinstance(value, np.ndarray)


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask collection. An xarray is one only if it holds one."""
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None


def check(declaration: Declaration, inputs: Sequence[object]) -> None:
    """Refuse inputs whose labels disagree, and warn of one that is about to be computed."""
    schema = declaration.schema
    named = dict(_by_name(schema, inputs))
    labelled = {name: axes for name, value in named.items() if (axes := _axes(value))}
    for first, second in combinations(labelled, 2):
        for ours, theirs in _meeting(labelled[first], labelled[second]):
            if reason := _disagreement(ours, theirs):
                error = InvalidArgumentError(
                    f"the inputs '{first}' and '{second}' {reason}, or pass their to_numpy() to "
                    "pair elements by position"
                )
                raise about(schema.name, error)
    for name, value in named.items():
        if "lazy" not in declaration.warnings.given and is_lazy(first_leaf(value)):
            declaration.warnings.give(
                "lazy",
                f"the input '{name}' is lazy, and all of it is now computed in memory. To keep it "
                "lazy, use dask.array.map_blocks(op, ...) or xarray.apply_ufunc(op, ..., "
                'dask="parallelized"); if this is meant, pass its compute()',
            )


def check_blocks(name: str, kernels: Sequence[Registration]) -> None:
    """Refuse a kernel that asks for positions, if Dask is about to map it over blocks."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if any(each.kernel.uses_index for each in kernels) and any(
        module.startswith("dask.array.") for module in modules
    ):
        error = UnimplementedError(
            "it uses OPSDK_INDEX, which would count from 0 in each of Dask's blocks; take the "
            "positions as an input, or map a function that gives each block a seed of its own"
        )
        raise about(name, error)


def _by_name(schema: Schema, inputs: Sequence[object]) -> Iterator[tuple[str, object]]:
    for slot, given in zip(schema.inputs, inputs, strict=True):
        if slot.vec and isinstance(given, list | tuple):
            yield from ((f"{slot.name}[{n}]", each) for n, each in enumerate(given))
        else:
            yield slot.name, given


def _is_a(value: object, module: str, *classes: str) -> bool:
    return isinstance(value, tuple(getattr(sys.modules.get(module), it, ()) for it in classes))


def _axes(value: Any) -> list[_Axis]:
    if _is_a(value, "pandas", "Series", "DataFrame"):
        return [_Axis(len(labels), None, labels) for labels in value.axes]
    if _is_a(value, "xarray", "DataArray", "Variable"):
        indexed = getattr(value, "xindexes", ())
        return [
            _Axis(size, name, value.get_index(name) if name in indexed else None)
            for name, size in zip(value.dims, value.shape, strict=True)
        ]
    return []


def _meeting(first: list[_Axis], second: list[_Axis]) -> Iterator[tuple[_Axis, _Axis]]:
    """Yield the pairs of axes whose elements a kernel may take to belong together."""
    trailing = list(zip(reversed(first), reversed(second), strict=False))
    if all(a.size == b.size or 1 in (a.size, b.size) for a, b in trailing):
        yield from trailing
    else:  # They do not broadcast. Rows may still go together, as those of boxes and scores do.
        pairs = zip(first, second, strict=False)
        yield from ((a, b) for a, b in pairs if a.size == b.size and None in (a.name, b.name))
    yield from ((a, b) for a in first for b in second if a.name is not None and a.name == b.name)


def _disagreement(a: _Axis, b: _Axis) -> str | None:
    if None not in (a.name, b.name) and a.name != b.name:
        return (
            f"have the dimensions {a.name!r} and {b.name!r} in one place; "
            "match them with xarray.broadcast or xarray.apply_ufunc(op, ...)"
        )
    if a.labels is None or b.labels is None or a.labels.equals(b.labels):
        return None
    if a.name is None:
        return "have different labels; match them with a.align(b)"
    return f"have different labels along {a.name!r}; match them with xarray.align"
