"""From a body's syntax to its program: declare what it is given, run it, and read its outputs."""

from collections.abc import Callable

from opsdk.compiler.c_types import CHAR, INDEX, INT, TYPEDEFS
from opsdk.compiler.graph import Axes, Graph, Node
from opsdk.compiler.interface import LENGTH, Interface, Operand
from opsdk.compiler.loops import Tracer
from opsdk.compiler.memory import Array, Index, Write
from opsdk.compiler.parse import Syntax, assigned
from opsdk.compiler.program import Output, Program
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.tensors import take
from opsdk.compiler.values import Pointer, Variable
from opsdk.dtypes import DType


def trace(syntax: Syntax, interface: Interface) -> Program:
    """Raise `InexpressibleError` for a body that the graph has no form for."""
    row = _Row(Graph(), interface)
    try:
        return row.traced(syntax)
    except RecursionError:
        raise InexpressibleError("it nests too deeply; split it up", row.graph.line) from None


class _Row(Tracer):
    def __init__(self, graph: Graph, interface: Interface) -> None:
        super().__init__(graph)
        self._interface = interface
        self._inputs: dict[str, Node] = {}
        self._frame: Axes = graph.axes([self._size(LENGTH)] * interface.is_elementwise)
        self.axes = self._frame

    def traced(self, syntax: Syntax) -> Program:
        interface, graph = self._interface, self.graph
        self.names.update(TYPEDEFS, data_t=interface.dtype, acc_t=interface.dtype)
        self.names["OPSDK_INDEX"] = sum(self._frame, graph.node("position", INDEX))
        for each in syntax.preamble:
            self.declare_at_file_scope(each)
        graph.line = None
        self.names = self.names.new_child()
        self._declare_attrs()
        for operand in interface.inputs:
            self._declare_operand(operand, self._member)
        written = assigned(syntax.body)
        for operand in interface.outputs:
            if operand.source in written:  # Both names then mean one buffer.
                self.names[operand.name] = self.names[operand.source]
            else:
                self._declare_operand(operand, self._initial)
        self.run_function(syntax.body)
        outputs = {
            name: self._output(operand, position)
            for operand in interface.outputs
            for position, name in enumerate(operand.members)
        }
        return Program(graph, self._inputs, outputs, self.checks, self.wastes_work)

    def _size(self, name: str) -> Node:
        return (
            self.graph.const(int(name))
            if name.isdigit()
            else self.graph.node("size", INDEX, (), name)
        )

    def _declare_attrs(self) -> None:
        interface, graph = self._interface, self.graph
        for operand in *interface.inputs, *interface.outputs:
            self.names.update({size: self._size(size) for size in operand.sizes})
        for name, dtype in interface.lists.items():
            self.names[f"{name}_size"] = size = self._size(f"{name}_size")
            shape = (size + int(dtype == CHAR),)
            self.names[name] = pointer = self._readable(
                name, self._input(name, dtype, shape), shape
            )
            pointer.array.is_text = dtype == CHAR
        for name, dtype in interface.scalars.items():
            self.names[name] = self.variable(graph.node("parameter", dtype, detail=name))
        self.names.update({name: graph.const(n, INT) for name, n in interface.constants.items()})

    def _input(self, name: str, dtype: DType, shape: Index) -> Node:
        return self.graph.node("input", dtype, (), name, self.graph.axes(shape))

    def _readable(self, name: str, value: Node, shape: Index) -> Pointer:
        axes = self.graph.axes(shape)
        array = Array(name, value.dtype, shape, lambda at: take(value, dict(zip(axes, at))), True)  # noqa: B905
        return Pointer(array, (), self.graph.const(0))

    def _member(self, operand: Operand, position: int) -> Node:
        name, sizes = operand.members[position], operand.sizes or [LENGTH] * len(self._frame)
        self._inputs[name] = self._input(name, operand.dtype, tuple(map(self._size, sizes)))
        return self._inputs[name]

    def _initial(self, operand: Operand, position: int) -> Node:
        source = next((it for it in self._interface.inputs if it.name == operand.source), None)
        return self._member(source, position) if source else self.graph.const(0, operand.dtype)

    def _declare_operand(self, operand: Operand, member: Callable[[Operand, int], Node]) -> None:
        graph, zero = self.graph, self.graph.const(0, operand.dtype)
        values = [member(operand, position) for position in range(operand.count)]
        first = values[0] if values else zero
        if operand.sizes:
            pointer = self._readable(operand.name, first, tuple(map(self._size, operand.sizes)))
            pointer.array.is_const = operand in self._interface.inputs
            self.names[operand.name] = pointer
        elif operand.is_vec:
            shape = (graph.const(max(operand.count, 1)),)
            array = Array(operand.name, operand.dtype, shape, lambda index: zero)
            writes = (Write((graph.const(n),), graph.true, it) for n, it in enumerate(values))
            array.layers.append(tuple(writes))
            self.names[operand.name] = Pointer(array, (), graph.const(0))
        else:
            self.names[operand.name] = self.variable(first)

    def _output(self, operand: Operand, position: int) -> Output:
        held = self.names[operand.name]
        if isinstance(held, Variable):
            return Output(self._frame, self.read(held))
        assert isinstance(held, Pointer)
        if operand.is_vec:
            return Output(
                self._frame, held.array.load((self.graph.const(position),), self.graph.true)
            )
        axes = self.graph.axes(held.array.shape)
        return Output(axes, held.array.load(axes, self.graph.true))
