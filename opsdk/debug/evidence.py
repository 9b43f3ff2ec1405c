"""What the probes of C kernels learn besides faults: notes, coverage, and what went unchecked."""

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

KINDS = ("race", "uninitialised", "leak", "stack")
"""The kinds of fault that one may ask the probes to pass over."""

_LONGEST_QUOTE = 100
_END_OF_HEAD = re.compile(r"^[^(]*\)")  # As of a `for`.
_BRANCH_START = re.compile(r".*(?:[;{}?]|(?<!:):(?!:)|&&|\|\||\belse\b|\) +(?=[\w*]))(?=.)")


class Point(NamedTuple):
    """A place in the author's source for which the compiler made code."""

    place: str
    """Such as "ops.py:12"."""
    text: str
    """All of its line."""
    column: int
    """It counts from 0."""
    side: int = 0
    """It tells apart the sides of a `?:`, where the compiler gives them all one column."""

    @property
    def line(self) -> tuple[str, str]:
        """What all points on its line have in common."""
        return self.place, self.text

    @property
    def quote(self) -> str:
        """Its line, or as much of a long one as lies around it."""
        if len(self.text.strip()) <= _LONGEST_QUOTE:
            return self.text.strip()
        first, last = self.column - _LONGEST_QUOTE // 2, self.column + _LONGEST_QUOTE // 2
        start = self.text.find(";", max(first, 0), self.column) + 1 if first > 0 else 0
        start, end = start or max(first, 0), self.text.rfind(";", self.column, last) + 1 or last
        before, after = self.text[:start].strip(), self.text[end:].strip()
        return f"{'... ' * bool(before)}{self.text[start:end].strip()}{' ...' * bool(after)}"

    def __str__(self) -> str:
        return f"{self.place}\n  {self.quote}".rstrip()

    @property
    def branch(self) -> str:
        """Words for the branch that starts here."""
        if self.side:
            start = max(self.text.rfind(each, 0, self.column) for each in ";{}") + 1
            statement = _END_OF_HEAD.sub("", self.text[start:].partition(";")[0])
            return f"one side of `{statement.strip():.{_LONGEST_QUOTE}}`"
        column = self.column + 2 * self.text.startswith(("&&", "||"), self.column)
        separator = _BRANCH_START.match(self.text, 0, column + 1)
        rest, depth = self.text[separator.end() if separator else 0 :], 0
        for end, character in enumerate(rest):
            depth += (character in "([") - (character in ")]")
            if depth < 0 or character in ";{}" or (character == ":" and not depth):
                rest = rest[:end]
                break
        return f"the branch `{rest.strip():.{_LONGEST_QUOTE}}`"


@dataclass
class Evidence:
    unchecked: list[tuple[str, str]] = field(default_factory=list)
    """What could not be checked, and why."""
    notes: list[tuple[str, str]] = field(default_factory=list)
    """The kind and the text of each thing that is no fault, but that an author should know."""
    compiled: set[Point] = field(default_factory=set)
    reached: set[Point] = field(default_factory=set)

    def add_unchecked(self, what: str, why: str) -> None:
        if (what, why) not in self.unchecked:
            self.unchecked.append((what, why))

    def add_note(self, kind: str, text: str) -> None:
        if (kind, text) not in self.notes:
            self.notes.append((kind, text))

    def update(self, other: "Evidence") -> None:
        for what, why in other.unchecked:
            self.add_unchecked(what, why)
        for kind, text in other.notes:
            self.add_note(kind, text)
        self.compiled |= other.compiled
        self.reached |= other.reached

    def unreached(self) -> list[tuple[str, str]]:
        """Return the place of each line or branch that no call reached, and words for it."""
        found = []
        for (place, _), group in groupby(sorted(self.compiled, key=_in_order), lambda it: it.line):
            points = list(group)
            if self.reached.isdisjoint(points):
                found.append((place, f"the line `{points[0].quote}`"))
                continue
            for before, point in zip([None, *points], points, strict=False):
                if point not in self.reached and (before is None or before in self.reached):
                    found.append((place, point.branch))
        return list(dict.fromkeys(found))


def _in_order(point: Point) -> tuple[object, ...]:
    """Line 9 comes before line 10."""
    return [part.zfill(9) for part in re.split(r"(\d+)", point.place)], *point[1:]


class Request(NamedTuple):
    """What the caller of a sanitized op wants of the probes."""

    is_on: bool = True
    evidence: Evidence | None = None
    skip: frozenset[str] = frozenset()


_PLAIN_REQUEST = Request()
_request = ContextVar("request", default=_PLAIN_REQUEST)


def current_request() -> Request:
    return _request.get()


@contextmanager
def _requesting(request: Request) -> Iterator[None]:
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)


@contextmanager
def gathering(skip: Collection[str] = ()) -> Iterator[Evidence]:
    """Collect the evidence of the block's sanitized calls. Faults of `skip`'s kinds pass."""
    evidence = Evidence()
    with _requesting(current_request()._replace(evidence=evidence, skip=frozenset(skip))):
        yield evidence


def probing(is_on: bool) -> AbstractContextManager[None]:
    """Within the block, sanitized calls have probes, or else only guard pages and poison."""
    return _requesting(current_request()._replace(is_on=is_on))
