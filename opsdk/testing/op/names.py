"""A case's name, which with a dtype says all that is needed to make the case again."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from opsdk.errors import InvalidArgumentError
from opsdk.runtime.shapes import Shape
from opsdk.testing.op.values import FLAVOURS

_WORDS = (*FLAVOURS, "attrs", "absent", "broadcast")
_SHAPE = r"(?:scalar|[0-9]+(?:x[0-9]+)*)"


@dataclass(frozen=True)
class Name:
    """Such as `3x5,5 large only:x axis=0`, or `example 2 index:-1`."""

    shapes: tuple[Shape, ...] = ()
    """One for each tensor. The last one serves all the rest."""
    example: int | None = None
    words: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """Each is `attr=JSON`, `without:slot`, `only:slot`, `slot*length` or `slot:index`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(rf"(?:example ([0-9]+)|({_SHAPE}(?:,{_SHAPE})*))((?: +\S+)*) *", text)
        rest = found[3].split() if found else []
        settings = [each for each in rest if re.fullmatch(r"\w+(=.+|:-?\w+|\*[0-9]+)", each)]
        words = [each for each in rest if each not in settings]
        if not found or set(words) - set(_WORDS):
            raise InvalidArgumentError(
                f'there is no case {text!r}; give a shape such as "scalar", "18" or "3x5", or else '
                f'"example 1", followed by any of {", ".join(_WORDS)}, or by such as axis=0'
            )
        shapes = tuple(
            () if each == "scalar" else tuple(map(int, each.split("x")))
            for each in (found[2].split(",") if found[2] else ())
        )
        return cls(shapes, int(found[1]) if found[1] else None, tuple(words), tuple(settings))

    def __str__(self) -> str:
        shapes = ",".join("x".join(map(str, shape)) or "scalar" for shape in self.shapes)
        start = shapes if self.example is None else f"example {self.example}"
        return " ".join([start, *self.words, *self.settings])

    def plus(self, *parts: str) -> Self:
        """The name with more words or settings."""
        added = self.parse(" ".join(["1", *parts]))
        words = tuple(dict.fromkeys([*self.words, *added.words]))
        return replace(self, words=words, settings=(*self.settings, *added.settings))

    @property
    def may_be_made_positive(self) -> bool:
        """Whether, if the op refuses it, the same case without negative numbers is worth a try."""
        return self.example is None and set(self.words) <= {"attrs", "absent", "broadcast", "wide"}

    def _split(self, sign: str) -> list[tuple[str, str]]:
        found = (re.fullmatch(rf"(\w+){re.escape(sign)}(.+)", each) for each in self.settings)
        return [(each[1], each[2]) for each in found if each]

    @property
    def attrs(self) -> dict[str, Any]:
        try:
            return {name: json.loads(value) for name, value in self._split("=")}
        except ValueError:
            raise InvalidArgumentError(
                f"in the case {str(self)!r}, write each attr's value as JSON, such as "
                'mode="sum", flip=true or axes=[0,1]'
            ) from None

    @property
    def lengths(self) -> dict[str, int]:
        """Of Vecs."""
        return {slot: int(length) for slot, length in self._split("*")}

    @property
    def indices(self) -> dict[str, int]:
        """By the name of an input, a number to put among its elements."""
        pairs = self._split(":")
        return {slot: int(text) for slot, text in pairs if re.fullmatch("-?[0-9]+", text)}

    def slots(self, role: str) -> list[str]:
        """The inputs that it names with "only" or "without"."""
        return [slot for word, slot in self._split(":") if word == role]


def attr_setting(name: str, value: object) -> str:
    return f"{name}={json.dumps(value, separators=(',', ':'))}".replace(" ", r"\u0020")
