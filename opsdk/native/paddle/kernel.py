"""A kernel from a Paddle source, under opsdk's rules or under Paddle's."""

from dataclasses import dataclass

from opsdk.declare.kernel import ProgramKernel, Request
from opsdk.declare.schema import Schema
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

    def program(self, request: Request) -> Program:
        return self.compiled


class LooseKernel(StrictKernel):
    overrules_inference = True
