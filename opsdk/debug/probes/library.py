"""A kernel's build with probes: loading it, and finding the author's source in it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from weakref import WeakKeyDictionary

from opsdk._probes import lib
from opsdk.debug.evidence import Point
from opsdk.errors import CompileError, OpError, UnavailableError
from opsdk.native.build import cache as build_cache
from opsdk.native.build import debugging, elf, instrumenting, line_table, loader
from opsdk.native.build.instrumenting import Instrumented, Purpose
from opsdk.native.build.origin import Origin
from opsdk.native.build.recipe import Recipe
from opsdk.native.snippet import marked_text
from opsdk.runtime.call_site import CallSite

# The variables of the compiler, of the C++ library, and of opsdk's headers.
_FOREIGN = re.compile(
    r"(^|\d|\.)(__|opsdk_)\w*(\.\d+)?$|^(completed|DW|__const)\.|^\.L|^_Z(GV|T)"
    r"|^_ZZ?N?K?L?(St|5opsdk|6paddle|3phi)"
)
_STARTS_THREADS = re.compile(r"pthread_create|thrd_create|GOMP_|__kmpc_|_ZNSt6thread|_ZN3tbb")
_INDEX_CHECK = re.compile(r'OPSDK_AT\(\(|\), [^,]+, "\w+", "\w+"\)')
_UNSET = re.compile(
    r"^(.+?):(\d+):(\d+): (warning|note): [^'\u2018\n]*['\u2018](.+?)['\u2019]"
    r".*(?:uninitialized\]|was declared here)$",
    re.MULTILINE,
)


class ProbedLibrary:
    def __init__(self, origin: Origin, purpose: Purpose, build: Instrumented) -> None:
        self.purpose = purpose
        self.recipe, self.gaps = build
        with build_cache.entry_for(self.recipe) as built:
            self._image = elf.Image(built.library)
            library = loader.open_library(built.library)
        self._warnings, self._inputs = built.warnings, built.inputs
        self._place_of, self._text_of = cache(origin.place_of), origin.text_of
        self.entry = origin.entry(library)
        self.base = debugging.base_of(self.entry)
        loaded = [each for each in self._image.sections.values() if each.address]
        self.size = max(each.address + each.size for each in loaded)
        data = [self._image.sections.get(name) for name in (".data", ".bss")]
        self.data_start = min((each.address for each in data if each), default=self.size)
        self.changed_variables: dict[int, int] = {}
        """For each site that has changed a single static variable, that variable's address."""
        self.array_sizes: dict[int, int] = {}
        """For each site that has put an array on the stack, the bytes of the first."""

    def holds(self, address: int) -> bool:
        return 0 <= address - self.base < self.size

    @cached_property
    def statics(self) -> list[elf.Symbol]:
        """The author's variables that all calls share."""
        writable = (it for it in self._image.symbols if it.section in (".data", ".bss") and it.size)
        return [each for each in writable if not _FOREIGN.search(each.name)]

    def static_at(self, address: int) -> elf.Symbol | None:
        offset = address - self.base
        return next((it for it in self.statics if 0 <= offset - it.address < it.size), None)

    @cached_property
    def starts_threads(self) -> bool:
        return any(not it.section and _STARTS_THREADS.match(it.name) for it in self._image.symbols)

    @cached_property
    def own_text(self) -> str:
        """All that the author has written for it: snippets, sources, headers and flags."""
        paths = (Path(path) for path, digest in self._inputs.items() if digest)
        files = [it for it in paths if self._place_of(CallSite(str(it), 1)) and _is_text(it)]
        texts = [each.read_text("utf-8", "replace") for each in files]
        return "\n".join([*self._snippets.values(), *texts, *self.recipe.flags])

    @cached_property
    def unset_variables(self) -> list[tuple[str, Point]]:
        """Where the compiler warns of one. For a use in a header, that is where it is declared."""
        found: dict[str, list[tuple[str, Point]]] = {"warning": [], "note": []}
        for filename, line, column, level, name in _UNSET.findall(self._warnings):
            if point := self._point(line_table.Row(0, filename, int(line), int(column))):
                found[level].append((name, point))
        used = {name for name, _ in found["warning"]}
        return found["warning"] + [each for each in found["note"] if each[0] not in used]

    @cached_property
    def _rows(self) -> list[line_table.Row]:
        return line_table.rows_of(self._image.contents(".debug_line"))

    @cached_property
    def _addresses(self) -> list[int]:
        return [row.address for row in self._rows]

    @cached_property
    def _snippets(self) -> dict[str, str]:
        return marked_text("".join(each.text or "" for each in self.recipe.sources))

    def _compiled_line(self, row: line_table.Row) -> str:
        """Return the line as the compiler saw it, if it is a snippet's."""
        lines = self._snippets.get(Path(row.filename).name, "").split("\n")
        return "".join(lines[row.line - 1 : row.line])

    def _point(self, row: line_table.Row) -> Point | None:
        line = CallSite(row.filename, row.line)
        if not (row.line and (place := self._place_of(line))):
            return None
        text, column = self._text_of(line), max(row.column - 1, 0)
        if compiled := self._compiled_line(row):
            column = _same_column(column, compiled, text)
        return Point(place, text, column)

    def point_at(self, site: int) -> Point | None:
        """Return the author's code that made the call which returns to `site`, if it is theirs."""
        index = bisect_right(self._addresses, site - 1 - self.base)
        is_inside = index and self.holds(site - 1)
        return self._point(self._rows[index - 1]) if is_inside else None

    def innermost_point(self, sites: Iterable[int]) -> Point | None:
        """Return the first of the author's lines on a stack, be it one that was inlined."""
        own = (site for site in sites if self.holds(site - 1))
        return next(filter(None, (self.point_at(it) or self._inlined_at(it) for it in own)), None)

    def _inlined_at(self, site: int) -> Point | None:
        with suppress(OpError, OSError), build_cache.entry_for(self.recipe) as built:
            lines = debugging.inlined_lines(built.library, [site - 1 - self.base])
            points = (self._point(line_table.Row(0, *line, 0)) for line in lines)
            return next(filter(None, points), None)
        return None

    def calls_of(self, function: str) -> list[int]:
        """Return the offset after each call of a function, in order."""
        return sorted(self._image.returns_from(function))

    @property
    def functions(self) -> list[int]:
        """The offset of each, in order."""
        return sorted(each.address for each in self._image.symbols if each.section == ".text")

    def points_between(self, start: int, end: int) -> Iterator[Point]:
        """Yield the author's code between the calls that return to two offsets."""
        first, last = (bisect_right(self._addresses, each - 1) - 1 for each in (start, end))
        for row, after in pairwise(self._rows[first : max(last, first + 1) + 1]):
            is_check = self._compiled_line(row).startswith("OPSDK_AT", max(row.column - 1, 0))
            if after.address > row.address and not is_check and (point := self._point(row)):
                yield point


def _is_text(path: Path) -> bool:
    return not {".so", ".a", ".o"}.intersection(path.suffixes)


def _same_column(column: int, compiled: str, written: str) -> int:
    """opsdk puts checks around the subscripts of a row kernel, which moves its columns."""
    if compiled == written:
        return column
    matches = _matches(compiled, written)
    start, own, size = max((it for it in matches if it[0] <= column), default=(0, 0, 1))
    return own + min(column - start, max(size - 1, 0))


@cache
def _matches(compiled: str, written: str) -> list[tuple[int, int, int]]:
    blanked = _INDEX_CHECK.sub(lambda found: "\0" * len(found[0]), compiled)
    return list(SequenceMatcher(None, blanked, written, autojunk=False).get_matching_blocks())


_libraries: WeakKeyDictionary[Origin, dict[Purpose, ProbedLibrary | str]] = WeakKeyDictionary()


def probed_library(origin: Origin, purpose: Purpose) -> ProbedLibrary | str:
    """Return a kernel's build for one purpose, or else the reason that there can be none."""
    known = _libraries.setdefault(origin, {})
    if purpose not in known:
        try:
            if not lib.opsdk_reserve_shadow():
                raise UnavailableError("this process may not reserve the addresses that probes use")
            known[purpose] = origin.build(partial(_first_that_builds, origin, purpose))
        except CompileError as error:
            causes = re.findall(r"^.*(?:error|undefined).*$", str(error), re.M) or [str(error)]
            known[purpose] = f"the compiler cannot build it with probes ({causes[0].strip()})"
        except (OpError, OSError) as error:
            known[purpose] = str(error)
    return known[purpose]


def _first_that_builds(origin: Origin, purpose: Purpose, recipe: Recipe) -> ProbedLibrary:
    errors = []
    for build in instrumenting.attempts(recipe, purpose):
        try:
            return ProbedLibrary(origin, purpose, build)
        except CompileError as error:
            errors.append(error)
    raise errors[0]
