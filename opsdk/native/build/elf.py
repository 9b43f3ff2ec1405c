"""Reading a shared library's sections and symbols."""

import hashlib
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_HEADER = struct.Struct("<40xQ10xHHH")  # The table of sections, its geometry, and that of names.
_SECTION = struct.Struct("<I12xQQQ")  # Its name, address, offset and size.
_SYMBOL = struct.Struct("<I2xHQQ")  # Its name, section, address and size.
_RELOCATION = struct.Struct("<Q4xI8x")  # Its address and its symbol.
# strip and auditwheel drop symbols and rewrite what the loader reads, but leave these as they are.
_CODE = ".text", ".rodata", ".data"


class Section(NamedTuple):
    address: int
    offset: int
    size: int


class Symbol(NamedTuple):
    name: str
    section: str
    """It is empty for one that another library defines."""
    address: int
    size: int


class Image:
    """The contents of a library's file."""

    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        table, stride, count, names = _HEADER.unpack_from(self.data)
        entries = [_SECTION.unpack_from(self.data, table + n * stride) for n in range(count)]
        self._names = [self._string(entries[names][2] + entry[0]) for entry in entries]
        self.sections = {
            name: Section(*entry[1:]) for name, entry in zip(self._names, entries, strict=True)
        }

    def _string(self, offset: int) -> str:
        return self.data[offset : self.data.index(0, offset)].decode(errors="replace")

    def contents(self, name: str) -> bytes:
        """Return a section's bytes, or none if it is absent."""
        _, offset, size = self.sections.get(name, (0, 0, 0))
        return self.data[offset : offset + size]

    @cached_property
    def symbols(self) -> list[Symbol]:
        _, strings, _ = self.sections.get(".strtab", (0, 0, 0))
        sections = dict(enumerate(self._names))
        return [
            Symbol(self._string(strings + name), sections.get(section, "none"), address, size)
            for name, section, address, size in _SYMBOL.iter_unpack(self.contents(".symtab"))
        ]

    def returns_from(self, function: str) -> Iterator[int]:
        """Yield the address after each call of a function, if it was linked with --emit-relocs."""
        for address, symbol in _RELOCATION.iter_unpack(self.contents(".rela.text")):
            if self.symbols[symbol].name == function:
                yield address + 4


def code_digest(path: Path) -> str | None:
    """The digest of a library's code and data, or None if it is missing or has been cut short."""
    try:
        image = Image(path)
    except (OSError, struct.error, LookupError, ValueError, OverflowError):
        return None
    stored = (each for name, each in image.sections.items() if not name.endswith("bss"))
    end = max((each.offset + each.size for each in stored), default=0)
    if not image.data.startswith(_MAGIC) or end > len(image.data):
        return None
    return hashlib.sha256(b"".join(map(image.contents, _CODE))).hexdigest()
