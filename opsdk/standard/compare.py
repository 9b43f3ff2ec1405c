"""The six comparisons."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opsdk.builder import build_op
from opsdk.call import labels, plugins
from opsdk.call.op import Op
from opsdk.dtypes import ALL, DType, as_dtype, traits
from opsdk.errors import InvalidTypeError, UnimplementedError, named_errors
from opsdk.runtime.conversion import as_array, is_placeless
from opsdk.runtime.numbers import Number, is_number, number_as_array, number_type, promote
from opsdk.runtime.shapes import broadcast_shapes
from opsdk.runtime.tensor import Tensor
from opsdk.standard.declaring import ORDERED, Examples, sample, standard_op

# Each op's meaning, and the op that gives the same answer with the sides swapped.
_RELATIONS = {
    "equal": (np.equal, "equal"),
    "not_equal": (np.not_equal, "not_equal"),
    "less_than": (np.less, "greater_than"),
    "less_equal": (np.less_equal, "greater_equal"),
    "greater_than": (np.greater, "less_than"),
    "greater_equal": (np.greater_equal, "less_equal"),
}
_EQUALITIES = ("equal", "not_equal")
_CASES = [
    ((67,), (67,)),
    ((), ()),
    ((5, 1), (1, 37)),
    ((41, 3), (3,)),
    ((2, 3, 4), (3, 1)),
    ((1, 3), (0, 1)),
    ((513, 1), (1, 1031)),
]


class Comparison(Op):
    """Compare two tensors of one dtype exactly, with NumPy's broadcasting, into a bool tensor.

    Either side may be a Python number, and then the answer is NumPy 2's.
    """

    def apply(self, inputs: list[object], attrs: list[object], out: object) -> object:
        x, y = inputs
        if not (is_number(x) or is_number(y)):
            return super().apply(inputs, attrs, out)
        swapped = not is_number(y)
        tensor, number = (y, x) if swapped else (x, y)
        with named_errors(self.name):
            if is_placeless(tensor):
                tensor = as_array(tensor)
            relation = _RELATIONS[self.name][1] if swapped else self.name
            tests = _tests(relation, _dtype_of(tensor), number)

        def run(name: str, bound: Number, out: object = None) -> object:
            op = _BY_NAME[_RELATIONS[name][1] if swapped else name]
            return Op.apply(op, [bound, tensor] if swapped else [tensor, bound], [], out)

        if len(tests) == 1:
            return run(*tests[0], out)
        # Within a range, just one of its two bounds has been reached.
        return _BY_NAME["not_equal" if relation == "equal" else "equal"](
            run(*tests[0]), run(*tests[1]), out=out
        )


def _dtype_of(tensor: object) -> DType:
    if isinstance(tensor, Tensor):
        return tensor.dtype
    if labels.is_lazy(tensor) and isinstance(dtype := getattr(tensor, "dtype", None), np.dtype):
        return as_dtype(dtype)
    adapter = plugins.discover().adapter_for(tensor)
    return as_dtype(as_array(tensor).dtype) if adapter is None else adapter.dtype(tensor)


def _tests(relation: str, dtype: DType, number: Any) -> list[tuple[str, Number]]:
    """Restate a comparison with a number as one with a value of the tensor's own dtype.

    NumPy would convert the tensor instead, which here would take a temporary of its size.
    """
    common = promote(number_type(number), dtype)
    if isinstance(number, complex) and traits(dtype).kind != "complex":
        if relation not in _EQUALITIES:
            raise UnimplementedError(f"complex numbers have no order, received {number}")
        rounded = complex(number_as_array(number, common))
        number = math.nan if rounded.imag else rounded.real
        if traits(dtype).kind == "float" and float(number_as_array(number, dtype)) != number:
            number = math.nan
    if traits(dtype).kind in ("float", "complex"):
        return [(relation, number)]
    return _integer_tests(relation, dtype, number)


def _integer_tests(relation: str, dtype: DType, number: Any) -> list[tuple[str, Number]]:
    is_bool = traits(dtype).kind == "bool"
    least, most = (0, 1) if is_bool else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    own: Callable[[int], float] = bool if is_bool else int
    # Against a float, NumPy rounds the integers to float64, so several may equal it.
    convert: Callable[[int], float] = float if isinstance(number, float) else int

    def first(holds: Callable[[float], bool]) -> int:
        low, high = least, most + 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if holds(convert(middle)) else (middle + 1, high)
        return low

    def at_least(bound: int) -> tuple[str, Number]:
        return ("greater_equal", own(bound)) if bound <= most else ("greater_than", own(most))

    def below(bound: int) -> tuple[str, Number]:
        return ("less_than", own(bound)) if bound <= most else ("less_equal", own(most))

    if number != number:
        return [at_least(least) if relation == "not_equal" else below(least)]
    if least <= number <= most and (isinstance(number, int) or _is_exact(number)):
        return [(relation, own(int(number)))]
    start, stop = first(lambda value: value >= number), first(lambda value: value > number)
    if relation in _EQUALITIES:
        if start < stop:
            return [at_least(start), at_least(stop)]
        return [at_least(least) if relation == "not_equal" else below(least)]
    bound = start if relation in ("less_than", "greater_equal") else stop
    return [below(bound) if relation.startswith("less") else at_least(bound)]


def _is_exact(number: float) -> bool:
    """Whether just one integer rounds to it."""
    return number.is_integer() and abs(number) < 2**53


def _result_dtype(x: DType, y: DType) -> DType:
    if x != y:
        raise InvalidTypeError(f"x and y must have one dtype, received {x} and {y}")
    return np.dtype(bool)


def _examples(rng: np.random.Generator, dtype: DType) -> Examples:
    for shapes in _CASES:
        yield tuple(sample(rng, shape, dtype) for shape in shapes), {}


def _comparison(name: str, meaning: np.ufunc) -> Op:
    return standard_op(
        build_op(name)
        .Inputs(["X", "Y"])
        .Outputs(["Out"])
        .SetInferShapeFn(lambda x, y: broadcast_shapes(x, y))
        .SetInferDtypeFn(_result_dtype)
        .SetShareLoD({"X": "Out"})
        .SetReferenceFn(lambda x, y: np.asarray(meaning(x, y)))
        .SetExamplesFn(_examples),
        ALL if name in _EQUALITIES else ORDERED,
        Comparison,
    )


_BY_NAME = {name: _comparison(name, meaning) for name, (meaning, _) in _RELATIONS.items()}

OPS = tuple(_BY_NAME.values())
