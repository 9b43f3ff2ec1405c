"""From preprocessed CUDA to C++. csrc/include/opsdk/cuda/ defines what it is rewritten to.

Every token stays on its line. What is malformed is left as it is, for the compiler to report.
"""

import re
from collections.abc import Callable, Iterator
from itertools import count, takewhile

from opsdk.native.build.cuda.tokens import Token, tokenize, untokenize

_OURS = "::opsdk::cuda::"
_ATTRIBUTES = ("__attribute__", "alignas")
_STORAGE = ("static", "extern", "__shared__")
_INLINE = ("inline", "__inline__", "__inline")
_ASM = ("asm", "__asm", "__asm__")
_DECLARING = ("auto", "bool", "const", "int", "unsigned")
_STATEMENT_WORDS = ("return", "else", "do")
_TYPE_OR_NAME = re.compile(r"\w+|::|[*&]")
# With a comma, it could be two comparisons, unless the parentheses are empty.
_TEMPLATE_CALL = re.compile(r"\w+ < ([\w:* ]+ > \(|[\w:*, ]+ > \( \))")
_LONGEST_CALL = 16
_SYMBOL_OR_NOTHING = re.compile(r'"[\w.$]*"')
_VOID_POINTER = re.compile(r"\( (const )?void \* \)|(reinterpret|static)_cast < (const )?void \* >")


def rewrite(preprocessed: str) -> str:
    return _Rewriter(tokenize(preprocessed)).run()


class _Rewriter:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._given = [token.text for token in tokens]  # What they were before any change.
        self._bounds = ""  # The arguments of the __launch_bounds__ of the kernel being declared.
        self._body = -1  # Where that kernel's body opens.
        self._volatiles = {"volatile"}  # That word, and each name that has been declared with it.

    def run(self) -> str:
        rules: dict[str, Callable[[int], None]] = {
            "<": self._launch,
            "{": self._kernel_body,
            "__global__": self._kernel,
            "__launch_bounds__": self._launch_bounds,
            "__shared__": self._shared,
            "__noinline__": self._noinline,
            "cudaLaunchKernel": self._launch_by_pointer,
            ".": self._member_template,
            "->": self._member_template,
            "volatile": self._volatile,
            "while": self._waiting_loop,
            **dict.fromkeys(_INLINE, self._repeated_inline),
            **dict.fromkeys(_ASM, self._assembly),
        }
        for index, text in enumerate(self._given):
            if rule := rules.get(text):
                rule(index)
        return untokenize(self._tokens)

    def _text(self, index: int) -> str:
        return self._given[index] if 0 <= index < len(self._given) else ""

    def _partner(self, index: int) -> int:
        """The bracket that matches a token, or else that token."""
        partner = self._tokens[index].partner
        return index if partner is None else partner

    def _outermost(self, start: int) -> Iterator[int]:
        """The tokens from `start` to the end of its scope, without what their brackets hold."""
        index = start
        while self._text(index) and self._partner(index) >= index:
            yield index
            index = self._partner(index) + 1

    def _first_of(self, start: int, *texts: str) -> int | None:
        return next((n for n in self._outermost(start) if self._given[n] in texts), None)

    def _cut(self, start: int, stop: int) -> str:
        """Remove these tokens, and return them as one line."""
        tokens = self._tokens[start:stop]
        line = "".join(" " * bool(token.before) + token.text for token in tokens)
        for token in tokens:
            token.text = ""
        return line

    def _kernel(self, index: int) -> None:
        self._cut(index, index + 1)
        self._body = self._first_of(index, "{", ";") or -1

    def _launch_bounds(self, index: int) -> None:
        if self._text(index + 1) != "(":
            return
        end = self._partner(index + 1)
        bounds = self._cut(index + 2, end)
        self._cut(index, end + 1)
        if self._text(self._first_of(index, "{", ";") or -1) == "{":
            self._bounds = bounds

    def _kernel_body(self, index: int) -> None:
        if index != self._body:
            return
        limit, self._bounds = f"{_OURS}launch_bounds({self._bounds})", ""
        self._tokens[index].text = f"{{ {_OURS}launch(__func__, {{}}, {limit}, [=]() mutable {{"
        self._tokens[self._partner(index)].text += "); }"

    def _launch(self, index: int) -> None:
        if self._given[index : index + 3] != ["<"] * 3 or self._text(index - 1) == "operator":
            return
        ends = (n for n in self._outermost(index) if self._given[n : n + 4] == [">"] * 3 + ["("])
        if (end := next(ends, None)) is None:
            return
        kernel = self._cut(self._start_of_operand(index - 1), index)
        self._cut(index, index + 3)
        self._cut(end, end + 3)
        self._tokens[index].text = f"({_OURS}Configuration("
        self._tokens[end].text = f"), {kernel}"
        self._tokens[self._partner(end + 3)].text += ")"

    def _start_of_operand(self, last: int) -> int:
        """Where the expression that names a kernel starts, as `a::b<T>`, `table[k]` or `(*f)`."""
        text = self._text(last)
        if text == ">":
            return self._start_of_operand(self._opening_angle(last) - 1)
        if text in (")", "]"):
            first = self._partner(last)
            return self._start_of_operand(first - 1) if self._ends_operand(first - 1) else first
        joint = last - 1 - (self._text(last - 1) == "template")
        if self._text(joint) not in ("::", ".", "->"):
            return last
        return self._start_of_operand(joint - 1) if self._ends_operand(joint - 1) else joint

    def _ends_operand(self, index: int) -> bool:
        text = self._text(index)
        if text == ")":
            keyword = self._text(self._partner(index) - 1)
            return keyword not in ("if", "constexpr", "for", "while")
        return text in (">", "]") or (text.isidentifier() and text not in _STATEMENT_WORDS)

    def _opening_angle(self, index: int) -> int:
        depth = 1
        while depth and index > 0:
            index = min(index - 1, self._partner(index - 1))
            if self._text(index + 1) != "=":
                depth += {">": 1, "<": -1}.get(self._given[index], 0)
            if self._given[index - 1 : index + 1] == ["<", "<"]:  # A shift, as in f<1 << n>.
                index, depth = index - 1, depth + 1
        return index

    def _launch_by_pointer(self, index: int) -> None:
        for stop in range(index + 6, index + 9):
            if _VOID_POINTER.fullmatch(" ".join(self._given[index + 2 : stop])):
                self._cut(index + 2, stop)

    def _shared(self, index: int) -> None:
        """The declaration becomes a typedef, and each of its names a reference to such a type."""
        if (end := self._first_of(index, ";")) is None:
            return
        start = self._start_of_declaration(index)
        words = list(self._outermost(start))
        words = words[: words.index(end) + 1]
        names = list(self._declared_names(words))
        is_dynamic = any(self._given[n] == "extern" for n in words)
        for n in words:
            if self._given[n] in _STORAGE:
                self._cut(n, n + 1)
            elif self._given[n] in _ATTRIBUTES:  # Each variable is aligned for any type.
                self._cut(n, self._partner(n + 1) + 1)
        self._tokens[index].text = "typedef"
        for n in names:
            name, kind = self._given[n], f"opsdk_shared_{self._given[n]}"
            memory = f'{_OURS}{"dynamic_" * is_dynamic}shared<{kind}>("{name}")'
            self._tokens[n].text = kind
            self._tokens[end].text += f" static thread_local {kind} &{name} = {memory};"

    def _start_of_declaration(self, index: int) -> int:
        while True:
            if self._text(index - 1).isidentifier():
                index -= 1
            elif self._text(self._partner(index - 1) - 1) in _ATTRIBUTES:
                index = self._partner(index - 1) - 1
            else:
                return index

    def _declared_names(self, words: list[int]) -> Iterator[int]:
        """Each is the last word of its declarator, but for attributes."""
        depth, name = 0, None
        for n in words:
            text = self._given[n]
            depth += {"<": 1, ">": -1}.get(text, 0)
            if text.isidentifier() and text not in (*_ATTRIBUTES, *_STORAGE):
                name = n
            elif name and (text == ";" or (text == "," and not depth)):
                yield name

    def _assembly(self, index: int) -> None:
        """Refuse PTX where it is reachable. An empty statement or a symbol's name is the host's."""
        if (start := self._first_of(index, "(")) is None:
            return
        end = self._partner(start)
        template = self._given[start + 1 : self._first_of(start + 1, ":", "::") or end]
        if not all(map(_SYMBOL_OR_NOTHING.fullmatch, template)):
            self._cut(index, end + 1)
            self._tokens[index].text = f"{_OURS}inline_ptx()"

    def _volatile(self, index: int) -> None:
        words = takewhile(_TYPE_OR_NAME.fullmatch, map(self._text, count(index)))
        if (name := list(words)[-1]).isidentifier():
            self._volatiles.add(name)

    def _waiting_loop(self, index: int) -> None:
        """A loop that does nothing, or that reads what is volatile, lets other threads run."""
        if self._text(index + 1) != "(" or self._text(index + 2) in _DECLARING:
            return
        end = self._partner(index + 1)
        if self._text(index - 1) == "}" and self._text(self._partner(index - 1) - 1) == "do":
            body = self._given[self._partner(index - 1) : index]
        else:
            body = self._given[end + 1 : self._partner(end + 1) + 1]
        is_idle = set(body) <= {"{", "}", ";", "continue"}
        if is_idle or not self._volatiles.isdisjoint([*self._given[index:end], *body]):
            self._tokens[index + 1].text = "(("
            self._tokens[end].text += f" && {_OURS}poll())"

    def _member_template(self, index: int) -> None:
        """nvcc takes `object.f<N>(x)` where C++ wants `object.template f<N>(x)`."""
        following = " ".join(self._given[index + 1 : index + _LONGEST_CALL])
        if self._text(index + 2) == "<" and _TEMPLATE_CALL.match(following):
            self._tokens[index].text += "template "

    def _noinline(self, index: int) -> None:
        """It cannot be a macro, as the C++ library uses the word in its attributes."""
        if self._text(index - 1) not in ("(", ",", "::"):
            self._cut(index, index + 1)

    def _repeated_inline(self, index: int) -> None:
        """__forceinline__ is `inline`, which sources also write beside it."""
        if any(word in _INLINE for word in self._given[self._start_of_declaration(index) : index]):
            self._cut(index, index + 1)
