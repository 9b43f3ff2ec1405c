"""An op's Python signature, and matching a call's arguments to it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from opsdk.declare.schema import Schema
from opsdk.errors import InvalidTypeError

REQUIRED: Any = inspect.Parameter.empty


class Binder:
    def __init__(self, schema: Schema, *, positional_out: bool) -> None:
        self._schema = schema
        self.names = schema.parameters + ("out",) * schema.takes_out
        self.positional = len(self.names) if positional_out else len(schema.parameters)
        self.defaults = (
            *(None if slot.optional or slot.lod else REQUIRED for slot in schema.inputs),
            *(REQUIRED if attr.default is None else attr.default for attr in schema.attrs),
            *(None,) * schema.takes_out,
        )

    def signature(self) -> inspect.Signature:
        attrs = {attr.name: attr for attr in self._schema.attrs}
        parameters = []
        for position, (name, default) in enumerate(zip(self.names, self.defaults, strict=True)):
            annotation = REQUIRED
            if attr := attrs.get(name):
                annotation = list[attr.scalar] if attr.is_list else attr.scalar  # type: ignore[name-defined]
            parameter = inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD
                if position < self.positional
                else inspect.Parameter.KEYWORD_ONLY,
                default=list(default) if isinstance(default, tuple) else default,
                annotation=annotation,
            )
            parameters.append(parameter)
        # Unlike in a def, a required attr may follow an optional input.
        return inspect.Signature(parameters, __validate_parameters__=False)

    def __call__(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any], Any]:
        """The inputs, the attrs and `out`."""
        if len(args) > self.positional:
            raise self._refusal(f"expected at most {self.positional} arguments, got {len(args)}")
        values = [*args, *self.defaults[len(args) :]]
        for name, value in kwargs.items():
            if name not in self.names:
                raise self._refusal(f"there is no parameter '{name}'")
            if (position := self.names.index(name)) < len(args):
                raise self._refusal(f"'{name}' was given twice")
            values[position] = value
        for name, value in zip(self.names, values, strict=True):
            if value is REQUIRED:
                raise self._refusal(f"the argument '{name}' is missing")
        out = values.pop() if self._schema.takes_out else None
        split = len(self._schema.inputs)
        return values[:split], values[split:], out

    def _refusal(self, reason: str) -> InvalidTypeError:
        name = self._schema.name
        return InvalidTypeError(f"{name}: {reason}; call it as {name}{self.signature()}")
