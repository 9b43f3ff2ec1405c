"""Ending the declaration of a standard op."""

from dataclasses import replace

from opsdk.builder import OpBuilder
from opsdk.call.op import Op
from opsdk.dtypes import ALL, COMPLEX, DTypeSet

NUMBERS = ALL - ["bool"]
ORDERED = ALL - COMPLEX


def standard_op(builder: OpBuilder, dtypes: DTypeSet, kind: type[Op] = Op) -> Op:
    """An op of the class `kind`, which has a meaning for `dtypes` on every backend."""
    return kind(replace(builder._declaration(), dtypes=dtypes))
