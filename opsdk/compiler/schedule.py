"""Which loops compute a program, and in what order.

Folds and scans are barriers: what needs one runs on a later *level*. All that is on one level and
has the same axes shares a loop. Any other value is computed where it is used, unless it is dear.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple, TypeAlias

from opsdk.compiler.graph import Axes, Node, apply, count_of, merged, select, walk, without
from opsdk.compiler.indices import are_apart, determined
from opsdk.compiler.interface import Access
from opsdk.compiler.program import Check
from opsdk.compiler.tensors import STRUCTURAL, Kind, domain, identity
from opsdk.compiler.windows import sliding_axis, window
from opsdk.dtypes import DType

_IN_MEMORY = ("input", "carry", "fold", "scan", "before", "after")
_CHEAP = frozenset(
    {"+", "-", "*", "neg", "fma", "fabs", "cast", "select", "stop", "take"}
    | {"<", "<=", "==", "!=", "and", "or", "not"}
)
_DEAR = 8  # So many cheap ops cost about as much as storing a value and loading it.


@dataclass(eq=False)
class Buffer:
    """Memory for a value. One with no name is the row's own, and with no axes it is a variable."""

    dtype: DType
    axes: Axes
    name: str | None = None
    access: Access = Access.PLAIN


class Store(NamedTuple):
    buffer: Buffer
    value: Node
    kind: Kind | None = None
    """How the value is combined with what is there. By default, it replaces that."""
    onto: Mapping[Node, Node] = {}


@dataclass(eq=False)
class Nest:
    axes: Axes
    is_serial: bool = False
    """Whether any two iterations of the innermost loop may write to one place."""
    stores: list[Store] = field(default_factory=list)
    provides: dict[Node, Buffer] = field(default_factory=dict)
    share: int = 0
    """How many eighths of a block of a later row to fetch, for each block that it computes."""


class Recurrence(NamedTuple):
    axis: Node
    is_reversed: bool
    given: Mapping[Node, Buffer]
    body: Sequence[Step]
    provides: Mapping[Node, Buffer]


Step: TypeAlias = Node | Check | Nest | Recurrence
"""A node among the steps is a scalar, which is computed there."""


def _operands(node: Node) -> tuple[Node, ...]:
    own = node.args if node.op == "axis" else (*node.args, *node.axes)
    return (*own, *node.detail.over) if node.op == "fold" else own


def _boundary(scanned: Node) -> list[Node]:
    """Return what a scan reads that does not depend on its carries."""

    def is_inside(node: Node) -> bool:
        return not node.carries <= scanned.carries

    below = walk(_operands(scanned), lambda node: _operands(node) if is_inside(node) else ())
    return [node for node in below if not is_inside(node)]


def _are_exclusive(folds: Sequence[Node]) -> bool:
    """Whether these scatter from one loop onto one axis, and never twice to the same place."""
    over = folds[0].detail.over
    is_flat = len(over) == 1 and all(
        len(it.axes) == len(it.detail.onto) == 1 and it.detail.over == over for it in folds
    )
    indices = [fold.args[-1] for fold in folds]
    return (
        is_flat
        and all(determined([index], over) for index in indices)
        and all(are_apart(a, b, over) for a, b in combinations(indices, 2))
    )


def _has_own_places(index: Sequence[Node], axis: Node) -> bool:
    """Whether each iteration has one. Those of a window do in the blocks that are vectorised."""
    return bool(determined(index, [axis])) or any(window(each, axis) for each in index)


class Schedule:
    """The steps of a row, or of a scan's iteration, within which the axes `bound` are fixed."""

    def __init__(
        self,
        results: Sequence[Store],
        checks: Sequence[Check] = (),
        bound: Axes = (),
        known: Collection[Node] = (),
    ) -> None:
        self._bound, self._known = bound, known
        roots = [it for each in results for it in (each.value, *each.buffer.axes)]
        roots += [it for each in checks for it in (each.failed, *each.values, *each.axes)]
        self._below: dict[Node, Sequence[Node]] = {}
        self._order = [node for node in walk(roots, self._find_below) if node not in known]
        self._uses = Counter([*roots, *(it for node in self._order for it in self._below[node])])
        self._level: dict[Node, int] = defaultdict(int)
        self._indices: set[Node] = set()
        self._held: set[Node] = set()
        self._innermost = dict(filter(None, map(sliding_axis, self._order)))
        self._steps: dict[int, list[Step]] = defaultdict(list)
        self._nests: dict[tuple[int, Axes, int], Nest] = {}
        self._targets: dict[Node, tuple[Buffer, int]] = {}
        self._sharing: dict[Node, Sequence[Node]] = {}  # Scatters that each have their own places.
        self._ends: dict[Node, list[Node]] = defaultdict(list)  # What is read of each scan.
        for node in self._order:
            self._measure(node)
            if node.op in ("before", "after"):
                self._ends[node.args[0]].append(node)
        stores = [each for each in results if not self._is_folded_in_place(each)]
        self._place(checks, stores)
        self._keep_dear_values()

    def __iter__(self) -> Iterator[Step]:
        return (step for level in sorted(self._steps) for step in self._steps[level])

    def _find_below(self, node: Node) -> Sequence[Node]:
        find = _boundary if node.op == "scan" else _operands
        self._below[node] = () if node in self._known else find(node)
        return self._below[node]

    def _free(self, node: Node) -> Axes:
        return without(node.axes, self._bound)

    def _is_computed(self, node: Node) -> bool:
        """Whether it takes a loop's work to get at its elements."""
        return bool(self._free(node)) and node.op not in _IN_MEMORY and node not in self._known

    def _measure(self, node: Node) -> None:
        """Find the level from which a node can be used, and the operands that it needs stored."""
        if node.op == "axis" or (
            node.op not in STRUCTURAL
            and not node.is_real
            and all(it in self._indices or not self._free(it) for it in node.args)
        ):
            self._indices.add(node)  # Addresses have to stay in sight of the C compiler.
        loops = len(without(domain(node) if node.op == "fold" else node.axes, self._bound))
        level = 0
        for operand in self._below[node]:
            is_broadcast = len(self._free(operand)) < loops and operand.op != "take"
            is_held = self._is_computed(operand) and (
                (node.op == "take" and operand is node.args[0])
                or ((node.op == "scan" or is_broadcast) and operand not in self._indices)
            )
            self._held |= {operand} if is_held else set()
            level = max(level, self._level[operand] + is_held)
        self._level[node] = level + (node.op in ("fold", "scan"))

    def _is_folded_in_place(self, result: Store) -> bool:
        """A result that only adds up some sums can be where they accumulate."""
        parts = walk([result.value], lambda node: node.args if node.op == "+" else ())
        folds = [node for node in parts if node.op != "+"]
        is_sum = all(it.op == "fold" and it.detail.kind == "sum" for it in folds)
        fits = all({*it.axes} == {*result.buffer.axes} and self._uses[it] == 1 for it in parts)
        if self._bound or not (is_sum and fits):
            return False
        if _are_exclusive(folds):
            self._sharing |= dict.fromkeys(folds, folds)
        elif result.buffer.access != Access.PLAIN:  # It would not give back what it was given.
            return False
        folds.sort(key=self._level.__getitem__)
        self._targets |= {node: (result.buffer, turn) for turn, node in enumerate(folds)}
        return True

    def _place(self, checks: Sequence[Check], results: Sequence[Store]) -> None:
        for node in self._order:
            if not self._free(node) and node.op not in _IN_MEMORY:
                self._steps[self._level[node]].append(node)
        level = 0
        for check in checks:  # The first to fail is the one that C would have reported.
            nodes = check.failed, *check.values, *check.axes
            level = max(level, *(self._level[node] for node in nodes))
            self._steps[level].append(check)
        folds = [node for node in self._order if node.op == "fold"]
        for node in folds:
            fresh = Buffer(node.dtype, self._free(node)), 0
            buffer, turn = self._targets.setdefault(node, fresh)
            if not turn:
                self._steps[self._level[node] - 1].append(self._clearing(node, buffer))
        for node in self._order:
            if node.op == "fold":
                self._fold(node)
            elif node.op == "scan":
                self._scan(node)
            elif node in self._held:
                self._hold(node, self._nest(self._level[node], self._free(node)))
        last = max(
            (self._level[it] for each in results for it in (each.value, *each.buffer.axes)),
            default=0,
        )
        for each in results:
            self._nest(last, without(each.buffer.axes, self._bound)).stores.append(each)

    def _clearing(self, fold: Node, buffer: Buffer) -> Nest:
        """Return the loops that empty a fold's buffer, unless scatters will fill all of it."""
        graph = fold.graph
        nothing = graph.const(identity(fold.detail.kind, fold.dtype), fold.dtype)
        if fold not in self._sharing:
            return Nest(buffer.axes, stores=[Store(buffer, nothing)])
        size, filled = (
            count_of(*buffer.axes),
            count_of(*fold.detail.over) * len(self._sharing[fold]),
        )
        axis = graph.axis(select(apply("==", filled, size), 0, size))
        return Nest((axis,), stores=[Store(buffer, nothing, None, {buffer.axes[0]: axis})])

    def _nest(self, level: int, axes: Axes, turn: int = 0) -> Nest:
        """Return a level's loops over some axes. Each turn has its own, and -1 a serial one."""
        if (level, axes, turn) not in self._nests:
            self._nests[level, axes, turn] = nest = Nest(axes, is_serial=turn < 0)
            self._steps[level].append(nest)
        return self._nests[level, axes, turn]

    def _hold(self, node: Node, nest: Nest) -> None:
        nest.provides[node] = buffer = Buffer(node.dtype, nest.axes)
        nest.stores.append(Store(buffer, node))

    def _fold(self, node: Node) -> None:
        (value, *index), (kind, over, onto) = node.args, node.detail
        axes, (buffer, turn) = without(domain(node), self._bound), self._targets[node]
        innermost = [axis for among, axis in self._innermost.items() if among <= {*axes}]
        axes = tuple(sorted(axes, key=innermost.__contains__))
        may_collide = onto and axes[-1] in over and not _has_own_places(index, axes[-1])
        if node in self._sharing:
            kind, turn = None, 0
        nest = self._nest(self._level[node] - 1, axes, -1 if may_collide else turn)
        nest.stores.append(Store(buffer, value, kind, dict(zip(onto, index, strict=True))))
        nest.provides[node] = buffer

    def _scan(self, scanned: Node) -> None:
        axis, carries, is_reversed = scanned.detail
        bound, steps = (*self._bound, axis), self._steps[self._level[scanned] - 1]
        given: dict[Node, Buffer] = {}
        provides, results, copies = {}, [], []
        for position, carry in enumerate(carries):
            first, following = scanned.args[position :: len(carries)]
            axes, later = without(carry.axes, bound), scanned.graph.carry(carry.dtype, carry.axes)
            given |= {carry: Buffer(carry.dtype, axes), later: Buffer(carry.dtype, axes)}
            steps.append(Nest(axes, stores=[Store(given[carry], first)]))
            results.append(Store(given[later], following))
            copies.append(Nest(axes, stores=[Store(given[carry], later)]))
        for node in self._ends[scanned]:
            provides[node] = state = given[carry := carries[node.detail]]
            if node.op == "before":
                provides[node] = Buffer(node.dtype, (axis, *state.axes))
                results.append(Store(provides[node], carry))
        ready = walk(self._below[scanned], lambda it: it.args if self._is_index(it) else ())
        known = {*given, *(node for node in ready if not self._is_index(node))}
        body = [*Schedule(results, (), bound, known), *copies]
        steps.append(Recurrence(axis, is_reversed, given, body, provides))

    def _is_index(self, node: Node) -> bool:
        return node.op == "axis" or (node in self._indices and self._is_computed(node))

    def _keep_dear_values(self) -> None:
        """Store a dear value in the first loop that computes it, if later ones need it too."""
        computed = [it for it in self._order if self._is_computed(it) and it not in self._indices]
        cost: dict[Node, int] = Counter()
        for node in computed:
            below = sum(cost[each] for each in node.args if each not in self._held)
            cost[node] = min(below + (1 if node.op in _CHEAP else _DEAR), _DEAR)
        position = {step: at for at, step in enumerate(it for it in self if isinstance(it, Nest))}
        users: dict[Node, set[Nest]] = defaultdict(set)
        for nest in self._nests.values():
            for node in (it for store in nest.stores for it in (store.value, *store.onto.values())):
                users[node].add(nest)
        work: Counter[Nest] = Counter()
        for node in reversed(computed):
            nests = sorted(users[node], key=position.__getitem__)
            if node in self._held:
                nests = [self._nest(self._level[node], self._free(node))]
            elif len(nests) > 1 and cost[node] == _DEAR and {*nests[0].axes} == {*self._free(node)}:
                self._hold(node, nests[0])
                nests = nests[:1]
            for operand in node.args:
                users[operand].update(nests)
            work.update(dict.fromkeys(nests, 1 if node.op in _CHEAP else _DEAR))
        if not self._bound:
            _share_out(sorted(self._nests.values(), key=position.__getitem__), work)


def _share_out(nests: Sequence[Nest], work: Mapping[Nest, int]) -> None:
    flat = [it for it in nests if len(it.axes) == 1 and not it.is_serial]
    ends = [0, *accumulate(work[nest] + len(nest.stores) for nest in flat)]
    for nest, (start, end) in zip(flat, pairwise(ends), strict=True):
        # A loop that writes two parts of a row at once has only half as many blocks.
        parts = max(Counter(store.buffer for store in nest.stores).values(), default=1)
        nest.share = parts * (round(8 * end / ends[-1]) - round(8 * start / ends[-1]))


def loops_of(check: Check) -> Axes:
    return merged([check.axes, *(each.axes for each in (check.failed, *check.values))])
