"""Reading a line table of DWARF 4. addr2line leaves out the columns, which tell branches apart."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

_UNIT = struct.Struct("<IHI")  # Its length, its version, and the length of its header.
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN = range(1, 6)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class Row(NamedTuple):
    """Where the code from an address on was written. Line 0 is nowhere."""

    address: int
    filename: str
    line: int
    column: int


class _Reader:
    def __init__(self, data: bytes, position: int) -> None:
        self.data, self.position = data, position

    def take(self, count: int) -> bytes:
        self.position += count
        return self.data[self.position - count : self.position]

    def integer(self, size: int = 1, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def leb128(self, *, signed: bool = False) -> int:
        value, shift, byte = 0, 0, 0x80
        while byte & 0x80:
            byte = self.integer()
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value - (1 << shift) if signed and byte & 0x40 else value

    def text(self) -> str:
        return os.fsdecode(self.take(self.data.index(0, self.position) - self.position + 1)[:-1])


def rows_of(section: bytes) -> list[Row]:
    """Return all rows by address. A unit of a later version, from a linked library, is left out."""
    rows: list[Row] = []
    start = 0
    while start < len(section):
        length, version, _ = _UNIT.unpack_from(section, start)
        end = start + 4 + length
        if version <= 4:
            rows += _rows_of_unit(_Reader(section, start + _UNIT.size), version, end)
        start = end
    return sorted(rows, key=lambda row: (row.address, bool(row.filename)))


def _file_names(reader: _Reader) -> list[str]:
    folders, names = ["", *iter(reader.text, "")], [""]
    for name in iter(reader.text, ""):
        folder, _, _ = (reader.leb128() for _ in range(3))
        names.append(os.path.join(folders[folder], name))
    return names


def _rows_of_unit(reader: _Reader, version: int, end: int) -> Iterator[Row]:
    step = reader.integer()
    reader.take(1 + (version >= 4))
    line_base, line_range = reader.integer(signed=True), reader.integer()
    first_special = reader.integer()
    argument_counts = reader.take(first_special - 1)
    files = _file_names(reader)

    address, file, line, column = 0, 1, 1, 0
    while reader.position < end:
        code = reader.integer()
        if code >= first_special:
            steps, lines = divmod(code - first_special, line_range)
            address, line = address + steps * step, line + line_base + lines
        elif code == 0:
            extended = reader.take(reader.leb128())
            if extended[0] == _SET_ADDRESS:
                address = int.from_bytes(extended[1:], "little")
            elif extended[0] == _END_SEQUENCE:
                yield Row(address, "", 0, 0)
                address, file, line, column = 0, 1, 1, 0
        elif code == _ADVANCE_PC:
            address += reader.leb128() * step
        elif code == _ADVANCE_LINE:
            line += reader.leb128(signed=True)
        elif code == _SET_FILE:
            file = reader.leb128()
        elif code == _SET_COLUMN:
            column = reader.leb128()
        elif code == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * step
        elif code == _FIXED_ADVANCE_PC:
            address += reader.integer(2)
        else:
            for _ in range(argument_counts[code - 1]):
                reader.leb128()
        if code >= first_special or code == _COPY:
            yield Row(address, files[file], line, column)
