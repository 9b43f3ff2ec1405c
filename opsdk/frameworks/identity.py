"""What tells one op from another, for whatever outlives the process."""

import dataclasses
from typing import Any

from opsdk.call.op import Op, grad_chain
from opsdk.declare.kernel import Kernel
from opsdk.declare.schema import Schema
from opsdk.frameworks.digest import digest


def schema_digest(schema: Schema) -> str:
    """Digest how an op is called. Defaults are left out, as a stored call spells out its attrs."""
    attrs = [(attr.name, attr.type_name) for attr in schema.attrs]
    return digest({**_stated(schema), "attrs": attrs}, _describe)


def declaration_digest(op: Op) -> str:
    """Digest all that bears on an op's results and gradients, and not where it was written."""
    return digest(op, _describe)


def _describe(value: object) -> object:
    """Return what identifies one of opsdk's objects, such as an op that a kernel calls."""
    if isinstance(value, Op):
        return list(map(_describe_link, grad_chain(value)))
    if isinstance(value, Kernel):
        return value.dtypes, value.fingerprint()
    if isinstance(value, tuple):
        return list(value)
    return _stated(value) if dataclasses.is_dataclass(value) else None


def _describe_link(op: Op) -> object:
    declaration = dataclasses.replace(op.declaration, reference=None, examples=None, doc=None)
    kernels = [(each.kernel, each.device, each.layout) for each in declaration.kernels]
    return None if type(op) is Op else type(op), {**_stated(declaration), "kernels": kernels}


def _stated(instance: Any) -> dict[str, object]:
    """Return a dataclass's fields but those at their defaults, so a new one changes no digest."""
    fields = sorted(dataclasses.fields(instance), key=lambda field: field.name)
    pairs = ((field, getattr(instance, field.name)) for field in fields)
    return {
        field.name: value
        for field, value in pairs
        if not (type(value) is type(field.default) and value == field.default)
    }
