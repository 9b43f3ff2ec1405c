"""Small changes to C, and one kernel that holds many of them."""

import re
from dataclasses import replace
from typing import NamedTuple

from opsdk.call.op import Op

SWITCH = "OPSDK_MUTANT"

_OPERATORS = {"+": ["-"], "-": ["+"], "*": ["/"], "/": ["*"], "+=": ["=", "-="], "*=": ["/="]}
_OPERATORS |= {"/=": ["*="], "==": ["!="], "!=": ["=="], "&&": ["||"], "||": ["&&"]}
_BOUNDS = {"<": ["<=", ">"], "<=": ["<"], ">": [">=", "<"], ">=": [">"]}
_FUNCTIONS = {"fmax": "fmin", "fmin": "fmax", "-INFINITY": "0", "sqrt": "fabs", "log": "log1p"}
_TEXT = re.compile(r'"[^"\n]*"|//.*')
_STATEMENT = re.compile(
    r"(?:^ *|(?<=\) ))((?:[\w\[\]+ *]+?(?<! )(?: [-+*/]?= [^;{}]+)|\+\+\w+|return|qsort\(.*\)|"
    r"OPSDK_CHECK\(.*\));)$",
    re.MULTILINE,
)
_DECLARATION = re.compile(r"(const|static|\w+_t|double|int|bool|candidate)\b")
_DEFINED = re.compile(r"static [\w ]+ \*?(\w+)\(|\} (\w+);")


class Mutant(NamedTuple):
    kind: str
    role: str
    text: str
    """All of the body or the preamble, with the change."""
    change: str


def _edits(text):
    """Yield the kind, the span and the replacement of each change."""
    for found in re.finditer(r"(?<=\s)[-+*/<>=!&|]+(?= )", text):
        for kind, table in ("operator", _OPERATORS), ("bound", _BOUNDS):
            yield from ((kind, found.span(), new) for new in table.get(found[0], ()))
    for found in re.finditer(r"-INFINITY|\b[a-z]+(?=\()", text):
        if found[0] in _FUNCTIONS:
            yield "operator", found.span(), _FUNCTIONS[found[0]]
    for found in re.finditer(r"\b\w+ < (\w+(?:\[\d\])?);", text):
        yield "bound", found.span(1), f"{found[1]} - 1"
    for found in re.finditer(r"(?<![\w.])\d+(\.\d+)?\b", text):
        yield "constant", found.span(), f"({found[0]} {'* 1.01' if found[1] else '+ 1'})"
    for found in re.finditer(r"\[([a-z][^\[\]]*)\]", text):
        yield from (("index", found.span(1), new) for new in ("0", f"({found[1]}) + 1"))
    for found in _STATEMENT.finditer(text):
        if not _DECLARATION.match(found[1].strip()):
            yield "statement", found.span(1), "{}"


def mutants_of(kernel):
    for snippet in kernel.body, kernel.preamble:
        text = snippet.text
        code = _TEXT.sub(lambda found: "_" * len(found[0]), text)
        for kind, (start, stop), new in _edits(code):
            before, after = text[:start].rpartition("\n")[2], text[stop:].partition("\n")[0]
            change = f"{before}«{text[start:stop]} -> {new}»{after}".strip()
            yield Mutant(kind, snippet.role, text[:start] + new + text[stop:], change)


def holding(op, mutants):
    """An op that is mutant number n while the environment's SWITCH is n, counting from 0.

    It has no gradient, since one that is derived would only follow the mutant.
    """
    registration = op.declaration.kernels[0]
    kernel = registration.kernel
    preambles, branches = [kernel.preamble.text], []
    for number, mutant in enumerate(mutants):
        body = mutant.text if mutant.role == "body" else kernel.body.text
        if mutant.role == "preamble":
            names = "|".join(map("".join, _DEFINED.findall(mutant.text)))
            preamble, body = (
                re.sub(rf"\b({names})\b", rf"\1_{number}", it) for it in (mutant.text, body)
            )
            preambles.append(preamble)
        branches.append(f"if (chosen == {number}) {{\n{body}\n}}")
    body = f'const int chosen = atoi(getenv("{SWITCH}"));\n' + "\nelse ".join(branches)
    kernel = replace(
        kernel,
        body=replace(kernel.body, text=body),
        preamble=replace(kernel.preamble, text="\n".join(preambles)),
        flags=(*kernel.flags, "-O0"),
    )
    kernels = (replace(registration, kernel=kernel),)
    return Op(replace(op.declaration, kernels=kernels, gradient=None, derives_grad=False))
