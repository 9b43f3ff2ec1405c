"""Matching the parameters of an author's function to an op's inputs and attrs."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from opsdk.declare.schema import Schema

Function: TypeAlias = Callable[..., Any]


def signature_of(function: Function) -> inspect.Signature | None:
    """Return None for those built-ins that publish no signature."""
    try:
        return inspect.signature(function)
    except ValueError:
        return None


def name_of(function: Function) -> str:
    return getattr(function, "__name__", None) or repr(function)


@dataclass(frozen=True)
class SlotFunction:
    """A function that takes one argument for each input, and then by name the attrs it wants."""

    function: Function
    attrs: tuple[str, ...]

    @classmethod
    def matching(cls, function: Function, schema: Schema) -> Self:
        """Raise `TypeError` if the function's parameters do not fit."""
        signature = signature_of(function)
        if signature is None:
            return cls(function, ())
        takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        named = [name for name in schema.attr_names if takes_all or name in signature.parameters]
        signature.bind(*schema.inputs, **dict.fromkeys(named))
        return cls(function, tuple(named))

    def __call__(self, inputs: Iterable[object], attrs: Mapping[str, object]) -> object:
        return self.function(*inputs, **{name: attrs[name] for name in self.attrs})
