"""C's expressions, run on nodes in place of numbers."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias, TypeVar

import numpy as np
from pycparser import c_ast

from opsdk.compiler import c_types, library
from opsdk.compiler.c_types import BOOL, INDEX, INT, SIZE
from opsdk.compiler.graph import (
    Axes,
    Graph,
    Node,
    apply,
    both,
    cast,
    either,
    given,
    negation,
    select,
)
from opsdk.compiler.indices import checked, in_range, simplified
from opsdk.compiler.memory import Index
from opsdk.compiler.parse import as_text
from opsdk.compiler.program import Check
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.values import Element, Path, Place, Pointer, Reference, Value, Variable, join
from opsdk.dtypes import DType

T = TypeVar("T")

Binding: TypeAlias = "Value | Variable | DType | c_ast.FuncDef | InexpressibleError"
"""What a name means. An error stands for a declaration that matters only if it is used."""

_INTEGER_ONLY = ("%", "<<", ">>", "&", "|", "^")


class NotAnIntegerError(InexpressibleError):
    def __init__(self, value: Node) -> None:
        super().__init__(f"C needs an integer here, and this is a {value.dtype}", value.graph.line)
        self.value = value


class Evaluator(ABC):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.names: ChainMap[str, Binding] = ChainMap()
        self.path = Path(graph.true, {})
        self.axes: Axes = ()
        """Those of the loops around this point."""
        self.checks: list[Check] = []

    @abstractmethod
    def invoke(self, function: c_ast.FuncDef, arguments: Sequence[Value]) -> Value: ...

    def refuse(self, reason: str) -> NoReturn:
        raise InexpressibleError(reason, self.graph.line)

    def branch(
        self, condition: Node, yes: Callable[[], T], no: Callable[[], T]
    ) -> tuple[Node, T | None, T | None]:
        """Trace both arms, or the one that is known to run. Return the condition and results."""
        entry = self.path
        condition = given(entry.guard, condition)
        if condition.op == "const":
            return (condition, yes(), None) if condition.detail else (condition, None, no())
        results, paths, has_left = [], [], False
        for test, arm in (condition, yes), (negation(condition), no):
            guard = both(entry.guard, test)
            self.path = Path(guard, dict(entry.values))
            results.append(arm())
            paths.append(self.path)
            has_left |= self.path.guard is not guard
        self.path = join(paths[::-1])
        self.path.guard = self.path.guard if has_left else entry.guard
        return condition, results[0], results[1]

    def fail_if(
        self,
        condition: Node,
        message: str,
        *values: Node,
        status: str = "OPSDK_INVALID_ARGUMENT",
        is_implied: bool = True,
    ) -> None:
        if not (failed := both(self.path.guard, condition)).is_const(False):
            check = Check(failed, self.axes, status, message, values, self.graph.line, is_implied)
            self.checks.append(check)

    def lookup(self, name: str) -> Binding:
        if isinstance(found := self.names.get(name), InexpressibleError):
            raise found
        if found is None and name in library.CONSTANTS:
            return self.graph.const(*library.CONSTANTS[name])
        return self.refuse(f"'{name}' is not declared") if found is None else found

    def type_of(self, declarator: c_ast.Node) -> DType:
        specifier = declarator.type if isinstance(declarator, c_ast.TypeDecl) else None
        if isinstance(specifier, c_ast.Enum):
            return INT
        if isinstance(specifier, c_ast.Struct | c_ast.Union):
            self.refuse("a struct has no form in the graph; use plain variables or arrays")
        if isinstance(specifier, c_ast.IdentifierType):
            found = self.names.get(specifier.names[0], c_types.named(specifier.names))
            if isinstance(found, np.dtype):
                return found
        self.refuse("this type is not a real number's or an integer's; use plain variables")

    def number(self, syntax: c_ast.Node) -> Node:
        return self.as_number(self.value(syntax))

    def as_number(self, value: Value | None) -> Node:
        if not isinstance(value, Node):
            self.refuse("a pointer is used as a number; keep an index in its place")
        return value

    def truth(self, syntax: c_ast.Node) -> Node:
        return cast(self.number(syntax), BOOL)

    def integer(self, value: Node) -> Node:
        if value.is_real and not value.is_const(0):  # An absent input is a 0 of any type.
            raise NotAnIntegerError(value)
        return cast(value, INDEX) if value.is_real else value

    def value(self, syntax: c_ast.Node) -> Value:
        match syntax:
            case c_ast.Constant():
                return self._constant(syntax)
            case c_ast.ID() | c_ast.ArrayRef() | c_ast.UnaryOp(op="*"):
                found = self._designated(syntax)
                return self.read(found) if isinstance(found, Place) else found
            case c_ast.BinaryOp():
                return self._chain(syntax)
            case c_ast.UnaryOp():
                return self._unary(syntax.op, syntax.expr)
            case c_ast.Assignment(op="="):
                return self.write(self.place(syntax.lvalue), self.number(syntax.rvalue))
            case c_ast.Assignment():
                place, change = self.place(syntax.lvalue), self.number(syntax.rvalue)
                return self.write(place, self.arithmetic(syntax.op[:-1], self.read(place), change))
            case c_ast.TernaryOp():
                return self._choice(syntax)
            case c_ast.Cast() if as_text(syntax.to_type) == "void":
                return self.value(syntax.expr)
            case c_ast.Cast():
                return cast(self.number(syntax.expr), self.type_of(syntax.to_type.type))
            case c_ast.ExprList():
                return [*map(self.value, syntax.exprs)][-1]
            case c_ast.FuncCall(name=c_ast.ID(name=name)):
                return self._call(name, syntax.args.exprs if syntax.args else [])
        self.refuse(f"`{as_text(syntax):.40}` has no form in the graph; use numbers and arrays")

    def _constant(self, syntax: c_ast.Constant) -> Value:
        if syntax.type == "string":
            return str(syntax.value)
        try:
            return self.graph.const(*c_types.literal(syntax.value))
        except (ValueError, OverflowError):
            self.refuse(f"{syntax.value:.40} is too wide; write a double, an integer or one char")

    def _designated(self, syntax: c_ast.Node) -> Place | Value:
        if isinstance(syntax, c_ast.ID):
            found = self.lookup(syntax.name)
            if isinstance(found, Variable | Node | Pointer | Reference | str):
                return found
        elif isinstance(syntax, c_ast.ArrayRef):
            return self._pointee(self.value(syntax.name), self.number(syntax.subscript))
        elif isinstance(syntax, c_ast.UnaryOp) and syntax.op == "*":
            return self._pointee(self.value(syntax.expr), self.graph.const(0))
        self.refuse(f"`{as_text(syntax):.40}` is no variable or element; use plain variables")

    def _pointee(self, pointer: Value, index: Node) -> Place | Pointer:
        if isinstance(pointer, Reference) and index.is_const(0):
            return pointer.variable
        if not isinstance(pointer, Pointer):
            self.refuse("only an array can be indexed; check the signature")
        at = *pointer.chosen, self._moved(pointer, index).offset
        if len(at) < len(pointer.array.shape):
            return Pointer(pointer.array, at, self.graph.const(0))
        return Element(pointer.array, at)

    def _moved(self, pointer: Pointer, steps: Node) -> Pointer:
        return pointer._replace(
            offset=simplified(pointer.offset + cast(self.integer(steps), INDEX))
        )

    def place(self, syntax: c_ast.Node) -> Place:
        found = self._designated(syntax)
        if not isinstance(found, Place):
            self.refuse(f"`{as_text(syntax):.40}` cannot change; keep an index in a variable")
        return found

    def read(self, place: Place) -> Node:
        if isinstance(place, Variable):
            return self.path.values[place]
        return place.array.load(self._guarded(place), self.path.guard)

    def write(self, place: Place, value: Node) -> Node:
        if isinstance(place, Variable):
            self.path.values[place] = value = cast(value, place.dtype)
            return value
        if place.array.is_const:
            self.refuse(f"'{place.array.name}' is read-only; copy it to a local array")
        value = cast(value, place.array.dtype)
        place.array.store(self._guarded(place), value, self.path.guard)
        return value

    def _guarded(self, element: Element) -> Index:
        """Check an index. One that no data bears on is checked ahead, and then trusted."""
        message = f"\"the index %lld is outside '{element.array.name}', whose size is %lld\""
        reached = {axis for index in element.at for axis in index.axes}
        is_certain = self.path.guard.is_const(True) and reached.issuperset(self.axes)
        is_certain &= not any(each.varies for each in (*element.at, *element.array.shape))
        guarded = []
        for index, count in zip(element.at, element.array.shape, strict=True):
            is_outside = negation(in_range(index, count))
            self.fail_if(is_outside, message, index, count, status="OPSDK_OUT_OF_RANGE")
            is_marked = is_certain and index.axes and not is_outside.is_const(False)
            guarded.append(checked(index, count) if is_marked else index)
        return tuple(guarded)

    def _chain(self, syntax: c_ast.BinaryOp) -> Value:
        """A long sum leans left, and so is followed in a loop."""
        links = []
        while isinstance(syntax, c_ast.BinaryOp):
            links.append((syntax.op, syntax.right))
            syntax = syntax.left
        value = self.value(syntax)
        for op, right in reversed(links):
            value = self._binary(op, value, right)
        return value

    def _binary(self, op: str, left: Value, right: c_ast.Node) -> Value:
        if isinstance(left, Pointer) and op in ("+", "-"):
            return self._moved(left, self.number(right) if op == "+" else -self.number(right))
        if op not in ("&&", "||"):
            return self.arithmetic(op, self.as_number(left), self.number(right))
        first = cast(self.as_number(left), BOOL)
        matters = first if op == "&&" else negation(first)
        _, second, _ = self.branch(matters, lambda: self.truth(right), lambda: first)
        return (both if op == "&&" else either)(first, second or first)

    def arithmetic(self, op: str, a: Node, b: Node) -> Node:
        if op in _INTEGER_ONLY:
            a, b = self.integer(a), self.integer(b)
        dtype = (
            c_types.promoted(a.dtype) if op in ("<<", ">>") else c_types.common(a.dtype, b.dtype)
        )
        a, b = cast(a, dtype), cast(b, dtype)
        if op in ("/", "%") and not a.is_real:
            self.fail_if(apply("==", b, 0), '"an integer is divided by 0"')
        return apply(op.replace(">", "<"), b, a) if op in (">", ">=") else apply(op, a, b)

    def _unary(self, op: str, operand: c_ast.Node) -> Value:
        if op == "&":
            if isinstance(place := self.place(operand), Variable):
                return Reference(place)
            return Pointer(place.array, place.at[:-1], place.at[-1])
        if op == "sizeof":
            return self._size_of(operand)
        if op.endswith(("++", "--")):
            old = self.read(place := self.place(operand))
            new = self.write(place, self.arithmetic(op[-1], old, self.graph.const(1, INT)))
            return old if op.startswith("p") else new
        if op == "!":
            return negation(self.truth(operand))
        value = self.number(operand)
        value = cast(value, c_types.promoted(value.dtype))
        return apply("^", self.integer(value), -1) if op == "~" else -value if op == "-" else value

    def _size_of(self, operand: c_ast.Node) -> Node:
        if isinstance(operand, c_ast.Typename):
            return self.graph.const(self.type_of(operand.type).itemsize, SIZE)
        if isinstance(found := self._designated(operand), Place):
            dtype = found.dtype if isinstance(found, Variable) else found.array.dtype
            return self.graph.const(dtype.itemsize, SIZE)
        self.refuse("sizeof takes only a type or a number here; name the length")

    def _choice(self, syntax: c_ast.TernaryOp) -> Node:
        arms = (lambda: self.number(syntax.iftrue)), (lambda: self.number(syntax.iffalse))
        condition, yes, no = self.branch(self.truth(syntax.cond), *arms)
        if condition.op == "const":  # The other arm still has its say in the type.
            taken, self.path = self.path, Path(self.graph.false, dict(self.path.values))
            yes, no, self.path = yes or arms[0](), no or arms[1](), taken
        assert yes is not None
        assert no is not None
        dtype = c_types.common(yes.dtype, no.dtype)
        return select(condition, cast(yes, dtype), cast(no, dtype))

    def _call(self, name: str, arguments: Sequence[c_ast.Node]) -> Value:
        if name in self.names:
            if not isinstance(function := self.lookup(name), c_ast.FuncDef):
                self.refuse(f"'{name}' is not a function")
            return self.invoke(function, list(map(self.value, arguments)))
        if name == "OPSDK_CHECK" and arguments:
            return self._check(*arguments)
        if name == "strcmp" and len(arguments) == 2:
            texts = ", ".join(self._text(self.value(each)) for each in arguments)
            return self.graph.node("parameter", INT, detail=f"strcmp({texts})")
        if with_pointer := library.WITH_POINTER.get((name, len(arguments))):
            result, written = with_pointer(*map(self.number, arguments[:-1]))
            self.write(self.place(c_ast.UnaryOp("*", arguments[-1])), written)
            return result
        values = list(map(self.value, arguments))
        numbers = [each for each in values if isinstance(each, Node)]
        found = library.call(name, numbers) if len(numbers) == len(values) else None
        return found or self.refuse(
            f"opsdk does not know the function {name} with these arguments; "
            "write a loop, or define it in the preamble"
        )

    def _text(self, value: Value) -> str:
        if isinstance(value, Pointer) and value.array.is_text and value.offset.is_const(0):
            return value.array.name
        return value if isinstance(value, str) else self.refuse("expected a str attr or a literal")

    def _check(self, condition: c_ast.Node, *message: c_ast.Node) -> Node:
        def fail() -> None:
            text = as_text(condition).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
            form, *values = [*map(self.value, message)] or [f'"the check {text} failed"']
            printed = [
                each
                if isinstance(each, Node)
                else self.graph.node("text", INT, (), self._text(each))
                for each in values
            ]
            self.fail_if(self.graph.true, self._text(form), *printed, is_implied=False)

        self.branch(negation(self.truth(condition)), fail, lambda: None)
        return self.graph.true
