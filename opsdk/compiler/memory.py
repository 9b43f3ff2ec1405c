"""Arrays that a body writes to, held as what has been written so that reads become values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TypeAlias

from opsdk.compiler.c_types import BOOL
from opsdk.compiler.graph import (
    Axes,
    Node,
    apply,
    both,
    cast,
    either,
    given,
    merged,
    select,
    steady,
    without,
)
from opsdk.compiler.indices import (
    affine,
    are_apart,
    as_constant,
    determined,
    distance,
    inverted,
    polynomial,
    simplified,
)
from opsdk.compiler.recurrences import State, increment
from opsdk.compiler.tensors import Kind, fold, identity, take
from opsdk.dtypes import DType

Index: TypeAlias = tuple[Node, ...]
Reader: TypeAlias = Callable[[Node, Index], Node]
"""Gives the value of a peek, from the peek and what its index has become."""

Spot: TypeAlias = tuple[int, ...] | None
"""An index that is all constants. Two are told apart at a glance, which unrolled code needs."""

_MOST_DELAY = 8


def _spot(index: Index) -> Spot:
    return tuple(it.detail for it in index) if all(it.op == "const" for it in index) else None


@dataclass(frozen=True)
class Write:
    """`array[index] = value`, or `+=`, at each point of the axes `over` where `guard` holds."""

    index: Index
    guard: Node
    value: Node
    adds: bool = False
    over: Axes = ()

    def map(self, function: Callable[[Node], Node]) -> "Write":
        index = tuple(map(function, self.index))
        return replace(self, index=index, guard=function(self.guard), value=function(self.value))

    @cached_property
    def spot(self) -> Spot:
        return _spot(self.index)

    def nodes(self) -> Index:
        return *self.index, self.guard, self.value

    def is_apart_from(self, other: "Write", *axes: Node) -> bool:
        moving = *self.over, *other.over, *axes
        return any(are_apart(a, b, moving) for a, b in zip(self.index, other.index, strict=True))

    def keeps_to_its_iteration(self, other: "Write", axis: Node) -> bool:
        """Whether two iterations of a loop never reach one element, by this and by the other."""
        same = [a for a, b in zip(self.index, other.index, strict=True) if distance(a, b) == 0]
        moving = *self.over, *other.over, axis
        return axis in determined(same, moving) or self.is_apart_from(other, axis)


Layer: TypeAlias = tuple[Write, ...]
"""Writes that can be made in any order: none overwrites another, and additions come last."""


@dataclass(eq=False)
class Array:
    name: str
    dtype: DType
    shape: Index
    base: Callable[[Index], Node]
    """Reads what it held before any of `layers`."""
    is_const: bool = False
    is_text: bool = False
    layers: list[Layer] = field(default_factory=list)

    def load(self, index: Index, known: Node) -> Node:
        """Return an element, for a place in the code where the condition `known` holds."""
        writes: list[tuple[Layer, list[Node]]] = []
        value, spot = None, _spot(index)
        for whole in reversed(self.layers):
            layer = tuple(whole[at] for at in _near(whole, spot))
            hits = [given(known, self._at("max", it, it.guard, index)) for it in layer]
            writes.append((layer, hits))
            if any(hit.is_const(True) and not it.adds for it, hit in zip(layer, hits, strict=True)):
                value = known.graph.const(0, self.dtype)
                break
        value = self.base(index) if value is None else value
        for layer, hits in reversed(writes):
            value = self._after(layer, hits, value, index)
        return value

    def _after(self, layer: Layer, hits: Sequence[Node], value: Node, index: Index) -> Node:
        scattered = []
        for write, hit in zip(layer, hits, strict=True):
            if hit.is_const(False):
                continue
            if write.adds or not (found := inverted(write.index, write.over, index)):
                scattered.append(write)
                value = value if write.adds else select(hit, 0, value)
            else:
                value = select(hit, take(write.value, found[0]), value)
        for write in scattered:
            kind: Kind = "max" if self.dtype == BOOL else "sum"
            part = self._at(kind, write, select(write.guard, write.value, 0), index)
            combine = either if self.dtype == BOOL else Node.__add__
            value = part if value.is_const(0) else combine(value, part)
        return value

    def _at(self, kind: Kind, write: Write, value: Node, index: Index) -> Node:
        """Return the fold of a value over those points of a write that reach `index`."""
        if found := inverted(write.index, write.over, index):
            return select(found[1], take(value, found[0]), identity(kind, value.dtype))
        free = without(merged(each.axes for each in (value, *write.index)), write.over)
        axes = value.graph.axes(self.shape, free)
        dense = fold(kind, value, write.over, dict(zip(axes, write.index, strict=True)))
        return take(dense, dict(zip(axes, index, strict=True)))

    def store(self, index: Index, value: Node, guard: Node) -> None:
        old = self.load(index, guard)
        step = increment(value, old) if old.carries and self._only_adds() else None
        if step is None:
            self.append((Write(index, guard, value),))
        else:
            self.append((Write(index, guard, cast(step, self.dtype), adds=True),))

    def _only_adds(self) -> bool:
        return all(it.adds for layer in self.layers for it in layer)

    def append(self, layer: Layer) -> None:
        joined = list(self.layers[-1]) if self.layers else []
        for new in layer:
            met = [at for at in _near(joined, new.spot) if not new.is_apart_from(joined[at])]
            if len(met) == 1 and (both_ := _merged(joined[met[0]], new)):
                joined[met[0]] = both_
            elif new.adds or not met:
                joined.append(new)
            else:
                self.layers.append(layer)
                return
        self.layers[-1:] = [tuple(joined)]

    def ordered(self, layers: Sequence[Layer], axis: Node) -> list[Layer]:
        """Return what a loop over `axis` writes, if each iteration writes these layers."""
        writes = [write for layer in layers for write in layer]
        pairs = combinations_with_replacement(writes, 2)
        if all((a.adds and b.adds) or a.keeps_to_its_iteration(b, axis) for a, b in pairs):
            return [tuple(replace(it, over=(axis, *it.over)) for it in layer) for layer in layers]
        # Each write gets a time, and counts only if nothing overwrites its element at a later one.
        timed = [
            (replace(write, over=(axis, *write.over)), axis * len(layers) + position)
            for position, layer in enumerate(layers)
            for write in layer
        ]

        def lasting(write: Write, time: Node) -> Write:
            rivals = (
                self._at("max", other, select(other.guard, when, -1), write.index) <= time
                for other, when in timed
                if not other.adds
            )
            return replace(write, guard=both(write.guard, *rivals))

        return [tuple(lasting(*each) for each in timed)]


def _near(writes: Sequence[Write], spot: Spot) -> list[int]:
    """Return the positions of the writes that may go to a spot."""
    return [at for at, it in enumerate(writes) if not (spot and it.spot) or it.spot == spot]


def _merged(old: Write, new: Write) -> Write | None:
    """Return one write that does the work of two, if they go to the same places."""
    is_same = old.over == new.over and all(
        map(lambda a, b: distance(a, b) == 0, old.index, new.index)
    )
    if old.adds or not is_same or determined(old.index, old.over) != set(old.over):
        return None
    only_new = given(old.guard, new.guard)
    if not new.adds:
        guard = either(old.guard, new.guard)
        return Write(
            new.index, guard, select(given(guard, new.guard), new.value, old.value), over=old.over
        )
    if not given(new.guard, old.guard).is_const(True):
        return None
    return replace(old, value=select(only_new, old.value + new.value, old.value))


class LoopedArray:
    """An array within a loop's body. A read of what earlier iterations left is a *peek*."""

    def __init__(self, array: Array, axes: Axes, guard: Node) -> None:
        self.array, self._axes, self._guard = array, axes, guard
        self._outside = replace(array)
        self.token = token = guard.graph.carry(array.dtype, axes)
        self._whole: tuple[Node, Axes] | None = None
        array.layers, array.base = [], lambda index: apply("peek", token, *index)

    @property
    def is_carried(self) -> bool:
        """Whether the whole array is the loop's state."""
        return self._whole is not None

    def nodes(self) -> Iterable[Node]:
        return (node for layer in self.array.layers for it in layer for node in it.nodes())

    def reader(self, peeks: Sequence[Node], states: dict[Node, State]) -> Reader:
        """Return what gives these peeks their values, and add the states that this takes."""
        axis, writes = self._axes[-1], [it for layer in self.array.layers for it in layer]

        def is_untouched(index: Index) -> bool:
            inner = without(merged(each.axes for each in index), self._axes)
            read = Write(index, self._guard, self.token, over=inner)
            return all(read.keeps_to_its_iteration(write, axis) for write in writes)

        touched = [peek for peek in peeks if not is_untouched(peek.args[1:])]
        delays = {peek: self._delay(peek.args[1:], writes) for peek in touched}
        if None in delays.values():
            self._carry_whole(states)
            return lambda peek, index: self.array.base(index)
        latest = self._carry_latest(max(filter(None, delays.values()), default=0), states)
        return lambda peek, index: (
            latest[n - 1] if (n := delays.get(peek)) else self._outside.load(index, self._guard)
        )

    def _delay(self, index: Index, writes: Sequence[Write]) -> int | None:
        """Return how many iterations ago an element was written, as 1 for `out[i - 1]`."""
        write, axis = writes[0], self._axes[-1]
        is_plain = not (write.over or write.adds) and given(self._guard, write.guard).is_const(True)
        if len(writes) > 1 or not is_plain:
            return None
        delays = set()
        for read, written in zip(index, write.index, strict=True):
            form, gap = affine(polynomial(written), [axis]), distance(written, read)
            slope = form and as_constant(form.slopes.get(axis, {}))
            if slope is None or gap is None or (gap % slope if slope else gap):
                return None
            delays |= {gap // slope} if slope else set()
        if len(delays) != 1 or (delay := delays.pop()) > _MOST_DELAY:
            return None
        return max(delay, 0)

    def _carry_latest(self, count: int, states: dict[Node, State]) -> list[Node]:
        graph, axis = self._guard.graph, self._axes[-1]
        carries = [graph.carry(self.array.dtype, self._axes) for _ in range(count)]
        for delay, carry in enumerate(carries, 1):
            ((write,),) = self.array.layers
            index = tuple(_moved(each, axis, -delay) for each in write.index)
            newer = carries[delay - 2] if delay > 1 else write.value
            states[carry] = State(self._outside.load(index, self._guard), newer)
        return carries

    def _carry_whole(self, states: dict[Node, State]) -> None:
        graph = self._guard.graph
        axes = graph.axes(self.array.shape, self._axes)
        carry = graph.carry(self.array.dtype, (*self._axes, *axes))
        self._whole = carry, axes
        self.array.base = lambda index: take(carry, dict(zip(axes, index, strict=True)))
        states[carry] = State(*(it.load(axes, self._guard) for it in (self._outside, self.array)))

    def close(self, resolve: Callable[[Node], Node], last: dict[Node, Node]) -> None:
        """Leave the array as the loop does."""
        array = self.array
        layers = [tuple(write.map(resolve) for write in layer) for layer in array.layers]
        array.base, array.layers = self._outside.base, self._outside.layers
        if self._whole is not None:
            carry, axes = self._whole
            array.append((Write(axes, self._guard, last[carry], over=axes),))
            return
        for layer in array.ordered(layers, self._axes[-1]):
            array.append(tuple(map(_summed, layer)))


def _moved(index: Node, axis: Node, position: int) -> Node:
    """Return an affine index at one position of an axis."""
    form = affine(polynomial(index), [axis])
    assert form is not None
    return simplified(index + (position - axis) * (as_constant(form.slopes.get(axis, {})) or 0))


def _summed(write: Write) -> Write:
    """Additions to one element become a sum, which can then join an earlier write to it."""
    idle = without(write.over, merged(each.axes for each in write.index))
    if not (write.adds and idle):
        return write
    outer = steady(write.guard, idle)
    value = fold("sum", select(given(outer, write.guard), write.value, 0), idle)
    return replace(write, guard=outer, value=value, over=without(write.over, idle))
