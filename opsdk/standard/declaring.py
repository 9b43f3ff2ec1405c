"""Ending the declaration of a standard op."""

from dataclasses import replace
from typing import Any

from opsdk.builder import OpBuilder
from opsdk.call.op import Op
from opsdk.dtypes import ALL, COMPLEX, DTypeSet

NUMBERS = ALL - ["bool"]
ORDERED = ALL - COMPLEX


def standard_op(builder: OpBuilder, dtypes: DTypeSet, kind: type[Op] = Op, **rules: Any) -> Op:
    """Build an op of the class `kind`, which has a meaning for `dtypes` on every backend.

    The `rules` are the fields of a `Declaration` that the builder cannot set.
    """
    op = builder.Build()
    return kind(replace(op.declaration, dtypes=dtypes, **rules), op.grad_op)
