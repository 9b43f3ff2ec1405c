"""`for` loops. A body is traced once, with an axis for its counter and a carry for each state."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pycparser import c_ast

from opsdk.compiler.c_types import BOOL, INDEX
from opsdk.compiler.graph import Node, both, cast, count_of, negation, select, walk
from opsdk.compiler.indices import at_least, is_within, simplified, split
from opsdk.compiler.memory import Array, LoopedArray
from opsdk.compiler.parse import assigned, descendants, mentioned
from opsdk.compiler.recurrences import State, solve
from opsdk.compiler.statements import Exits, Interpreter
from opsdk.compiler.tensors import Substitution, fold
from opsdk.compiler.values import Path, Pointer, Reference, Variable, join

_ADVICE = "write it as `for (int i = start; i < stop; i += step)`, with a fixed stop and step"
_ENDLESS = '"this loop never ends"'


class _Range(NamedTuple):
    counter: Variable
    start: Node
    step: Node
    length: Node
    other_tests: Sequence[c_ast.Node]


class Tracer(Interpreter):
    wastes_work = False

    def loop(self, syntax: c_ast.For) -> None:
        range_, entry, outer_axes, outer_exits = (
            self._range(syntax),
            self.path,
            self.axes,
            self.exits,
        )
        axis, running = self._axis(range_.length)
        self.axes = axes = (*outer_axes, axis)
        stopped, returned = self.variable(self.graph.false), self.variable(self.graph.false)
        variables, arrays = self._changed_by(syntax.stmt, syntax.next, syntax.cond)
        jumps = (isinstance(it, c_ast.Break | c_ast.Return) for it in descendants(syntax.stmt))
        if any(jumps) or range_.other_tests:
            variables += filter(None, [stopped, returned, outer_exits.result])
        carries = {each: self.graph.carry(each.dtype, axes) for each in variables}
        looped = [LoopedArray(array, axes, entry.guard) for array in arrays]
        first_check = len(self.checks)

        self.path, self.exits = Path(entry.guard, entry.values | carries), Exits(outer_exits.result)
        running = both(running, negation(self.read(stopped)))
        self.branch(running, lambda: self._iterate(syntax, range_, stopped, returned), lambda: None)

        states = {carries[it]: State(entry.values[it], self.path.values[it]) for it in carries}
        last = self._close(axis, states, looped, first_check)
        self.wastes_work |= any(each.is_carried for each in looped)
        self.wastes_work |= bool(self.exits.breaks or self.exits.returns)
        self.path, self.axes, self.exits = entry, outer_axes, outer_exits
        entry.values |= {variable: last[carry] for variable, carry in carries.items()}
        del entry.values[stopped]
        self.branch(
            entry.values.pop(returned), lambda: self.leave(self.exits.returns), lambda: None
        )

    def _iterate(
        self, syntax: c_ast.For, range_: _Range, stopped: Variable, returned: Variable
    ) -> None:
        guard, exits = self.path.guard, self.exits
        self.write(range_.counter, simplified(range_.start + self.axes[-1] * range_.step))
        for test in range_.other_tests:
            self.branch(self.truth(test), lambda: None, lambda: self.leave(exits.breaks))
        self.run(syntax.stmt)
        self.path = join([self.path, *exits.continues])
        self.run(syntax.next)
        for path in *exits.breaks, *exits.returns:
            path.values[stopped] = self.graph.true
        for path in exits.returns:
            path.values[returned] = self.graph.true
        self.path = Path(guard, join([self.path, *exits.breaks, *exits.returns]).values)

    def _close(
        self, axis: Node, states: dict[Node, State], looped: Sequence[LoopedArray], first_check: int
    ) -> dict[Node, Node]:
        """Rid the arrays and checks of this loop's stand-ins. Return each carry's last value."""
        checks, tokens = self.checks[first_check:], {each.token for each in looped}
        roots = [state.next for state in states.values()]
        roots += [node for each in looped for node in each.nodes()]
        roots += [node for check in checks for node in (check.failed, *check.values)]
        peeks = [
            node
            for node in walk(roots, lambda node: node.args if node.carries & tokens else ())
            if node.op == "peek" and node.args[0] in tokens
        ]
        readers = {
            each.token: each.reader([it for it in peeks if it.args[0] is each.token], states)
            for each in looped
        }
        read = Substitution(tokens)
        for peek in peeks:
            token, *index = peek.args
            read.define([(peek, readers[token](peek, tuple(map(read, index))))])
        resolve, last = solve(
            axis, {it: State(old, read(new)) for it, (old, new) in states.items()}
        )

        def closed(node: Node) -> Node:
            return resolve(read(node))

        self.checks[first_check:] = [check.map(closed) for check in checks]
        for each in looped:
            each.close(closed, last)
        return last

    def _changed_by(self, *code: c_ast.Node | None) -> tuple[list[Variable], list[Array]]:
        """Return all that some code may write to. A pointer that it mentions counts."""
        written = assigned(*code)
        variables: dict[Variable, None] = {}
        arrays: dict[Array, None] = {}
        for name in mentioned(*code):
            found = self.names.get(name)
            if isinstance(found, Variable) and name in written:
                variables[found] = None
            elif isinstance(found, Reference):
                variables[found.variable] = None
            elif isinstance(found, Pointer) and not found.array.is_const:
                arrays[found.array] = None
        return list(variables), list(arrays)

    def _axis(self, count: Node) -> tuple[Node, Node]:
        """Return a loop's axis, and where on it the loop runs. No axis depends on another."""
        guard = self.path.guard
        if count.carries:
            self.refuse("this loop's length depends on an outer loop's state; use `if` within it")
        if count.varies and not guard.carries:
            count = select(guard, count, 0)
        if not count.axes:
            return self.graph.axis(count, self.axes), self.graph.true
        bounds = (it for it in map(count_of, self.axes) if is_within(count, it + 1))
        longest = next(bounds, None) or at_least(fold("max", count, count.axes), 0)
        axis = self.graph.axis(longest, self.axes)
        return axis, axis < count

    def _range(self, syntax: c_ast.For) -> _Range:
        steps = syntax.next.exprs if isinstance(syntax.next, c_ast.ExprList) else [syntax.next]
        tests = list(_tests(syntax.cond))
        for step in steps:
            for position, test in enumerate(tests):
                # A test ahead of the counter's is made once more than the body is run.
                names = assigned(step, *tests[:position])
                others = [syntax.stmt, *(it for it in (*steps, *tests) if it is not step)]
                variables, arrays = self._changed_by(*others)
                read = [self.names.get(name) for name in mentioned(step, test)]
                held = [getattr(it, "array", None) or getattr(it, "variable", it) for it in read]
                is_fixed = not any(it is own for it in held for own in (*variables, *arrays))
                if len(names) == 1 and names <= mentioned(test).keys() and is_fixed:
                    found = self._measured(self.place(c_ast.ID(*names)), step, test)
                    if found is not None:
                        return _Range(*found, [each for each in tests if each is not test])
        self.refuse(f"the length of this loop is not known when it starts; {_ADVICE}")

    def _measured(
        self, counter: object, step: c_ast.Node, test: c_ast.Node
    ) -> tuple[Variable, Node, Node, Node] | None:
        """Try a test and a step on a counter of unknown value, and read the range off them."""
        if not isinstance(counter, Variable) or counter.dtype.kind not in "iu":
            return None
        start, first_check = self.read(counter), len(self.checks)
        unknown = self.graph.axis(self.graph.node("parameter", INDEX, detail="counter"), self.axes)
        self.write(counter, unknown)
        holds = cast(self.number(test), BOOL)
        self.value(step)
        stride = self._stride(self.read(counter), unknown)
        self.write(counter, start)
        self.checks[first_check:] = [
            check for check in self.checks[first_check:] if unknown not in check.failed.axes
        ]
        if stride is None or holds.op not in ("<", "<=", "!=") or holds.args[0].is_real:
            return None
        low, high = (cast(each, INDEX) for each in holds.args)
        if (room := split(high - low + int(holds.op == "<="), unknown)) is None:
            return None
        start = cast(start, INDEX)
        slope, offset = room
        gap, rate = simplified(offset + start * slope), simplified(stride * -slope)
        if holds.op == "!=":
            if not (rate.is_const(1) or rate.is_const(-1)):
                return None
            self.fail_if(gap * rate < 0, _ENDLESS)
            return counter, start, stride, simplified(gap * rate)
        if rate.op == "const" and rate.detail <= 0:  # It ends by a break, or by wrapping around.
            return None
        self.fail_if(both(gap > 0, rate <= 0), _ENDLESS)
        return counter, start, stride, simplified(gap + rate - 1) / rate

    def _stride(self, moved: Node, unknown: Node) -> Node | None:
        if moved.op == "cast":
            moved = moved.args[0]
        if moved.op not in ("+", "-") or moved.is_real or unknown in moved.args[1].axes:
            return None
        if split(moved.args[0], unknown) != (1, self.graph.const(0)):
            return None
        by = cast(moved.args[1], INDEX)
        return by if moved.op == "+" else -by


def _tests(condition: c_ast.Node | None) -> Iterator[c_ast.Node]:
    if isinstance(condition, c_ast.BinaryOp) and condition.op == "&&":
        yield from (*_tests(condition.left), *_tests(condition.right))
    elif condition is not None:
        yield condition
