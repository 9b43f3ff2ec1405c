"""Inputs for the standard ops' examples."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsdk.dtypes import DType, traits
from opsdk.runtime.shapes import Shape


def sample(rng: np.random.Generator, shape: Shape, dtype: DType) -> NDArray[Any]:
    """Small values, of which many are equal."""
    kind = traits(np.dtype(dtype)).kind
    real, imaginary = rng.integers(-4, 5, (2, *shape))
    values = {"bool": real > 0, "int": real, "float": real / 3, "complex": real + imaginary * 1j}
    return np.asarray(values[kind]).astype(dtype)
