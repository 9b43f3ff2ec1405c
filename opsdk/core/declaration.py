"""All that an author says of an op, validated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opsdk.core.gradient import Gradient
from opsdk.core.inference import Inference
from opsdk.core.kernel import Registration
from opsdk.core.schema import Schema
from opsdk.dtypes import DTypeSet


@dataclass(frozen=True, eq=False)
class Declaration:
    schema: Schema
    inference: Inference
    kernels: tuple[Registration, ...]
    gradient: Gradient | None = None
    reference: Callable[..., Any] | None = None
    examples: Callable[..., Any] | None = None
    dtypes: DTypeSet | None = None
    """Those for which it has a meaning. A plugin's kernel takes them unless it lists its own."""
