"""All that an author says of an op, validated."""

from dataclasses import dataclass
from functools import cached_property

from opsdk.declare.function import Function
from opsdk.declare.gradient import Gradient
from opsdk.declare.inference import Inference
from opsdk.declare.kernel import Registration
from opsdk.declare.schema import Schema
from opsdk.declare.warnings import Warnings
from opsdk.dtypes import DTypeSet


@dataclass(frozen=True, eq=False)
class Declaration:
    schema: Schema
    inference: Inference
    kernels: tuple[Registration, ...]
    gradient: Gradient | None = None
    reference: Function | None = None
    examples: Function | None = None
    derives_grad: bool = False
    """Whether its grad op follows from its kernels, and so has a grad op too, without end."""
    doc: str | None = None
    varies_examples: bool = True
    """Whether the checker may try the examples with other values and attrs."""
    # Only the standard ops set the rest.
    dtypes: DTypeSet | None = None
    """The dtypes for which the op has a meaning. A plugin's kernel that lists none takes these."""
    same_as: str | None = None
    """The name of an op that computes the same, and whose Python kernels serve this one too."""
    skips_empty: bool = False
    """Whether the empty tensors of a Vec are left out of inference, and hidden from the kernel."""
    positional_out: bool = False
    rounds_numbers: bool = False
    """Whether its meaning is NumPy's, in which a Python number is rounded without a word."""

    @cached_property
    def warnings(self) -> Warnings:
        return Warnings(self.schema.name)
