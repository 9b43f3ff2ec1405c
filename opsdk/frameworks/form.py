"""Forms. Frameworks deal in flat lists of tensors, and a form says how those fill an op's slots.

It has an entry for each slot: `TENSOR`, None, a Python number as text, or a tuple for a Vec. Text,
because as keys 1, 1.0 and True are equal, and so are 0.0 and -0.0.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from opsdk.call.arguments import is_number, number_type

Form: TypeAlias = tuple[Any, ...]

TENSOR = "tensor"

_READERS: dict[type, Callable[[str], Any]] = {
    bool: "True".__eq__,
    int: int,
    float: float,
    complex: complex,
}
_BY_NAME = {kind.__name__: reader for kind, reader in _READERS.items()}


def split(slots: Iterable[Any]) -> tuple[Form, list[Any]]:
    """The form of some slots, and their tensors."""
    form: list[Any] = []
    tensors: list[Any] = []
    for slot in slots:
        if type(slot) is list:
            inner, members = split(slot)
            form.append(inner)
            tensors += members
        elif slot is None:
            form.append(None)
        elif is_number(slot):
            kind = number_type(slot)
            form.append(f"{kind.__name__} {kind(slot)}")
        else:
            form.append(TENSOR)
            tensors.append(slot)
    return tuple(form), tensors


def join(form: Form, tensors: Iterable[Any]) -> list[Any]:
    """The slots that `split` took apart."""
    remaining = iter(tensors)
    return [_filled(entry, remaining) for entry in form]


def _filled(entry: Any, tensors: Iterator[Any]) -> Any:
    if entry == TENSOR:
        return next(tensors)
    if isinstance(entry, str):
        kind, text = entry.split()
        return _BY_NAME[kind](text)
    return None if entry is None else join(entry, tensors)


def owners(form: Form) -> list[int]:
    """For each tensor, the index of its slot."""
    return [
        index
        for index, entry in enumerate(form)
        for member in (entry if type(entry) is tuple else [entry])
        if member == TENSOR
    ]
