"""Which of the author's code lies in each block of a build with probes."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from opsdk.debug.evidence import Point
from opsdk.debug.probes.library import ProbedLibrary

_HOOK = "__sanitizer_cov_trace_pc"


class Coverage(NamedTuple):
    compiled: set[Point]
    reached: set[Point]


def coverage_of(library: ProbedLibrary, has_run: Callable[[int], object]) -> Coverage:
    """Only functions that have run count, since a source may also hold other ops."""
    coverage = Coverage(set(), set())
    for entry, blocks in _functions(library).items():
        if has_run(entry):
            coverage.compiled.update(*blocks.values())
            coverage.reached.update(*(blocks[start] for start in blocks if has_run(start)))
    return coverage


@lru_cache(maxsize=64)
def _functions(library: ProbedLibrary) -> dict[int, dict[int, list[Point]]]:
    """Return the author's blocks in each function. A function goes by its first block."""
    starts, functions = library.calls_of(_HOOK), library.functions
    grouped: dict[int, dict[int, list[Point]]] = {}
    for start, points in _blocks(library).items():
        function = functions[bisect_right(functions, start - 1) - 1]
        grouped.setdefault(_first_from(function + 1, starts, start), {})[start] = points
    return grouped


def _blocks(library: ProbedLibrary) -> dict[int, list[Point]]:
    """Return the points of each block that has any, by the offset at which it reports."""
    starts, functions = library.calls_of(_HOOK), library.functions
    failed_checks = library.calls_of("__ubsan_handle_out_of_bounds")
    blocks, made_by_compiler = {}, set()
    for start, following in pairwise([*starts, library.size]):
        end = min(following, _first_from(start, functions, following))
        if points := list(filter(_is_code, library.points_between(start, end))):
            blocks[start] = points
        if _first_from(start, failed_checks, end) < end:
            made_by_compiler.add(start)

    owners = Counter(point for points in blocks.values() for point in set(points))
    sides: Counter[Point] = Counter()
    for start, points in blocks.items():
        first = points[0]
        has_no_own = all(owners[point] > 1 for point in points)
        if has_no_own and start not in made_by_compiler and _is_in_choice(first):
            sides[first] += 1
            points.append(first._replace(side=sides[first]))
    return blocks


def _first_from(start: int, offsets: list[int], default: int) -> int:
    index = bisect_left(offsets, start)
    return offsets[index] if index < len(offsets) else default


def _is_code(point: Point) -> bool:
    """The compiler cleans up at braces, and opsdk adds code to a CUDA kernel's head and launch."""
    if "__global__" in point.text or "<<<" in point.text:
        return False
    return point.text[point.column :].lstrip()[:1] not in ("", "{", "}")


def _is_in_choice(point: Point) -> bool:
    """Whether its statement has a `?:`. The branches in opsdk's macros are not the author's."""
    before, after = point.text[: point.column], point.text[point.column :]
    statement = before.rpartition(";")[2] + after.partition(";")[0]
    return "?" in statement and not after.startswith("OPSDK_")
