"""Telling a damaged library from one that strip or auditwheel has rewritten."""

import hashlib
import struct
from pathlib import Path

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_HEADER = struct.Struct("<40xQ10xHHH")  # The table of sections, its geometry, and that of names.
_SECTION = struct.Struct("<I20xQQ")  # Its name, offset and size.
# Those tools drop symbols and rewrite what the dynamic loader reads, but leave these as they are.
_CODE = b".text", b".rodata", b".data"


def code_digest(path: Path) -> str | None:
    """The digest of a library's code and data, or None if it is missing or has been cut short."""
    try:
        image = path.read_bytes()
        table, stride, count, names = _HEADER.unpack_from(image)
        sections = [_SECTION.unpack_from(image, table + n * stride) for n in range(count)]
        strings = sections[names][1]
        by_name = {
            image[strings + name : image.index(0, strings + name)]: (offset, size)
            for name, offset, size in sections
        }
    except (OSError, struct.error, LookupError, ValueError, OverflowError):
        return None
    ends = (sum(by_name[name]) for name in by_name if not name.endswith(b"bss"))  # Not stored.
    if not image.startswith(_MAGIC) or max(ends, default=0) > len(image):
        return None
    parts = (by_name[name] for name in _CODE if name in by_name)
    return hashlib.sha256(b"".join(image[start : start + n] for start, n in parts)).hexdigest()
