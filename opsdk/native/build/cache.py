"""The build cache.

An entry is a library, KEY-DIGEST.so, and a manifest, KEY.json. The key covers the recipe, the
compiler and the processor. The manifest holds the digests of the library and of every file that
went into it, and an entry is used only if all of them still match. Both files arrive by rename, so
no reader sees half of one. A rebuilt library has a new name, because loading an old path again
would give the old code.
"""

import fcntl
import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from opsdk.errors import PreconditionNotMetError
from opsdk.native.build import compiler
from opsdk.native.build.recipe import Recipe
from opsdk.runtime import settings

_FOLDER = "kernels-v1"
_DEFAULT_LIMIT = 512 << 20
_MOST_ENTRIES = 2000
_PATIENCE = 15  # Seconds to wait for another builder, which may have been stopped.
_ABANDONED = 3600  # Seconds after which a build's folder is taken for that of a killed process.


class Entry(NamedTuple):
    last_used: float
    size: int
    files: list[Path]


def location() -> Path:
    if chosen := os.environ.get("OPSDK_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opsdk").absolute()


def size_limit() -> int:
    return settings.size("OPSDK_CACHE_SIZE", _DEFAULT_LIMIT)


def _private_folder() -> Path:
    """Code is loaded from here, so nobody else may be able to write to it."""
    root = location()
    folder = root / _FOLDER
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        outer, inner = root.stat().st_mode, folder.stat()
    except OSError as error:
        raise PreconditionNotMetError(
            f"cannot use {root} as the build cache ({error}); set OPSDK_CACHE_DIR"
        ) from None
    is_open = outer & stat.S_IWOTH and not outer & stat.S_ISVTX
    if is_open or inner.st_uid != os.geteuid() or inner.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PreconditionNotMetError(
            f"other users can write to the build cache {root if is_open else folder}; "
            "make it private with chmod 700, or set OPSDK_CACHE_DIR"
        )
    return folder


def digest(path: str | Path) -> str | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return None


class Built(NamedTuple):
    library: Path
    inputs: dict[str, str | None]
    """The digest of each file that it depends on, or None for one that must stay absent."""


def entry_for(recipe: Recipe) -> Built:
    """What a recipe makes, built now unless it is in the cache."""
    key = hashlib.sha256(ascii(compiler.identity(recipe)).encode()).hexdigest()[:32]
    manifest = _private_folder() / f"{key}.json"
    if built := _look_up(manifest):
        return built
    with _turn(manifest.with_suffix(".lock")):
        built = _look_up(manifest) or _build(recipe, manifest)
    trim(keep=built.library)
    return built


def _look_up(manifest: Path) -> Built | None:
    try:
        record = json.loads(manifest.read_bytes())
        library = manifest.with_name(record["library"])
        digests = {str(library): record["digest"], **record["inputs"]}
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if any(digest(path) != recorded for path, recorded in digests.items()):
        return None
    with suppress(OSError):
        os.utime(manifest)
    return Built(library, record["inputs"])


@contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Take turns at building one entry. This only saves work, so it never waits for long."""
    with open(path, "w") as lock:
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.01)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_UN)  # A forked child may hold the file open.


def _build(recipe: Recipe, manifest: Path) -> Built:
    import tempfile  # Only a cold build pays for importing it.

    with tempfile.TemporaryDirectory(prefix="build.", dir=manifest.parent) as name:
        folder, started = Path(name), os.stat(name).st_ctime_ns
        fresh, paths = compiler.build(recipe, folder)
        own, inputs = digest(fresh), {path: digest(path) for path in paths}
        library = manifest.with_name(f"{manifest.stem}-{own!s:.16}.so")
        draft = folder / "manifest"
        draft.write_text(json.dumps({"library": library.name, "digest": own, "inputs": inputs}))
        fresh.replace(library)
        # The digest of a file that was saved during the build may not be of what was compiled.
        if not any(_changed_between(path, started, draft.stat().st_ctime_ns) for path in inputs):
            draft.replace(manifest)
    return Built(library, inputs)


def _changed_between(path: str, start: int, end: int) -> bool:
    try:
        return start < os.stat(path).st_ctime_ns <= end
    except OSError:
        return False


def entries() -> list[Entry]:
    """Least recently used first. Folders that killed builds left behind are removed on the way."""
    found: dict[str, Entry] = {}
    for item in os.scandir(_private_folder()):
        with suppress(FileNotFoundError):  # Other processes trim too.
            status = item.stat()
            if item.is_dir() or item.name.endswith(".lock"):
                if time.time() - status.st_mtime > _ABANDONED:
                    shutil.rmtree(item, ignore_errors=True) if item.is_dir() else os.unlink(item)
                continue
            used, size, files = found.get(item.name[:32], (0, 0, []))
            found[item.name[:32]] = Entry(
                max(used, status.st_mtime), size + status.st_size, [*files, Path(item)]
            )
    return sorted(found.values())


def trim(limit: int | None = None, keep: Path | None = None) -> int:
    """Remove the least recently used entries until the rest fit. Return the bytes freed."""
    limit = size_limit() if limit is None else limit
    present = entries()
    count, total, freed = len(present), sum(entry.size for entry in present), 0
    for entry in present:
        is_full = total - freed > limit or count > _MOST_ENTRIES or not limit
        if is_full and keep not in entry.files:
            for file in entry.files:
                file.unlink(missing_ok=True)
            count, freed = count - 1, freed + entry.size
    return freed
