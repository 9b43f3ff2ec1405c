"""Calling an author's reference function, and reading its result as the op's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opsdk.declare.python_kernel import signature_of
from opsdk.declare.schema import Schema
from opsdk.errors import InvalidArgumentError
from opsdk.runtime.call import map_slot
from opsdk.runtime.conversion import as_array


@dataclass(frozen=True)
class Reference:
    function: Callable[..., Any]
    schema: Schema

    @cached_property
    def _keywords(self) -> list[str] | None:
        """The attrs that it takes by name, or None if it takes them all by position."""
        names = [attr.name for attr in self.schema.attrs]
        signature = signature_of(self.function)
        if signature is None:
            return None
        parameters = signature.parameters
        if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return names
        keywords = [name for name in names if name in parameters]
        try:
            signature.bind(*self.schema.inputs, **dict.fromkeys(keywords))
        except TypeError:
            return None
        return keywords

    def check(self) -> None:
        """Refuse a function that cannot take the op's arguments."""
        signature = signature_of(self.function)
        if signature is not None and self._keywords is None:
            try:
                signature.bind(*self.schema.parameters)
            except TypeError as error:
                raise InvalidArgumentError(
                    f"{self.schema.name}: the reference takes {signature}, which does not match "
                    f"({', '.join(self.schema.parameters)}): {error}"
                ) from None

    def __call__(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> list[Any]:
        """An entry for each output. Like a kernel, it may update an in-place input and omit it."""
        schema = self.schema
        inputs = [map_slot(np.copy, slot) for slot in inputs]
        if self._keywords is None:
            returned = self.function(*inputs, *attrs)
        else:
            values = dict(zip((attr.name for attr in schema.attrs), attrs, strict=True))
            returned = self.function(*inputs, **{name: values[name] for name in self._keywords})

        if returned is None:
            results = []
        elif len(schema.outputs) > 1 and isinstance(returned, list | tuple):
            results = list(returned)
        else:
            wrapped = type(returned) is tuple and len(returned) == 1 and not schema.outputs[0].vec
            results = [returned[0] if wrapped else returned]
        if len(results) == schema.inplace.count(None):
            fresh = iter(results)
            results = [next(fresh) if each is None else inputs[each] for each in schema.inplace]
        if len(results) != len(schema.outputs):
            raise InvalidArgumentError(
                f"expected {len(schema.outputs)} outputs, got {len(results)}"
            )
        return [
            map_slot(as_array, list(result) if slot.vec and result is not None else result)
            if slot.vec or result is None
            else as_array(result)
            for slot, result in zip(schema.outputs, results, strict=True)
        ]
