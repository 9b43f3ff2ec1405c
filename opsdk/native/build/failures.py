"""Short errors for builds that fail by no fault of the code: each names a cause and a remedy."""

import codecs
import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from opsdk.errors import CompileError, ExternalError

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_OLD_LIBRARY = re.compile(r"(.+?): version .((GLIBCXX|CXXABI|GCC|GLIBC)_[\d.]+). not found")


def check_room(output: str) -> None:
    """Raise as Python would have, if a tool's output says that it had no room to write."""
    for number in _NO_ROOM:
        if re.search(rf"^(?!\s).*: '?{os.strerror(number)}'?$", output, re.MULTILINE):
            raise OSError(number, os.strerror(number))
    if "File size limit exceeded" in output:  # It was killed by a signal.
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


@contextmanager
def needing_room(folder: str | Path, remedy: str = "free some space") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise ExternalError(
            f"the disk is too full to write in {folder} ({error.strerror}); {remedy}"
        ) from None


def check_encodings(files: Mapping[str, bytes]) -> None:
    """A compiler reads UTF-16 and UTF-32 as thousands of stray characters."""
    for path, content in files.items():
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 0 in content[:64]:
            raise CompileError(f"{path} is in UTF-16 or UTF-32; save it as UTF-8") from None


def why_not_loaded(error: OSError) -> str:
    found = _OLD_LIBRARY.match(str(error))
    if not found:
        return f"the library did not load: {error}"
    library, version, family = found.groups()
    remedy = (
        "Update it (in conda, `conda install -c conda-forge libstdcxx libgcc`), or set CC and CXX "
        "to an older compiler"
    )
    if family == "GLIBC":
        remedy = "Build the kernel on this system, or for an older one"
    return (
        f"the library needs {version}, and the {library} that this process uses is too old for "
        f"the compiler that built it. {remedy}"
    )
