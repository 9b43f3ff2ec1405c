"""What the standard ops' declarations share: their last step, and inputs for their examples."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opsdk.builder import OpBuilder
from opsdk.call.op import Op
from opsdk.dtypes import ALL, COMPLEX, DType, DTypeSet, HostArray, traits
from opsdk.runtime.shapes import Shape

Examples: TypeAlias = Iterator[tuple[tuple[object, ...], dict[str, object]]]

NUMBERS = ALL - ["bool"]
ORDERED = ALL - COMPLEX


def standard_op(builder: OpBuilder, dtypes: DTypeSet, kind: type[Op] = Op, **rules: Any) -> Op:
    """Build an op of the class `kind`, which has a meaning for `dtypes` on every backend.

    The `rules` are the fields of a `Declaration` that the builder cannot set.
    """
    op = builder.Build()
    return kind(replace(op.declaration, dtypes=dtypes, rounds_numbers=True, **rules), op.grad_op)


def sample(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    """Small values, of which many are equal."""
    kind = traits(np.dtype(dtype)).kind
    real, imaginary = rng.integers(-4, 5, (2, *shape))
    values = {"bool": real > 0, "int": real, "float": real / 3, "complex": real + imaginary * 1j}
    return np.asarray(values[kind]).astype(dtype)
