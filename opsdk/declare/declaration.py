"""All that an author says of an op, validated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opsdk.declare.gradient import Gradient
from opsdk.declare.inference import Inference
from opsdk.declare.kernel import Registration
from opsdk.declare.schema import Schema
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
