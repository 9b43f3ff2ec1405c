"""A body as it was written, for C to compile, but with each index checked."""

from collections.abc import Iterator, Mapping, Sequence

from opsdk.compiler.source import bracketed, is_blank, tokens

_BEFORE_A_VALUE = ("case", "do", "else", "return", "sizeof")


def with_checked_indices(role: str, text: str, slots: Mapping[str, Sequence[str]]) -> str:
    """`slots` has the C for each size of each slot, which is a flat pointer. Lines are kept.

    An array that the text declares is checked too. A pointer that it makes for itself is not.
    """
    arrays: set[str] = set()

    def rewritten(code: Sequence[str]) -> Iterator[str]:
        rest, previous = iter([*code, ""]), ""
        token = next(rest)
        while token:
            blanks, indices, following = "", [], next(rest)
            while token.isidentifier() and (
                following == "[" or (following and is_blank(following))
            ):
                if following == "[":
                    indices.append("".join(rewritten(bracketed(rest))))
                else:
                    blanks += following
                following = next(rest, "")
            is_declared = previous.isidentifier() and previous not in _BEFORE_A_VALUE
            if indices and is_declared:
                arrays.add(token)
            is_checked = indices and not is_declared and previous not in (".", "->")
            yield (subscripted if is_checked else _unchanged)(token, indices) + blanks
            previous = previous if is_blank(token) else "]" if indices else token
            token = following

    def subscripted(name: str, indices: Sequence[str]) -> str:
        def checked(index: str, size: str) -> str:
            return f'OPSDK_AT(({index}), {size}, "{name}", "{role}")'

        if name in arrays:
            sizes = (f"OPSDK_LENGTH({name}{'[0]' * depth})" for depth in range(len(indices)))
            return _unchanged(name, list(map(checked, indices, sizes)))
        if len(indices) > len(shape := slots.get(name, ())):
            return _unchanged(name, indices)
        pairs = enumerate(zip(indices, shape, strict=False), 1)
        offset = " + ".join(" * ".join([checked(*pair), *shape[n:]]) for n, pair in pairs)
        return f"{name}[{offset}]" if len(indices) == len(shape) else f"({name} + {offset})"

    return "".join(rewritten(tokens(text)))


def _unchanged(name: str, indices: Sequence[str]) -> str:
    return name + "".join(f"[{index}]" for index in indices)
