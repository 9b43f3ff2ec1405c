"""Inputs for the standard ops' examples."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from opsdk.dtypes import DType, HostArray, traits
from opsdk.runtime.shapes import Shape

Examples: TypeAlias = Iterator[tuple[tuple[object, ...], dict[str, object]]]


def sample(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    """Small values, of which many are equal."""
    kind = traits(np.dtype(dtype)).kind
    real, imaginary = rng.integers(-4, 5, (2, *shape))
    values = {"bool": real > 0, "int": real, "float": real / 3, "complex": real + imaginary * 1j}
    return np.asarray(values[kind]).astype(dtype)
