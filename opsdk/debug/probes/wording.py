"""Putting the findings of csrc/probes/ into words."""

import re
from typing import NamedTuple

import numpy as np

from opsdk._probes import ffi, lib
from opsdk.debug.evidence import Point
from opsdk.debug.guarded_run import CData
from opsdk.debug.probes.run import ProbedRun
from opsdk.debug.snapshot import element_name
from opsdk.errors import SanitizerError

_WARP_SIZE = 32
_ACCEPTED = re.compile(r"opsdk:\s*accept\s+race")
_ASSIGNMENT = re.compile(
    r"(?:\+\+|--)\s*(\w+)|(\w+)(?:\[(?:[^][]|\[[^][]*\])*\]|(?:\.|->)\w+)*\s*"
    r"(?:\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))"
)


class _Target(NamedTuple):
    """The memory that a finding concerns."""

    name: str
    slot: str | None = None
    element: int | None = None


def _text(characters: CData) -> str:
    return str(ffi.string(characters).decode(errors="replace"))


def _verb(how: int) -> str:
    verb = {lib.OPSDK_READS: "read", lib.OPSDK_WRITES: "wrote"}.get(how & 3, "updated")
    return f"atomically {verb}" if how & lib.OPSDK_ATOMICALLY else verb


def _plain_name(symbol: str) -> str:
    """A static's name as it was declared. Each compiler decorates it in its own way."""
    if not symbol.startswith("_Z"):
        return next(part for part in reversed(symbol.split(".")) if not part.isdigit())
    name, rest = symbol, symbol
    while found := re.search(r"(?<!_)\d+", rest):
        end = found.end() + int(found[0])
        name, rest = rest[found.end() : end] or name, rest[end:]
    return name


def _assigned_name(point: Point | None) -> str | None:
    """The variable that the statement at a point assigns to."""
    found = list(_ASSIGNMENT.finditer(point.text)) if point else []
    nearest = [each for each in found if point and each.start() <= point.column][-1:] or found[:1]
    return (nearest[0][1] or nearest[0][2]) if nearest else None


def _position(index: int, sizes: CData) -> str:
    x, y, z = (max(size, 1) for size in sizes)
    parts = index % x, index // x % y, index // (x * y)
    return str(index) if y == z == 1 else str(parts[: 2 + (z > 1)])


def _who(launch: CData, party: CData) -> str:
    if not _text(launch.name):
        return f"iteration {party.block}"
    thread, block = _position(party.thread, launch.block), _position(party.block, launch.grid)
    return f"thread {thread} of block {block}"


def subject_of(launch: CData, party: CData) -> str:
    """Say who made an access."""
    name = _text(launch.name)
    return f"in the kernel {name}, {_who(launch, party)}" if name else "the kernel"


class Finding:
    """One finding of a run, with the author's lines for it."""

    def __init__(self, run: ProbedRun, raw: CData) -> None:
        self._run, self._raw = run, raw
        self.event: int = raw.event
        stack = [raw.party.site, *raw.stack[0 : raw.depth]]
        self.point = run.library.innermost_point(stack if raw.party.site else ())
        self.other_point = run.library.innermost_point([raw.other.site])

    @property
    def is_accepted(self) -> bool:
        return any(it and _ACCEPTED.search(it.text) for it in (self.point, self.other_point))

    @property
    def lines(self) -> frozenset[object]:
        """Findings that have the same are told as one."""
        return frozenset(it and it.line for it in (self.point, self.other_point))

    def _error(self, kind: str, text: str, target: _Target | None = None) -> SanitizerError:
        at = f"\nat {self.point}" if self.point else ""
        return SanitizerError(text + at, kind, *(target[1:] if target else ()))

    def _target(self) -> _Target:
        raw, library = self._raw, self._run.library
        element = (raw.address - raw.start) // max(raw.itemsize, 1)
        copy = self._run.near(raw.address)
        if copy and copy.slot:
            element = (raw.address - copy.data) // copy.layout.itemsize
            if copy.layout.is_contiguous and 0 <= element < np.prod(copy.layout.shape):
                return _Target(
                    element_name(copy.slot, copy.layout.shape, element), copy.slot, element
                )
            return _Target(f"element {element} of {copy.pages.label}", copy.slot, element)
        if symbol := library.static_at(raw.address):
            name, offset = _plain_name(symbol.name), raw.address - library.base - symbol.address
            if symbol.size <= raw.size:
                return _Target(f"the static variable '{name}'")
            return _Target(f"{self._part(offset)} of the static array '{name}'")
        if label := _text(raw.text):
            part = f"element {element}" if raw.itemsize > 1 else self._part(element)
            return _Target(f"{part} of {label}", None, element if raw.itemsize > 1 else None)
        writer = self.point if raw.party.how & lib.OPSDK_WRITES else self.other_point
        assigned = _assigned_name(writer)
        return _Target(f"the shared variable '{assigned}'" if assigned else "a shared variable")

    def _part(self, offset: int) -> str:
        """The size of the access tells that of an element, unless a range was accessed."""
        size = self._raw.size
        is_element = size in (2, 4, 8, 16) and offset % size == 0
        return f"element {offset // size}" if is_element else f"byte {offset}"

    def race(self) -> SanitizerError:
        raw, target = self._raw, self._target()
        name = _text(raw.launch.name)
        sides = (raw.other, self.other_point), (raw.party, self.point)
        lines = [
            f"{_who(raw.launch, party)} {_verb(party.how)} it" + (f" at {point}" if point else "")
            for party, point in sides
        ]
        who = f"two threads of the kernel {name}" if name else "two iterations of a parallel loop"
        text = "\n".join([f"{who} race for {target.name}", *lines, self._remedy(target)])
        return SanitizerError(text, "race", *target[1:])

    def _remedy(self, target: _Target) -> str:
        own, other = self._raw.party, self._raw.other
        if not _text(self._raw.launch.name):
            if target.slot:
                return "Give each element to one iteration, or add with OPSDK_ATOMIC_ADD."
            return "Give each iteration its own, or for a sum use OPSDK_PARALLEL_SUM."
        if own.block != other.block:
            return "Nothing orders two blocks; use an atomic, or a second launch."
        if own.thread // _WARP_SIZE == other.thread // _WARP_SIZE:
            return (
                "Put __syncthreads() or __syncwarp() between them, or use an atomic. "
                "A warp need not run in lockstep."
            )
        return "Put __syncthreads() between them, or use an atomic."

    def shared_by_calls(self) -> SanitizerError:
        return self._error(
            "race",
            f"calls on two threads would race for {self._target().name}, which more than one call "
            "writes; use a local variable or OPSDK_SCRATCH, or fill it only once",
        )

    def growing_array(self) -> SanitizerError:
        return self._error(
            "stack",
            f"an array on the stack grows with the input, to {self._raw.bytes} bytes in this call, "
            "so a larger input would overflow the stack; use OPSDK_SCRATCH or malloc",
        )

    def note(self) -> tuple[str, str]:
        """Return its kind and its text. It names no iteration, so that all calls say the same."""
        kind, text = _NOTES.get(self.event) or (_text(self._raw.kind), _text(self._raw.text))
        points = dict.fromkeys(it.place for it in (self.other_point, self.point) if it)
        return kind, f"{text}, at {' and '.join(points)}" if points else text

    def fault(self) -> SanitizerError:
        """Return the error for any event that is always a fault."""
        raw = self._raw
        subject = subject_of(raw.launch, raw.party)
        did = f"{subject} {_verb(raw.party.how)}"
        match self.event:
            case lib.OPSDK_OVERRUN | lib.OPSDK_OUT_OF_SCOPE:
                return self._overrun(did)
            case lib.OPSDK_BAD_SUBSCRIPT:
                index = int(np.uint64(raw.address).view(np.int64))
                text = f"{subject} used the subscript {index} on an array of type {_text(raw.text)}"
                return self._error("out_of_bounds", text)
            case lib.OPSDK_AFTER_FREE:
                text = f"{did} {self._part(raw.address - raw.start)} of {_text(raw.text)}"
                return self._and_then("use_after_free", f"{text} after it was freed", "freed")
            case lib.OPSDK_SECOND_FREE:
                return self._and_then("use_after_free", "the kernel freed a block twice", "freed")
            case lib.OPSDK_FOREIGN_FREE:
                what = "a pointer" + f" into {_text(raw.text)}" * bool(_text(raw.text))
                return self._error("crash", f"the kernel freed {what}, which malloc did not return")
            case lib.OPSDK_LEAK:
                blocks = "a block" if raw.count == 1 else f"{raw.count} blocks"
                text = f"each call leaks {blocks} of {raw.bytes} bytes in all; free what it "
                return self._error("leak", f"{text}allocates, or use OPSDK_SCRATCH")
            case lib.OPSDK_UNSET_READ:
                target = self._target()
                text = f"{did} {target.name} before anything had written it"
                return self._error("uninitialised", text, target)
            case lib.OPSDK_STRAY:
                return self._stray(did)
            case lib.OPSDK_DEVICE_ONLY:
                target = self._target()
                text = f"host code {_verb(raw.party.how)} {target.name}, which is on the device"
                return self._error("out_of_bounds", text, target)
            case lib.OPSDK_HOST_ONLY:
                what = self._target().name if raw.start else "a variable on the stack"
                return self._error("out_of_bounds", f"{did} {what}, which is in the host's memory")
            case lib.OPSDK_MISALIGNED:
                target = self._target() if raw.bytes else _Target(f"the address {raw.address:#x}")
                text = (
                    f"{subject} took {target.name} for a type that is aligned to {raw.size} bytes"
                )
                return self._error("misaligned", text, target)
        return self._and_then(_text(raw.kind), _text(raw.text), "and")

    def _and_then(self, kind: str, text: str, what: str) -> SanitizerError:
        error = self._error(kind, text)
        more = f"\n{what} at {self.other_point}" if self.other_point else ""
        return SanitizerError(f"{error}{more}", kind)

    def _overrun(self, did: str) -> SanitizerError:
        raw = self._raw
        label, offset, size = _text(raw.text), raw.address - raw.start, raw.bytes
        if raw.is_in_frame:
            label, offset, size = _variable_in_frame(label, offset)
        if not label:
            return self._error("out_of_bounds", f"{did} outside a variable on the stack")
        part = self._part(offset)
        if self.event == lib.OPSDK_OUT_OF_SCOPE:
            return self._error("use_after_free", f"{did} {part} of {label} after its scope ended")
        span = f"{size // raw.size}" if part.startswith("element") else f"{size} bytes"
        side = "before its start" if offset < 0 else "past its end"
        text = f"{did} {part} of {label}, {side} (it spans {span})"
        return self._and_then("out_of_bounds", text, "allocated")

    def _stray(self, did: str) -> SanitizerError:
        raw = self._raw
        if not raw.start:
            text = f"{did} the address {raw.address:#x}, which is not in the device's memory"
            return self._error("out_of_bounds", text)
        target = self._target()
        side = "before its start" if raw.address < raw.start else "past its end"
        text = f"{did} {target.name}, {side} (it spans {raw.bytes // raw.itemsize})"
        return self._error("out_of_bounds", text, target)


def _variable_in_frame(listing: str, offset: int) -> tuple[str, int, int]:
    """Return the variable nearest to an offset in a frame, the offset within it, and its size.

    The compiler lists a count, and then for each an offset, a size, a length and name:line.
    """
    found = re.findall(r" (\d+) (\d+) \d+ ([^\s:]*)", listing)
    variables = [(name, offset - int(start), int(size)) for start, size, name in found]
    name, offset, size = min(
        variables, key=lambda it: max(-it[1], it[1] - it[2] + 1), default=("", 0, 0)
    )
    return f"the local '{name}'" if name.isidentifier() else "a local array", offset, size


_NOTES: dict[int, tuple[str, str]] = {
    lib.OPSDK_SAME_VALUE: ("race", "several threads write one value to the same place"),
    lib.OPSDK_SWAP_GUESS: ("race", "a compare-and-swap loop starts with a read that is not atomic"),
    lib.OPSDK_LASTING_WRITE: (
        "race",
        "static memory is set with no lock, so two first calls at once could find it half set",
    ),
    lib.OPSDK_LEAK: ("leak", "a call that fails does not free what it allocated"),
    lib.OPSDK_SIZED_AT_RUN: ("stack", "an array on the stack has a size that follows the input"),
    lib.OPSDK_UNFITTING_CAST: (
        "portability",
        "a float does not fit the integer that it is converted to, and a GPU would saturate",
    ),
}
