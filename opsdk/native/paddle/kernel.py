"""A kernel from a Paddle source, under opsdk's rules or under Paddle's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opsdk.core.kernel import ProgramKernel
from opsdk.core.schema import Schema
from opsdk.dtypes import DType
from opsdk.runtime.backend import Program


@dataclass(frozen=True, eq=False)
class StrictKernel(ProgramKernel):
    compiled: Program

    formats = ("c",)
    allocates_outputs = True

    def __str__(self) -> str:
        return "the Paddle kernel"

    def check(self, schema: Schema) -> None:
        """Its schema came with it."""

    def program(
        self,
        format: str,
        schema: Schema,
        dtype: DType,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> Program:
        return self.compiled


class LooseKernel(StrictKernel):
    overrules_inference = True
