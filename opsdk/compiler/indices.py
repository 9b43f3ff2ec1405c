"""What can be proved of indices, which are read as polynomials in axes and sizes."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from opsdk.compiler.c_types import INDEX
from opsdk.compiler.graph import Axes, Graph, Node, apply, both, cast, count_of, select

Polynomial: TypeAlias = dict[tuple[Node, ...], int]
"""The coefficient of each product of atoms. An atom is any int64 node that is no sum or product."""

_MOST_TERMS = 16
_MOST_DEPTH = 32
_ONE: Polynomial = {(): 1}
_id = attrgetter("id")


def polynomial(node: Node, depth: int = _MOST_DEPTH) -> Polynomial:
    if node.op == "const":
        return _sum((_ONE, cast(node, INDEX).detail))
    # A counter that is an int is taken not to overflow. Data may, and so is left as it is.
    is_exact = node.dtype.itemsize == 8 or (node.dtype.itemsize == 4 and not _has_data(node))
    if is_exact and depth and not any(each.is_real for each in node.args):
        if node.op in ("cast", "checked"):
            return polynomial(node.args[0], depth - 1)
        if node.op == "neg":
            return _sum((polynomial(node.args[0], depth - 1), -1))
        if node.op in ("+", "-", "*"):
            a, b = (polynomial(each, depth * 3 // 4) for each in node.args)
            found = _product(a, b) if node.op == "*" else _sum((a, 1), (b, int(f"{node.op}1")))
            if len(found) <= _MOST_TERMS:
                return found
    return {(cast(node, INDEX),): 1}


def _has_data(node: Node) -> bool:
    is_counter = node.op == "cast" and node.args[0].op == "axis"
    return node.varies and not is_counter


def _sum(*scaled: tuple[Polynomial, int]) -> Polynomial:
    total: Counter[tuple[Node, ...]] = Counter()
    for terms, factor in scaled:
        total.update({atoms: factor * each for atoms, each in terms.items()})
    return {atoms: each for atoms, each in total.items() if each}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum(*(({tuple(sorted(p + q, key=_id)): a[p]}, b[q]) for p in a for q in b))


def _as_node(graph: Graph, terms: Polynomial) -> Node:
    total = graph.const(0)
    for atoms in sorted(terms, key=lambda atoms: (not atoms, list(map(_id, atoms)))):
        total += reduce(Node.__mul__, atoms, graph.const(terms[atoms]))
    return total


def simplified(index: Node) -> Node:
    """Return an integer as an int64, in a form that equal polynomials share."""
    return _as_node(index.graph, polynomial(index))


class Affine(NamedTuple):
    """An index as a sum: a multiple of each of some axes, and an offset that has none of them."""

    slopes: dict[Node, Polynomial]
    offset: Polynomial


def affine(terms: Polynomial, axes: Collection[Node]) -> Affine | None:
    found = Affine({}, {})
    for atoms, coefficient in terms.items():
        moving = [atom for atom in atoms if any(axis in axes for axis in atom.axes)]
        if not moving:
            found.offset[atoms] = coefficient
        elif len(moving) == 1 and moving[0].op == "axis":
            others = tuple(atom for atom in atoms if atom is not moving[0])
            found.slopes.setdefault(moving[0], {})[others] = coefficient
        else:
            return None
    return found


def as_constant(terms: Polynomial) -> int | None:
    return terms.get((), 0) if terms.keys() <= {()} else None


def _is_natural(atom: Node, depth: int = 6) -> bool:
    if atom.op in ("/", "%", "cast") and depth:
        return atom.dtype.itemsize >= 4 and all(_is_natural(it, depth - 1) for it in atom.args)
    return atom.op in ("size", "axis") or (atom.op == "const" and atom.detail > 0)


def _is_nonnegative(terms: Polynomial) -> bool:
    for atoms, coefficient in terms.items():
        if coefficient < 0 and len(atoms) == 1 and atoms[0].op == "/" and _is_natural(atoms[0]):
            whole, divisor = atoms[0].args
            if divisor.op == "const":  # A quotient is at most the exact one.
                rest = {other: each for other, each in terms.items() if other != atoms}
                return _is_nonnegative(
                    _sum((rest, divisor.detail), (polynomial(whole), coefficient))
                )
    return all(each > 0 and all(map(_is_natural, atoms)) for atoms, each in terms.items())


def _least(terms: Polynomial, axes: Collection[Node]) -> Polynomial | None:
    """Return the least value that a polynomial takes over these axes."""
    if (form := affine(terms, axes)) is None:
        return None
    least = form.offset
    for axis, slope in form.slopes.items():
        if _is_nonnegative(_sum((slope, -1))):
            last = _sum((polynomial(count_of(axis)), 1), (_ONE, -1))
            least = _sum((least, 1), (_product(slope, last), 1))
        elif not _is_nonnegative(slope):
            return None
    return least


def is_within(index: Node, count: Node) -> bool:
    """Whether an index is surely at least 0 and less than `count`."""
    terms = polynomial(index)
    room = _sum((polynomial(count), 1), (_ONE, -1), (terms, -1))
    bounds = (_least(each, index.axes) for each in (terms, room))
    return all(each is not None and _is_nonnegative(each) for each in bounds)


def in_range(index: Node, count: Node) -> Node:
    return index.graph.true if is_within(index, count) else both(index >= 0, index < count)


def checked(index: Node, count: Node) -> Node:
    """Mark an index that is known to be in range before any row is read."""
    return apply("checked", index, count)


def confined(index: Node, count: Node) -> Node:
    """Return an index that is safe to read at, even on a branch that is not taken.

    Memory has an index 0 along every axis, even an empty one, although it may hold anything.
    """
    is_known = index.op in ("checked", "confined") and index.args[1] is count
    if is_known or index.is_const(0) or is_within(index, count):
        return index
    return apply("confined", index, count)


def determined(index: Iterable[Node], axes: Collection[Node]) -> set[Node]:
    """Return those of the axes whose values an index gives away, such as both in `j * n + i`."""
    found: set[Node] = set()
    for form in filter(None, (affine(polynomial(each), axes) for each in index)):
        slopes = dict(form.slopes)
        if len(slopes) == 1 and as_constant(*slopes.values()):
            slopes.clear()
        stride = _ONE
        while inner := next((axis for axis in slopes if slopes[axis] == stride), None):
            stride = _product(slopes.pop(inner), polynomial(count_of(inner)))
        if not slopes:
            found.update(form.slopes)
    return found


def are_apart(a: Node, b: Node, axes: Collection[Node]) -> bool:
    """Whether two indices never meet, while each runs over the axes on its own."""
    terms = polynomial(a), polynomial(b)
    first, second = (affine(each, axes) for each in terms)
    if first is None or second is None:
        return False
    slopes = [as_constant(it) or 1 for form in (first, second) for it in form.slopes.values()]
    gap = as_constant(_sum((first.offset, 1), (second.offset, -1)))
    if gap and (not slopes or gap % math.gcd(*slopes)):
        return True
    for low, high in terms, terms[::-1]:
        start, end = _least(high, axes), _least(_sum((low, -1)), axes)
        if start is None or end is None:
            continue
        if _is_nonnegative(_sum((start, 1), (end, 1), (_ONE, -1))):
            return True
    return False


def inverted(
    index: Sequence[Node], axes: Axes, at: Sequence[Node]
) -> tuple[dict[Node, Node], Node] | None:
    """Return the values of the axes at which `index` is `at`, and when there are any.

    Return None unless each axis gives one dimension, and surely reaches `at` there.
    """
    graph, values = at[0].graph, {}
    condition = graph.true
    for own, wanted in zip(index, at, strict=True):
        if (form := affine(polynomial(own), axes)) is None or len(form.slopes) > 1:
            return None
        gap = _sum((polynomial(wanted), 1), (form.offset, -1))
        if not form.slopes:
            is_known = as_constant(gap) is not None
            equal = apply("==", _as_node(graph, gap), 0) if is_known else apply("==", wanted, own)
            condition = both(condition, equal)
            continue
        ((axis, slope),) = form.slopes.items()
        if axis in values or (sign := as_constant(slope)) not in (1, -1):
            return None
        values[axis] = _as_node(graph, _sum((gap, sign)))
        if not is_within(values[axis], count_of(axis)):
            return None
    return (values, condition) if len(values) == len(axes) else None


def distance(a: Node, b: Node) -> int | None:
    """Return `a - b`, if that is a constant."""
    return as_constant(_sum((polynomial(a), 1), (polynomial(b), -1)))


def at_least(value: Node, least: int) -> Node:
    is_known = _is_nonnegative(_sum((polynomial(value), 1), (_ONE, -least)))
    return value if is_known else select(value < least, least, value)


def split(index: Node, axis: Node) -> tuple[int, Node] | None:
    """Return an index as a constant multiple of an axis, and the rest."""
    form = affine(polynomial(index), [axis])
    slope = None if form is None else as_constant(form.slopes.get(axis, {}))
    return None if form is None or slope is None else (slope, _as_node(index.graph, form.offset))
