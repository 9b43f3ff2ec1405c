"""Warnings that an op gives only once, however often it is called."""

import warnings
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from opsdk.errors import OpWarning
from opsdk.runtime.call_site import call_site

Topic: TypeAlias = Literal["constant", "dtype", "gather", "lazy", "number"]


@dataclass
class Warnings:
    """What one op has warned of."""

    name: str
    given: set[Topic] = field(default_factory=set)

    def give(self, topic: Topic, message: str) -> None:
        """Warn at the caller's line. One that a filter turns into an error is raised each time."""
        if topic not in self.given:
            warnings.warn_explicit(f"{self.name}: {message}", OpWarning, *call_site())
            self.given.add(topic)
