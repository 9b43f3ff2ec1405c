"""From preprocessed CUDA to C++. csrc/include/opsdk/cuda/ defines what it is rewritten to.

Every token stays on its line. What is malformed is left as it is, for the compiler to report.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import count, takewhile

from opsdk.native.build.cuda import launches, shared
from opsdk.native.build.cuda.tokens import Tokens

_INLINE = ("inline", "__inline__", "__inline")
_DECLARING = ("auto", "bool", "const", "int", "unsigned")
_TYPE_OR_NAME = re.compile(r"\w+|::|[*&]")
_SYMBOL_OR_NOTHING = re.compile(r'"[\w.$]*"')
# With a comma, it could be two comparisons, unless the parentheses are empty.
_TEMPLATE_CALL = re.compile(r"\w+ < ([\w:* ]+ > \(|[\w:*, ]+ > \( \))")
_LONGEST_CALL = 16


def rewrite(preprocessed: str) -> str:
    tokens = Tokens(preprocessed)
    rules: dict[str, Callable[[Tokens, int], None]] = {
        "__global__": launches.kernel,
        "<": launches.launch,
        "cudaLaunchKernel": launches.launch_by_pointer,
        "__shared__": shared.declaration,
        "while": partial(_waiting_loop, _volatile_names(tokens)),
        "__noinline__": _noinline,
        **dict.fromkeys(_INLINE, _repeated_inline),
        **dict.fromkeys((".", "->"), _member_template),
        **dict.fromkeys(("asm", "__asm", "__asm__"), _assembly),
    }
    for index, text in enumerate(tokens.given):
        if rule := rules.get(text):
            rule(tokens, index)
    return str(tokens)


def _assembly(tokens: Tokens, index: int) -> None:
    """Refuse PTX where it is reachable. An empty statement or a symbol's name is the host's."""
    if (start := tokens.first_of(index, "(")) is None:
        return
    end = tokens.partner(start)
    template = tokens.given[start + 1 : tokens.first_of(start + 1, ":", "::") or end]
    if not all(map(_SYMBOL_OR_NOTHING.fullmatch, template)):
        tokens.cut(index, end + 1)
        tokens.written[index] = "::opsdk::cuda::inline_ptx()"


def _volatile_names(tokens: Tokens) -> set[str]:
    """That word, and each name that is declared with it."""
    names = {"volatile"}
    for index in (n for n, text in enumerate(tokens.given) if text == "volatile"):
        *_, last = takewhile(_TYPE_OR_NAME.fullmatch, (tokens[n] for n in count(index)))
        names.add(last)
    return set(filter(str.isidentifier, names))


def _waiting_loop(volatiles: set[str], tokens: Tokens, index: int) -> None:
    """A loop that does nothing, or that reads what is volatile, lets other threads run."""
    if tokens[index + 1] != "(" or tokens[index + 2] in _DECLARING:
        return
    end = tokens.partner(index + 1)
    if tokens[index - 1] == "}" and tokens[tokens.partner(index - 1) - 1] == "do":
        body = tokens.given[tokens.partner(index - 1) : index]
    else:
        body = tokens.given[end + 1 : tokens.partner(end + 1) + 1]
    is_idle = set(body) <= {"{", "}", ";", "continue"}
    if is_idle or not volatiles.isdisjoint([*tokens.given[index:end], *body]):
        tokens.written[index + 1] = "(("
        tokens.written[end] += " && ::opsdk::cuda::poll())"


def _member_template(tokens: Tokens, index: int) -> None:
    """nvcc takes `object.f<N>(x)` where C++ wants `object.template f<N>(x)`."""
    following = tokens.given[index + 1 : index + _LONGEST_CALL]
    if tokens[index + 2] == "<" and _TEMPLATE_CALL.match(" ".join(following)):
        tokens.written[index] += "template "


def _noinline(tokens: Tokens, index: int) -> None:
    """It cannot be a macro, as the C++ library uses the word in its attributes."""
    if tokens[index - 1] not in ("(", ",", "::"):
        tokens.cut(index, index + 1)


def _repeated_inline(tokens: Tokens, index: int) -> None:
    """__forceinline__ is `inline`, which sources also write beside it."""
    if any(word in _INLINE for word in tokens.given[tokens.start_of_declaration(index) : index]):
        tokens.cut(index, index + 1)
