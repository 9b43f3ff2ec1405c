"""Rewriting kernels and their launches as csrc/include/opsdk/cuda/launch.h describes."""

import re

from opsdk.native.build.cuda.tokens import Tokens

_VOID_POINTER = re.compile(r"\( (const )?void \* \)|(reinterpret|static)_cast < (const )?void \* >")


def kernel(tokens: Tokens, index: int) -> None:
    tokens.cut(index, index + 1)
    if (end := tokens.first_of(index, "{", ";")) is None:
        return
    limit = f"::opsdk::cuda::launch_bounds({_cut_launch_bounds(tokens, end)})"
    if tokens[end] == "{":
        tokens.written[end] = f"{{ ::opsdk::cuda::launch(__func__, {limit}, [=]() mutable {{"
        tokens.written[tokens.partner(end)] += "); }"


def _cut_launch_bounds(tokens: Tokens, end: int) -> str:
    """Remove them from the declaration that ends here, and return their arguments."""
    index = end - 1
    while tokens[index] not in ("", ";", "{", "}", "__launch_bounds__"):
        index = min(index, tokens.partner(index)) - 1
    if tokens[index] != "__launch_bounds__" or tokens[index + 1] != "(":
        return ""
    arguments = tokens.cut(index + 2, max(index + 2, tokens.partner(index + 1)))
    tokens.cut(index, tokens.partner(index + 1) + 1)
    return arguments


def launch(tokens: Tokens, index: int) -> None:
    if tokens.given[index : index + 3] != ["<"] * 3 or tokens[index - 1] == "operator":
        return
    ends = (n for n in tokens.outermost(index) if tokens.given[n : n + 4] == [">", ">", ">", "("])
    if (end := next(ends, None)) is None:
        return
    callee = tokens.cut(max(0, _start_of_operand(tokens, index - 1)), index)
    tokens.written[index : index + 3] = "(::opsdk::cuda::Configuration(", "", ""
    tokens.written[end : end + 3] = f"), {callee}", "", ""
    tokens.written[tokens.partner(end + 3)] += ")"


def _start_of_operand(tokens: Tokens, last: int) -> int:
    """Where the expression that names a kernel starts, as `a::b<T>`, `table[k]` or `(*f)`."""
    if tokens[last] == ">":
        return _start_of_operand(tokens, _opening_angle(tokens, last) - 1)
    if tokens[last] in (")", "]"):
        first = tokens.partner(last)
    else:
        first = last - 1 - (tokens[last - 1] == "template")
        if tokens[first] not in ("::", ".", "->"):
            return last
    return _start_of_operand(tokens, first - 1) if tokens.ends_operand(first - 1) else first


def _opening_angle(tokens: Tokens, index: int) -> int:
    depth = 1
    while depth and index > 0:
        index = min(index - 1, tokens.partner(index - 1))
        if tokens[index - 1] == tokens[index] == "<":  # A shift, as in f<1 << n>.
            index -= 1
        elif tokens[index + 1] != "=":
            depth += {">": 1, "<": -1}.get(tokens[index], 0)
    return index


def launch_by_pointer(tokens: Tokens, index: int) -> None:
    """Drop the cast in `cudaLaunchKernel((void *)f, ...)`."""
    for stop in range(index + 6, index + 9):
        if _VOID_POINTER.fullmatch(" ".join(tokens.given[index + 2 : stop])):
            tokens.cut(index + 2, stop)
