"""Kernels that were compiled ahead of time, and shipped beside the Python that declares them.

This is a stored format. A folder `_prebuilt` holds KEY.json for each kernel, and a library
KEY.ARCH.so for each architecture. The key covers what the author wrote, and nothing that opsdk
generates, so a later opsdk finds the same libraries. They depend on the C ABI alone.

A manifest has the digest of each library under ARCH, and that of its code, which strip and
auditwheel leave alone, under ARCH:code. Where opsdk once generated wrong code for a kernel, the
manifest of a corrected library says so by its "revision".
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from opsdk.errors import CompileError
from opsdk.native.build import cache, compiler, elf
from opsdk.native.build.recipe import Recipe

FOLDER = "_prebuilt"
_FORMAT = 1
_SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")

_X86_64_V3 = "avx2 bmi1 bmi2 f16c fma abm movbe"
# For each machine its architectures, best first, with the processor's flags that each needs.
_ARCHITECTURES = {
    "x86_64": {"x86-64-v3": _X86_64_V3, "x86-64": ""},
    "aarch64": {"armv8-a": ""},
}.get(os.uname().machine, {})


def _key(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def find(home: Path, identity: object, revision: int = 0) -> Path | None:
    """The best library for this processor, if `home` came with one that is current."""
    if not home.is_absolute():  # Code from a prompt has no folder, and the current one is not it.
        return None
    folder, key = home / FOLDER, _key(identity)
    try:
        record = json.loads((folder / f"{key}.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    if record["format"] != _FORMAT:
        raise CompileError(
            f"{folder} has format {record['format']}, and this opsdk reads {_FORMAT}; upgrade opsdk"
        )
    if record.get("revision", 0) < revision:
        return None
    # A wheel may leave its headers out, but one that is there must not have changed.
    for name, digest in record["inputs"].items():
        if cache.digest(home / name) not in (digest, None):
            return None
    features = set(compiler.processor().split())
    for arch, needed in _ARCHITECTURES.items():
        library = folder / f"{key}.{arch}.so"
        if features.issuperset(needed.split()) and arch in record["libraries"]:
            if not _is_intact(library, arch, record["libraries"]):
                raise CompileError(f"{library} is missing or damaged; reinstall its package")
            return library
    return None


def _is_intact(library: Path, arch: str, digests: Mapping[str, str]) -> bool:
    if cache.digest(library) == digests[arch]:
        return True
    code = elf.code_digest(library)
    # A pack with no digest of its code can only be checked for being whole.
    return code is not None and code == digests.get(f"{arch}:code", code)


@contextmanager
def listing_sources(package: Path) -> Iterator[None]:
    """Once the block has succeeded, note each source's digest. A pack's setup.py checks them."""
    listing = package / FOLDER / "SOURCES"
    listing.parent.mkdir(exist_ok=True)
    listing.unlink(missing_ok=True)
    sources = (file for file in sorted(package.rglob("*")) if file.suffix in _SOURCE_SUFFIXES)
    lines = [f"{cache.digest(file)}  {file.relative_to(package)}\n" for file in sources]
    yield
    listing.write_text("".join(lines), encoding="utf-8")


def store(home: Path, identity: object, recipe: Recipe, revision: int = 0) -> list[Path]:
    """Build a recipe for each of this machine's architectures, and return the files written."""
    folder, key = home / FOLDER, _key(identity)
    folder.mkdir(exist_ok=True)
    libraries = {}
    inputs: dict[str, str] = {}
    for arch in _ARCHITECTURES:
        libraries[arch] = folder / f"{key}.{arch}.so"
        libraries[arch].unlink(missing_ok=True)  # A running process may have it mapped.
        with cache.entry_for(replace(recipe, march=arch)) as (built, read, _):
            shutil.copy(built, libraries[arch])
        inputs |= {path: digest for path, digest in read.items() if digest}
    own = {
        os.path.relpath(path, home): digest
        for path, digest in inputs.items()
        if Path(path).is_relative_to(home)
    }
    digests = {arch: cache.digest(path) for arch, path in libraries.items()}
    digests |= {f"{arch}:code": elf.code_digest(path) for arch, path in libraries.items()}
    manifest = folder / f"{key}.json"
    record = {"format": _FORMAT, "libraries": digests, "inputs": own}
    manifest.write_text(json.dumps(record | ({"revision": revision} if revision else {})))
    return [manifest, *libraries.values()]
