"""From an author's text to pycparser's syntax tree."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pycparser import c_ast, c_generator, c_lexer, c_parser

from opsdk.compiler.c_types import TYPEDEFS
from opsdk.compiler.macros import Preprocessor
from opsdk.compiler.source import InexpressibleError, Line, check_size

_PREDEFINED = """
#define __attribute__(ignored)
#define __builtin_expect(value, expected) (value)
#define __inline inline
#define __restrict restrict
#define __restrict__ restrict
#define OPSDK_LOAD(x, i) (x)[i]
#define OPSDK_STORE(out, i, value) ((out)[i] = (value))
#define isgreater(a, b) ((a) > (b))
#define isgreaterequal(a, b) ((a) >= (b))
#define isless(a, b) ((a) < (b))
#define islessequal(a, b) ((a) <= (b))
#define PRId64 "ld"
"""

_FILE = """\
typedef int data_t, acc_t, {typedefs};
# 1 "preamble"
{preamble}
void opsdk_body(void) {{
# 1 "body"
{body}
;}}"""


@dataclass(frozen=True)
class Syntax:
    preamble: Sequence[c_ast.Node]
    body: c_ast.Compound

    def __str__(self) -> str:
        return as_text(c_ast.FileAST(self.preamble)) + as_text(self.body)

    @property
    def has_pointers(self) -> bool:
        """Whether it may reach an element other than by a subscript on its array's own name."""
        return any(map(_is_indirect, descendants(*self.preamble, self.body)))


def _is_indirect(syntax: c_ast.Node) -> bool:
    match syntax:
        case c_ast.PtrDecl() | c_ast.UnaryOp(op="*"):
            return True
        case c_ast.ArrayRef():
            return not isinstance(syntax.name, c_ast.ID | c_ast.ArrayRef)
        case c_ast.ParamList():
            return any(isinstance(each, c_ast.ArrayDecl) for each in descendants(syntax))
    return False


class _Lexer(c_lexer.CLexer):  # type: ignore[misc]
    """Knows how far it has read, since some of the parser's errors have no line."""

    reached = 1

    def token(self) -> object:
        found = super().token()
        self.reached = found.lineno if found else self.reached
        return found


@lru_cache(maxsize=256)
def parse(body: str, preamble: str = "") -> Syntax:
    check_size("body", body)
    check_size("preamble", preamble)
    preprocess, parser = Preprocessor(), c_parser.CParser(lexer=_Lexer)
    try:
        preprocess("preamble", _PREDEFINED)
        texts = {"preamble": preprocess("preamble", preamble), "body": preprocess("body", body)}
        tree = parser.parse(_FILE.format(typedefs=", ".join(TYPEDEFS), **texts))
    except c_parser.ParseError as error:
        found = re.match(r"(body|preamble)(?::(\d+))?(?::\d+)?: (.*)", str(error))
        role, number, reason = found.groups() if found else ("body", None, error)
        last = (body if role == "body" else preamble).rstrip().count("\n") + 1
        line = Line(role, min(int(number or parser.clex.reached), last))
        raise InexpressibleError(f"a syntax error, or not standard C ({reason})", line) from None
    except RecursionError:
        raise InexpressibleError("it nests too deeply; split it into statements", None) from None
    *declared, function = (each for each in tree.ext if each.coord.file == "preamble")
    if not isinstance(function, c_ast.FuncDef) or function.decl.name != "opsdk_body":
        raise InexpressibleError("its braces do not match", None)
    if tree.ext[-1] is not function:
        raise InexpressibleError("its braces do not match", line_of(tree.ext[-1]))
    return Syntax(declared, function.body)


def as_for(loop: c_ast.While) -> c_ast.For | None:
    """Return a `while` whose last statement is a step, as the `for` that does the same."""
    *body, step = getattr(loop.stmt, "block_items", None) or [loop.stmt]
    inside = list(descendants(*body))
    declared = {each.name for each in inside if isinstance(each, c_ast.Decl)}
    may_skip = any(isinstance(each, c_ast.Continue) for each in inside)
    is_step = isinstance(step, c_ast.UnaryOp | c_ast.Assignment | c_ast.ExprList)
    if may_skip or not is_step or not declared.isdisjoint(mentioned(step)):
        return None
    return c_ast.For(None, loop.cond, step, c_ast.Compound(body))


def line_of(syntax: c_ast.Node) -> Line | None:
    return syntax.coord and Line(syntax.coord.file, syntax.coord.line)


def as_text(syntax: c_ast.Node) -> str:
    return str(c_generator.CGenerator(reduce_parentheses=True).visit(syntax))


def descendants(*roots: c_ast.Node | None) -> Iterator[c_ast.Node]:
    pending = [root for root in roots if root is not None]
    while pending:
        yield (syntax := pending.pop())
        pending += syntax


def mentioned(*code: c_ast.Node | None) -> dict[str, None]:
    """Return the names that some code uses, in a fixed order."""
    return {each.name: None for each in descendants(*code) if isinstance(each, c_ast.ID)}


def assigned(*code: c_ast.Node | None) -> set[str]:
    """Return the names of what some code writes to, or takes the address of."""
    names: set[str] = set()
    for syntax in descendants(*code):
        if isinstance(syntax, c_ast.Assignment):
            target = syntax.lvalue
        elif isinstance(syntax, c_ast.UnaryOp) and syntax.op.endswith(("++", "--", "&")):
            target = syntax.expr
        else:
            continue
        while isinstance(target, c_ast.ArrayRef):
            target = target.name
        names.update(mentioned(target))
    return names
