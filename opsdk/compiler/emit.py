"""From a program to the C statements for one row. Its loops are left for C to vectorise."""

import itertools
import re
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple, TypeAlias

from opsdk.compiler.abreast import stages, varies
from opsdk.compiler.c_types import FLOAT
from opsdk.compiler.fuse import fused
from opsdk.compiler.graph import Axes, Node, count_of, walk
from opsdk.compiler.interface import Access
from opsdk.compiler.program import Check, Program
from opsdk.compiler.schedule import Buffer, Nest, Recurrence, Schedule, Step, Store, loops_of
from opsdk.compiler.source import Line
from opsdk.compiler.spelling import constant, element_name, expression, type_name
from opsdk.compiler.tensors import Kind, identity
from opsdk.compiler.windows import Window, window
from opsdk.dtypes import DType

Accesses: TypeAlias = Mapping[str, Access]
"""By the name of a tensor. One that is left out is plain."""

_NAMED = ("size", "parameter", "text")
_READS = {Access.PLAIN: "{name}[{at}]", Access.NARROW: "OPSDK_LOAD({name}, {at})"}
_WRITES = {
    Access.PLAIN: "{name}[{at}] = {value};",
    Access.NARROW: "OPSDK_STORE({name}, {at}, {value});",
    Access.ADDED: "{name}[{at}] += {value};",
}


class Code(NamedTuple):
    """The statements expect a pointer to each tensor, and a variable for each size and attr.

    They also read `opsdk_index`, and `opsdk_is_first`, which says to check what no row changes.
    """

    statements: str
    buffers: int
    """How many times `OPSDK_BUFFER` appears."""


def emit(
    program: Program,
    taken: Collection[str] = (),
    accesses: Accesses | None = None,
    abreast: int = 1,
) -> Code:
    """`taken` has the names that are in use, besides those of the tensors.

    Code that takes several rows `abreast` also reads `opsdk_rows`, how many it has, and for a
    tensor x `opsdk_step_x`, how many elements apart they lie.
    """
    program = fused(program)
    taken = " ".join([*taken, *program.inputs, *program.outputs])
    printer = _Printer(next(_prefixes(taken)), accesses or {}, abreast)
    if fixed := [check for check in program.checks if not check.varies]:
        with printer.block("if (opsdk_is_first)"):
            printer.outermost(Schedule([], fixed))
    results = [
        Store(printer.tensor(name, value.dtype, axes), value)
        for name, (axes, value) in program.outputs.items()
    ]
    printer.outermost(Schedule(results, [check for check in program.checks if check.varies]))
    return Code("\n".join(printer.lines), printer.buffers)


def _prefixes(taken: str) -> Iterator[str]:
    candidates = ("_" * count for count in itertools.count())
    return (it for it in candidates if not re.search(rf"\b{it}[itv][0-9]+\b", taken))


class _Printer:
    def __init__(self, prefix: str, accesses: Accesses, abreast: int) -> None:
        self.lines: list[str] = []
        self.buffers = 0
        self._prefix, self._numbers = prefix, itertools.count(1)
        self._accesses, self._abreast = accesses, abreast
        self._row = "0"
        self._depth = 1
        self._line: Line | None = None
        self._values: ChainMap[Node, str] = ChainMap()
        self._memory: ChainMap[Node, Buffer] = ChainMap()
        self._names: dict[Buffer, str] = {}
        self._undeclared: list[Buffer] = []

    def tensor(self, name: str, dtype: DType, axes: Axes) -> Buffer:
        return Buffer(dtype, axes, name, self._accesses.get(name, Access.PLAIN))

    def _fresh(self, letter: str) -> str:
        return f"{self._prefix}{letter}{next(self._numbers)}"

    def _put(self, text: str, line: Line | None = None) -> None:
        """A statement is marked with its author's line, and so is each that follows it."""
        if (line := line or self._line) is not None:
            self.lines.append(f'#line {line.number} "<{line.role}>"')
        self._line = line
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self._put(f"{heading} {{".lstrip())
        outer = self._values, self._memory
        self._values, self._memory = self._values.new_child(), self._memory.new_child()
        self._depth += 1
        yield
        self._depth -= 1
        self._values, self._memory = outer
        self.lines.append("  " * self._depth + "}")

    @contextmanager
    def _loops(self, axes: Axes, *, is_independent: bool = False) -> Iterator[None]:
        if not axes:
            yield
            return
        name, count = self._fresh("i"), self._count(axes[0])
        hint = "OPSDK_VECTORISED " * (is_independent and len(axes) == 1)
        with self.block(f"{hint}for (int64_t {name} = 0; {name} < {count}; ++{name})"):
            self._values[axes[0]] = name
            with self._loops(axes[1:], is_independent=is_independent):
                yield

    def outermost(self, steps: Iterable[Step]) -> None:
        """Memory is declared ahead of the outermost step that uses it, and so outside any loop."""
        for stage in stages(steps):
            start, earlier = len(self.lines), self._values
            self._values = earlier.new_child()  # A size cannot use the names that come after it.
            self._stage(stage)
            own, names, self._values = self.lines[start:], self._values.maps[0], earlier
            del self.lines[start:]
            self._declare()
            self._values.update(names)
            self.lines += own

    def _stage(self, stage: Sequence[Step]) -> None:
        if self._abreast == 1 or not any(map(varies, stage)):
            for step in stage:
                self._step(step)
            return
        self._row = row = self._fresh("i")
        with self.block(f"for (int64_t {row} = 0; {row} < opsdk_rows; ++{row})"):
            for step in stage:
                self._step(step)
            kept = {it: Buffer(it.dtype, ()) for it in stage if isinstance(it, Node)}
            self._stores([Store(buffer, node) for node, buffer in kept.items()], {})
            provided = self._memory.maps[0]
        self._memory.update({**provided, **kept})
        self._row = "0"

    def _declare(self) -> None:
        for buffer in self._undeclared:
            name, c_type = self._names[buffer], element_name(buffer.dtype)
            if not buffer.axes and self._abreast > 1:
                self._put(f"{c_type} {name}[{self._abreast}];")
            elif not buffer.axes:
                self._put(f"{type_name(buffer.dtype)} {name};")
            else:
                counts = ["opsdk_rows"] * (self._abreast > 1) + list(map(self._count, buffer.axes))
                size = reduce("opsdk_area({}, {})".format, counts)
                self._put(f"OPSDK_BUFFER({self.buffers}, {c_type}, {name}, {size});")
                self.buffers += 1
        self._undeclared.clear()

    def _step(self, step: Step) -> None:
        if isinstance(step, Node):
            self._value(step)
        elif isinstance(step, Check):
            self._check(step)
        elif isinstance(step, Nest):
            self._nest(step)
            self._memory.update(step.provides)
        else:
            self._recurrence(step)
            self._memory.update(step.provides)

    def _check(self, check: Check) -> None:
        with self._loops(loops_of(check)):
            failed, *values = map(self._value, (check.failed, *check.values))
            line = check.line if check.is_implied else None
            place = "" if line is None else f'"in line {line.number} of the {line.role}, " '
            arguments = ", ".join([check.status, place + check.message, *values])
            self._put(f"if ({failed}) OPSDK_FAIL({arguments});", check.line)

    def _recurrence(self, step: Recurrence) -> None:
        name, count = self._fresh("i"), self._count(step.axis)
        forwards, backwards = f"0; {name} < {count}; ++", f"{count} - 1; {name} >= 0; --"
        with self.block(
            f"for (int64_t {name} = {backwards if step.is_reversed else forwards}{name})"
        ):
            self._values[step.axis] = name
            self._memory.update(step.given)
            for each in step.body:
                self._step(each)

    def _nest(self, nest: Nest) -> None:
        sums = [
            store
            for store in nest.stores
            if store.kind and not store.onto and nest.axes[-1] not in store.buffer.axes
        ]
        if not (sums or nest.share or self._windows(nest)):
            with self._loops(nest.axes, is_independent=not nest.is_serial):
                self._stores(nest.stores, {})
            return
        with self._loops(nest.axes[:-1]):
            self._in_lanes(nest, {store.buffer: store for store in sums})

    def _in_lanes(self, nest: Nest, sums: Mapping[Buffer, Store]) -> None:
        """Fold in a fixed number of lanes, so that the bits do not depend on the vector width.

        The lanes are emptied into a wider total now and then, which keeps a long sum accurate.
        """
        axis, start = nest.axes[-1], self._fresh("i")
        totals, lanes = ({buffer: self._fresh("t") for buffer in sums} for _ in range(2))
        facts = [
            (it, str(kind).upper(), constant(identity(kind or "sum", it.dtype), it.dtype))
            for it, (_, _, kind, _) in sums.items()
        ]
        for buffer, kind, nothing in facts:
            is_widened = kind == "SUM" and buffer.dtype == FLOAT
            c_type = "OPSDK_WIDEST" if is_widened else element_name(buffer.dtype)
            self._put(f"{c_type} {totals[buffer]} = {nothing};")
        with self.block(f"OPSDK_FOR_STRETCHES({start}, {self._count(axis)})"):
            for buffer, _, nothing in facts:
                self._put(f"OPSDK_LANES({element_name(buffer.dtype)}, {lanes[buffer]}, {nothing});")
            for _ in self._blocks(nest, start):
                self._values[axis] = name = self._fresh("i")
                self._put(f"const int64_t {name} = opsdk_block + opsdk_lane;")
                self._stores(nest.stores, {it: f"{lanes[it]}[opsdk_lane]" for it in lanes})
            for buffer, kind, _ in facts:
                self._put(
                    f"OPSDK_GATHER(OPSDK_{kind}, {totals[buffer]}, {lanes[buffer]}, {start});"
                )
        for buffer, kind, _ in facts:
            place = self._place(buffer, {})
            self._put(f"{place} = OPSDK_{kind}({place}, {totals[buffer]});")

    def _blocks(self, nest: Nest, start: str) -> Iterator[None]:
        """Open two loops over lanes in turn: one for the usual block, and one for the others."""
        if not (windows := self._windows(nest)):
            for heading in f"OPSDK_FOR_WHOLE_BLOCKS({start}, {nest.share})", "OPSDK_FOR_LAST_BLOCK":
                with self.block(heading):
                    yield
            return
        with self.block(f"OPSDK_FOR_BLOCKS({start}, {nest.share})"):
            firsts = {index: self._fresh("i") for index in windows}
            for index, (step, offset, size) in windows.items():
                place = f"{self._value(offset)} + {step} * opsdk_block, {step}, {self._value(size)}"
                self._put(f"const int64_t {firsts[index]} = opsdk_window({place});")
            with self.block(f"OPSDK_IF_CLEAR({' | '.join(firsts.values())})"):
                for index, first in firsts.items():
                    self._values[index] = f"({first} + {windows[index].step} * opsdk_lane)"
                yield
            may_collide = any(it in windows for store in nest.stores for it in store.onto.values())
            with self.block(f"else {'OPSDK_VECTORISED ' * (not may_collide)}OPSDK_FOR_LANES"):
                yield

    def _windows(self, nest: Nest) -> dict[Node, Window]:
        if nest.is_serial or not nest.axes:
            return {}
        roots = (it for store in nest.stores for it in (store.value, *store.onto.values()))
        found = {node: window(node, nest.axes[-1]) for node in walk(roots, self._needs)}
        return {index: it for index, it in found.items() if it}

    def _stores(self, stores: Iterable[Store], lanes: Mapping[Buffer, str]) -> None:
        for buffer, value, kind, onto in stores:
            if kind is None and buffer.name:
                at, form = self._offset(buffer, onto), _WRITES[buffer.access]
                statement = form.format(name=buffer.name, at=at, value=self._value(value))
            else:
                place = lanes.get(buffer) or self._place(buffer, onto)
                statement = f"{place} = {self._combined(kind, place, value)};"
            self._put(statement, value.line)

    def _combined(self, kind: Kind | None, place: str, value: Node) -> str:
        is_fresh = bool(value.axes) and value not in self._memory
        if kind == "sum" and value.op == "*" and value.is_real and is_fresh:
            factors = ", ".join(map(self._value, value.args))
            return f"opsdk_fma{'f' * (value.dtype == FLOAT)}({factors}, {place})"
        own = self._value(value)
        return own if kind is None else f"OPSDK_{kind.upper()}({place}, {own})"

    def _count(self, axis: Node) -> str:
        return self._value(count_of(axis))

    def _extent(self, axis: Node) -> str:
        count = self._count(axis)
        return count if count_of(axis).op == "size" else f"OPSDK_MAX({count}, 0)"

    def _place(self, buffer: Buffer, at: Mapping[Node, Node]) -> str:
        if buffer.name is None and buffer not in self._names:
            self._names[buffer] = self._fresh("t")
            self._undeclared.append(buffer)
        name = buffer.name or self._names[buffer]
        if not (buffer.name or buffer.axes or self._abreast > 1):
            return name
        return _READS[buffer.access].format(name=name, at=self._offset(buffer, at))

    def _offset(self, buffer: Buffer, at: Mapping[Node, Node]) -> str:
        offset = self._row if self._abreast > 1 and not buffer.name else ""
        for axis in buffer.axes:
            outer = f"({offset})" if " " in offset else offset
            index = self._value(at.get(axis, axis))
            offset = f"{outer} * {self._extent(axis)} + {index}" if offset else index
        if self._abreast > 1 and buffer.name:
            return f"{self._row} * opsdk_step_{buffer.name} + {offset or 0}"
        return offset or "0"

    def _buffer(self, node: Node) -> Buffer | None:
        is_input = node.op == "input"
        return (
            self.tensor(node.detail, node.dtype, node.axes) if is_input else self._memory.get(node)
        )

    def _needs(self, node: Node) -> Iterable[Node]:
        if node in self._values or self._buffer(node):
            return ()
        return node.args[1:] if node.op == "take" else node.args

    def _value(self, root: Node) -> str:
        """Return the name of a node's value here, after any statements that it takes."""
        for node in walk([root], self._needs):
            if node not in self._values:
                self._values[node] = self._defined(node)
        return self._values[root]

    def _defined(self, node: Node) -> str:
        if node.op == "const":
            return constant(node.detail, node.dtype)
        if node.op in _NAMED:
            return str(node.detail)
        if node.op == "position":
            return "opsdk_index" if self._row == "0" else f"(opsdk_index + {self._row})"
        if buffer := self._buffer(node):
            text = self._place(buffer, {})
        elif node.op == "take" and (buffer := self._buffer(node.args[0])):
            text = self._place(buffer, dict(zip(node.detail, node.args[1:], strict=True)))
        else:
            text = expression(node, [self._values[each] for each in node.args])
        name = self._fresh("v")
        self._put(f"const {type_name(node.dtype)} {name} = {text};", node.line)
        return name
