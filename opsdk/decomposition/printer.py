"""Computes a graph's nodes with an array library, one operation after another."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from opsdk.compiler.c_types import INDEX, converted
from opsdk.compiler.graph import Axes, Node, merged, walk, without
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.tensors import identity
from opsdk.decomposition import maps
from opsdk.decomposition.doubling import scanned
from opsdk.decomposition.gathers import gathered, scattered
from opsdk.decomposition.layout import Layout, Value
from opsdk.decomposition.libraries.portable import Array, Library, Size
from opsdk.decomposition.passes.prefixes import Prefix
from opsdk.decomposition.windows import Window, placed, sliced
from opsdk.dtypes import DType

T = TypeVar("T")

_INDEX_LIMITS = np.iinfo(INDEX).min, np.iinfo(INDEX).max
LEAVES = ("const", "size", "parameter", "input", "list", "position", "axis")


class Bindings(NamedTuple):
    """What a call gives a program."""

    named: Mapping[str, Any]
    """Each input, size and attr: an array, a number, a symbol for one, or a NumPy array."""
    leading: tuple[Size, ...]
    """The shape of the axes that are no row's."""
    positions: Array | None = None
    """The position of each row, if it is not its place in that shape."""


class Knowledge(Protocol):
    """What is known of a call before any array is computed."""

    def number(self, node: Node) -> Any:
        """Return a node's value as a Python number or a symbol, or else None."""

    def equal_operand(self, node: Node) -> Node | None:
        """Return the operand that a node is sure to equal, if there is one."""

    def length(self, axis: Node) -> Size: ...

    def window(self, index: Node) -> Window | None: ...


class Printer:
    def __init__(self, library: Library, bindings: Bindings, known: Knowledge) -> None:
        self._library, self._bindings, self._known = library, bindings, known
        self.layout = Layout(library, known.length)

    def values(self, roots: Sequence[Node], found: dict[Node, Any] | None = None) -> list[Value]:
        """Each node is dropped after its last use, unless there is `found` to keep it in."""
        values = {} if found is None else found
        needs: dict[Node, Sequence[Node]] = {}

        def below(node: Node) -> Sequence[Node]:
            needs[node] = () if node in values else self._needs(node)
            return needs[node]

        order = walk(roots, below)
        uses = Counter([*roots, *(operand for node in order for operand in needs[node])])
        for node in (each for each in order if each not in values):
            values[node] = self._value(node, [values[each] for each in needs[node]])
            uses.subtract(needs[node])
            for operand in needs[node] if found is None else ():
                if not uses[operand]:
                    values.pop(operand, None)
        return [values[root] for root in roots]

    def _needs(self, node: Node) -> Sequence[Node]:
        if node.op in LEAVES or self._is_number(node):
            return ()
        if same := self._known.equal_operand(node):
            return (same,)
        if node.op in ("take", "fold") and all(map(self._known.window, node.args[1:])):
            return node.args[:1]  # Such an index is computed only if no slice will do.
        return node.args

    def _is_number(self, node: Node) -> bool:
        return isinstance(self._known.number(node), int | float)

    def _value(self, node: Node, operands: list[Any]) -> Any:
        if self._is_number(node):
            return Value(self._constant(self._known.number(node), node), ())
        if node.op in LEAVES:
            return self._leaf(node)
        if self._known.equal_operand(node):
            return operands[0]
        match node.op:
            case "take":
                return self._take(node, *operands)
            case "fold":
                return self._fold(node, *operands)
            case "cumsum":
                return self._cumsum(operands[0], node.detail)
            case "prefix":
                return self._prefix(node.detail, operands)
            case "part":
                return operands[0][node.detail]
        axes = merged(each.axes for each in operands)
        arrays = (self.layout.aligned(each, axes) for each in operands)
        return Value(maps.mapped(self._library, node, *arrays), axes)

    def scalar(self, number: float, dtype: DType) -> Array:
        """Return a value of a C type as an array. On a device without 64 bits, limits shrink."""
        held = self._library.held(dtype)
        if dtype == INDEX and number in _INDEX_LIMITS:
            number = np.iinfo(held).min if number < 0 else np.iinfo(held).max
        return self._library.scalar(converted(number, held), held)

    def _constant(self, number: float, node: Node) -> Array:
        held = self._library.held(node.dtype)
        is_narrowed = held.kind == "i" and held.itemsize < node.dtype.itemsize
        if is_narrowed and converted(number, INDEX) not in (
            converted(number, held),
            *_INDEX_LIMITS,
        ):
            raise InexpressibleError(
                f"the integer {number} needs 64 bits, which the device does not have; "
                "in JAX, turn on jax_enable_x64",
                node.line,
            )
        return self.scalar(number, node.dtype)

    def _leaf(self, node: Node) -> Value:
        library, held = self._library, self._library.held(node.dtype)
        if node.op == "axis":
            return Value(library.arange(self._known.length(node)), node.axes)
        if node.op == "position" and self._bindings.positions is not None:
            return Value(library.astype(self._bindings.positions, held), ())
        if node.op == "position":
            shape = self._bindings.leading
            return Value(library.xp.reshape(library.arange(math.prod(shape)), shape), ())
        given = self._bindings.named[node.detail]
        if not hasattr(given, "ndim"):
            return Value(library.scalar(given, held), ())
        array = library.adopt(given)
        return Value(maps.converted(library, array, node.dtype, node.dtype), node.axes)

    def _windows(self, axes: Axes, indices: Sequence[Node]) -> dict[Node, Window]:
        windows = zip(axes, map(self._known.window, indices), strict=True)
        return {axis: window for axis, window in windows if window}

    def _take(self, node: Node, value: Value, *indices: Value) -> Value:
        def own(by_axis: Iterable[tuple[Node, T]]) -> dict[Node, T]:
            return {axis: each for axis, each in by_axis if axis in value.axes}

        if without(value.axes, node.detail) == value.axes:
            return value
        fill = self.scalar(0, node.dtype)
        if not indices:
            windows = self._windows(node.detail, node.args[1:])
            if found := sliced(self.layout, value, own(windows.items()), fill):
                return found
        at = zip(node.detail, indices or self.values(node.args[1:]), strict=True)
        return gathered(self.layout, value, own(at), fill)

    def _fold(self, node: Node, value: Value, *indices: Value) -> Value:
        library, kind = self._library, node.detail.kind
        array, nothing = value.array, self.scalar(identity(kind, node.dtype), node.dtype)
        if kind == "sum":
            array, axes = self._folded(node, value, indices, nothing)
            return Value(maps.converted(library, array, node.dtype, node.dtype), axes)
        if node.is_real:
            array = library.xp.where(array != array, nothing, array)
        array, nothing = (maps.ordered(library, it, node.dtype) for it in (array, nothing))
        array, axes = self._folded(node, Value(array, value.axes), indices, nothing)
        return Value(maps.ordered(library, array, node.dtype), axes)

    def _folded(self, node: Node, value: Value, indices: Sequence[Value], nothing: Array) -> Value:
        kind, over, onto = node.detail
        if not onto:
            return self.layout.reduced(kind, value, over, nothing)
        if not indices:
            windows = self._windows(onto, node.args[1:])
            is_one_to_one = {window.axis for window in windows.values()} == set(over)
            if is_one_to_one and (found := placed(self.layout, value, windows, nothing)):
                return found
        at = dict(zip(onto, indices or self.values(node.args[1:]), strict=True))
        return scattered(self.layout, kind, value, over, at, nothing)

    def _cumsum(self, value: Value, axis: Node) -> Value:
        library, value = self._library, self.layout.ending_in(value, axis)
        zero = library.scalar(0, library.dtype_of(value.array))
        array, axes = self.layout.occupied(value, (axis,), zero)  # JAX wants to be sure of one.
        sums = library.xp.cumulative_sum(array, axis=-1, dtype=array.dtype)
        is_padded = array is not value.array
        return Value(library.slice(sums, 0, self._known.length(axis)) if is_padded else sums, axes)

    def _prefix(self, prefix: Prefix, parts: Sequence[Value]) -> list[Value]:
        def combine(arrays: Sequence[Array]) -> list[Array]:
            given = zip((*prefix.earlier, *prefix.later), arrays, strict=True)
            found = {node: Value(array, ()) for node, array in given}
            return [each.array for each in self.values(prefix.combined, found)]

        axes = (*without(merged(part.axes for part in parts), [prefix.axis]), prefix.axis)
        arrays = [self.layout.aligned(part, axes) for part in parts]
        lengths = tuple(map(self._known.length, axes))
        return [
            Value(self._library.xp.broadcast_to(it, (*it.shape[: -len(axes)], *lengths)), axes)
            for it in scanned(self._library, arrays, lengths[-1], combine)
        ]
