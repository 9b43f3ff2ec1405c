"""C's statements and declarations, run on nodes. Every arm of a branch is followed."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce

from pycparser import c_ast

from opsdk.compiler.c_types import INDEX, INT
from opsdk.compiler.expressions import Evaluator
from opsdk.compiler.graph import Graph, Node, both, cast, either, negation
from opsdk.compiler.indices import simplified
from opsdk.compiler.memory import Array, Index, Write
from opsdk.compiler.parse import as_for, as_text, line_of
from opsdk.compiler.source import InexpressibleError
from opsdk.compiler.values import Path, Pointer, Reference, Value, Variable, join

_MOST_CALL_DEPTH = 16
_MOST_CALLS = 20_000


@dataclass
class Exits:
    """The paths that have jumped, and wait for the end of their loop or their function."""

    result: Variable | None = None
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)
    returns: list[Path] = field(default_factory=list)


class Interpreter(Evaluator):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.exits = Exits()
        self._file_scope = self.names
        self._depth = self._calls = 0

    @abstractmethod
    def loop(self, syntax: c_ast.For) -> None:
        """Run a loop whose first clause has been run."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.names = self.names.new_child()
        yield
        for each in self.names.maps[0].values():
            if isinstance(each, Variable):
                self.path.values.pop(each, None)
        self.names = self.names.parents

    def variable(self, value: Node) -> Variable:
        variable = Variable(value.dtype)
        self.path.values[variable] = value
        return variable

    def leave(self, waiting: list[Path]) -> None:
        waiting.append(self.path)
        self.path = Path(self.graph.false, dict(self.path.values))

    def declare_at_file_scope(self, syntax: c_ast.Node) -> None:
        self.graph.line = line_of(syntax)
        if isinstance(syntax, c_ast.FuncDef):
            self.names[syntax.decl.name] = syntax
        elif not isinstance(getattr(syntax, "type", None), c_ast.FuncDecl | None):
            try:
                self._declare(syntax, is_static=True)
            except InexpressibleError as error:
                self.names[syntax.name] = error

    def run(self, syntax: c_ast.Node | None) -> None:
        if syntax is None or self.path.is_dead:
            return
        self.graph.line = line_of(syntax) or self.graph.line
        match syntax:
            case c_ast.Compound():
                with self.scope():
                    self.run_all(syntax.block_items)
            case c_ast.DeclList():
                self.run_all(syntax.decls)
            case c_ast.Decl() | c_ast.Typedef():
                self._declare(syntax, is_static="static" in syntax.storage)
            case c_ast.If():
                arms = (lambda: self.run(syntax.iftrue)), (lambda: self.run(syntax.iffalse))
                self.branch(self.truth(syntax.cond), *arms)
            case c_ast.For():
                with self.scope():
                    self.run(syntax.init)
                    self.loop(syntax)
            case c_ast.Switch():
                self._switch(syntax)
            case c_ast.DoWhile(cond=c_ast.Constant(value="0")):
                outer, self.exits = self.exits, replace(self.exits, breaks=[], continues=[])
                self.run(syntax.stmt)
                self.path = join([self.path, *self.exits.breaks, *self.exits.continues])
                self.exits = outer
            case c_ast.While() if counted := as_for(syntax):
                self.loop(counted)
            case c_ast.Goto() | c_ast.Label():
                self.refuse("opsdk cannot follow a goto; write `if`, `break` or `return`")
            case c_ast.While() | c_ast.DoWhile():
                self.refuse(
                    "the number of iterations is not known in advance; "
                    "write `for (int i = 0; i < limit; ++i)`, and leave it with `break`"
                )
            case c_ast.Break():
                self.leave(self.exits.breaks)
            case c_ast.Continue():
                self.leave(self.exits.continues)
            case c_ast.Return():
                if syntax.expr is not None:
                    result = self.exits.result or self.refuse("there is no number to return")
                    self.write(result, self.number(syntax.expr))
                self.leave(self.exits.returns)
            case c_ast.EmptyStatement() | c_ast.Pragma():
                pass
            case _:
                self.value(syntax)

    def run_all(self, statements: Sequence[c_ast.Node] | None) -> None:
        for each in statements or ():
            self.run(each)

    def run_function(self, body: c_ast.Compound, result: Variable | None = None) -> None:
        guard, outer = self.path.guard, self.exits
        self.exits = exits = Exits(result)
        self.run(body)
        if exits.breaks or exits.continues:
            self.refuse("`break` and `continue` need a loop; use `return`")
        self.path = Path(guard, join([self.path, *exits.returns]).values)
        self.exits = outer

    def invoke(self, function: c_ast.FuncDef, arguments: Sequence[Value]) -> Value:
        name, prototype = function.decl.name, function.decl.type
        if not isinstance(prototype, c_ast.FuncDecl):
            self.refuse(f"{name} has no list of parameters")
        listed = prototype.args.params if prototype.args else []
        parameters = [each for each in listed if isinstance(each, c_ast.Decl) and each.name]
        if len(parameters) != len(arguments):
            self.refuse(f"{name} takes {len(parameters)} arguments")
        self._calls += 1
        if self._depth == _MOST_CALL_DEPTH or self._calls > _MOST_CALLS:
            self.refuse(f"the calls of {name} go too deep to follow; use a loop")
        caller, line, live = self.names, self.graph.line, len(self.path.values)
        self.names = self._file_scope.new_child()
        for parameter, argument in zip(parameters, arguments, strict=True):
            self._bind(parameter, argument)
        result = None
        if "void" not in getattr(prototype.type.type, "names", ()):
            result = self.variable(self.graph.const(0, self.type_of(prototype.type)))
        self._depth += 1
        self.run_function(function.body, result)
        self._depth -= 1
        self.names, self.graph.line = caller, line
        returned = self.graph.true if result is None else self.read(result)
        while len(self.path.values) > live:
            self.path.values.popitem()
        return returned

    def _bind(self, declaration: c_ast.Decl, value: Value) -> None:
        if isinstance(declaration.type, c_ast.TypeDecl):
            number = cast(self.as_number(value), self.type_of(declaration.type))
            self.names[declaration.name] = self.variable(number)
            return
        pointee = declaration.type.type
        while isinstance(pointee, c_ast.ArrayDecl):
            pointee = pointee.type
        held = value.array if isinstance(value, Pointer) else getattr(value, "variable", None)
        if (
            isinstance(value, Pointer | Reference) and held and held.dtype == self.type_of(pointee)
        ) or isinstance(value, str):
            self.names[declaration.name] = value
        else:
            self.refuse(f"'{declaration.name}' points to another type than it is given; use acc_t")

    def _declare(self, syntax: c_ast.Decl | c_ast.Typedef, *, is_static: bool) -> None:
        declarator = syntax.type
        if isinstance(declarator, c_ast.Enum):
            value = self.graph.const(-1, INT)
            for each in declarator.values or ():
                value = cast(self.number(each.value), INT) if each.value else value + 1
                self.names[each.name] = value
        elif isinstance(declarator, c_ast.Struct | c_ast.Union):
            pass  # Only a variable of that type matters.
        elif isinstance(syntax, c_ast.Typedef):
            self.names[syntax.name] = self.type_of(declarator)
        elif "extern" in syntax.storage:
            self.refuse(f"'{syntax.name}' is defined elsewhere; give it its value here")
        elif is_static and "const" not in syntax.quals:
            self.refuse(f"'{syntax.name}' would outlast its row; make it const, or a local")
        elif isinstance(declarator, c_ast.ArrayDecl):
            self.names[syntax.name] = self._array(syntax)
        elif syntax.init is not None:
            self._bind(syntax, self.value(syntax.init))
        elif isinstance(declarator, c_ast.TypeDecl):
            self._bind(syntax, self.graph.const(0))
        else:
            self.refuse(f"`{as_text(syntax):.40}` has no form in the graph; give it its value here")

    def _array(self, syntax: c_ast.Decl) -> Pointer:
        declarator, shape = syntax.type, []
        while isinstance(declarator, c_ast.ArrayDecl):
            size = declarator.dim or c_ast.Constant("int", str(len(self._listed(syntax.init))))
            shape.append(simplified(cast(self.integer(self.number(size)), INDEX)))
            declarator = declarator.type
        if any(size.axes or size.carries for size in shape):
            self.refuse(f"the size of '{syntax.name}' changes within a loop; give it the largest")
        zero = self.graph.const(0, self.type_of(declarator))
        array = Array(syntax.name, zero.dtype, tuple(shape), lambda index: zero)
        if syntax.init is not None:
            array.layers.append(tuple(self._initialised(array, (), syntax.init)))
        array.is_const = "const" in syntax.quals
        return Pointer(array, (), self.graph.const(0))

    def _listed(self, initialiser: c_ast.Node | None) -> Sequence[c_ast.Node]:
        if not isinstance(initialiser, c_ast.InitList):
            self.refuse("an array takes a list in braces for each of its dimensions")
        return list(initialiser.exprs)

    def _initialised(self, array: Array, at: Index, syntax: c_ast.Node) -> Iterator[Write]:
        if len(at) < len(array.shape):
            for position, each in enumerate(self._listed(syntax)):
                yield from self._initialised(array, (*at, self.graph.const(position)), each)
        elif not (value := cast(self.number(syntax), array.dtype)).is_const(0):
            yield Write(at, self.graph.true, value)

    def _switch(self, syntax: c_ast.Switch) -> None:
        subject, entry, outer = self.integer(self.number(syntax.cond)), self.path, self.exits
        cases = getattr(syntax.stmt, "block_items", [syntax.stmt]) or []
        if not all(isinstance(each, c_ast.Case | c_ast.Default) for each in cases):
            self.refuse("a switch must start with a case")
        hits = {
            each: self.arithmetic("==", subject, self.number(each.expr))
            for each in cases
            if isinstance(each, c_ast.Case)
        }
        missed = negation(reduce(either, hits.values(), self.graph.false))
        self.exits = replace(outer, breaks=[])
        self.path = Path(both(entry.guard, missed), dict(entry.values))
        self.leave([] if len(hits) < len(cases) else self.exits.breaks)
        with self.scope():
            for each in cases:
                entered = Path(both(entry.guard, hits.get(each, missed)), entry.values)
                self.path = join([self.path, entered])
                self.run_all(each.stmts)
        self.path, self.exits = join([self.path, *self.exits.breaks]), outer
