"""The build cache.

An entry is a library, KEY-DIGEST.so, and a manifest, KEY.json. The key covers the recipe, the
compiler and the processor. The manifest holds the digests of the library and of every file that
went into it, and an entry is used only if all of them still match. Both files arrive by rename, so
no reader sees half of one. A rebuilt library has a new name, because loading an old path again
would give the old code.

The cache only saves work. Where it cannot be written, a library is built in a temporary folder.
"""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from opsdk.errors import PreconditionNotMetError, UnavailableError
from opsdk.native.build import compiler, failures
from opsdk.native.build.recipe import Recipe
from opsdk.runtime import settings

_FOLDER = "kernels-v1"
_DEFAULT_LIMIT = 512 << 20
_MOST_ENTRIES = 2000
_PATIENCE = 15  # Seconds to wait for another builder, which may have been stopped.
_ABANDONED = 3600  # Seconds after which a build's folder is taken for that of a killed process.
_READ_ONLY = errno.EROFS, errno.EACCES, errno.EPERM
_MAKE_ROOM = "free some space, run `opsdk cache clear`, or set OPSDK_CACHE_DIR"


class Entry(NamedTuple):
    last_used: float
    size: int
    files: list[Path]


def location() -> Path:
    try:
        if chosen := os.environ.get("OPSDK_CACHE_DIR"):
            return Path(chosen).expanduser().absolute()
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opsdk").absolute()
    except RuntimeError:
        raise UnavailableError(
            "there is no home folder to keep the build cache in; set OPSDK_CACHE_DIR"
        ) from None


def size_limit() -> int:
    return settings.size("OPSDK_CACHE_SIZE", _DEFAULT_LIMIT)


def _private_folder() -> Path:
    """Code is loaded from here, so nobody else may be able to write to it.

    It raises PreconditionNotMetError for a folder that the user has chosen and can put right, and
    UnavailableError for any other that will not do.
    """
    root = location()
    folder = root / _FOLDER
    mistake = PreconditionNotMetError if os.environ.get("OPSDK_CACHE_DIR") else UnavailableError
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        outer, inner = root.stat().st_mode, folder.stat()
    except OSError as error:
        kind = mistake if isinstance(error, FileExistsError) else UnavailableError
        raise kind(f"cannot use {root} as the build cache ({error}); set OPSDK_CACHE_DIR") from None
    if inner.st_uid != os.geteuid():
        raise UnavailableError(f"the build cache {folder} is another user's; set OPSDK_CACHE_DIR")
    is_open = outer & stat.S_IWOTH and not outer & stat.S_ISVTX
    if is_open or inner.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise mistake(
            f"other users can write to the build cache {root if is_open else folder}; "
            "make it private with chmod 700, or set OPSDK_CACHE_DIR"
        )
    return _executable(folder)


def _executable(folder: Path) -> Path:
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise UnavailableError(f"no code can run from {folder} (noexec); set OPSDK_CACHE_DIR")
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
    warnings: str


def _key(recipe: Recipe) -> str:
    return hashlib.sha256(ascii(compiler.identity(recipe)).encode()).hexdigest()[:32]


def holds(recipe: Recipe) -> bool:
    """Whether what a recipe makes is in the cache."""
    try:
        return _look_up(_private_folder() / f"{_key(recipe)}.json") is not None
    except UnavailableError:
        return False


def mark(recipe: Recipe) -> None:
    """Mark a recipe's entry, until it is built anew. What that means is up to the caller."""
    with suppress(UnavailableError, OSError):
        (_private_folder() / f"{_key(recipe)}.mark").touch()


def is_marked(recipe: Recipe) -> bool:
    return holds(recipe) and (_private_folder() / f"{_key(recipe)}.mark").exists()


def fill(recipe: Recipe) -> None:
    with entry_for(recipe):
        pass


@contextmanager
def entry_for(recipe: Recipe) -> Iterator[Built]:
    """What a recipe makes, built now unless it is in the cache. It may go when the block ends."""
    key = _key(recipe)
    if built := _cached(recipe, f"{key}.json"):
        yield built
        return
    with _temporary_folder() as name:
        with failures.needing_room(os.path.dirname(name), _MAKE_ROOM):
            built = _build(recipe, _executable(Path(name)) / f"{key}.json")
        yield built


def _cached(recipe: Recipe, name: str) -> Built | None:
    """None if the cache neither has it nor can take it."""
    try:
        manifest = _private_folder() / name
    except UnavailableError:
        return None
    if built := _look_up(manifest):
        return built
    try:
        with failures.needing_room(location(), _MAKE_ROOM), _turn(manifest.with_suffix(".lock")):
            built = _look_up(manifest) or _build(recipe, manifest)
    except OSError as error:
        if error.errno in _READ_ONLY:
            return None
        raise
    with suppress(OSError):
        trim(keep=built.library)
    return built


def _temporary_folder() -> AbstractContextManager[str]:
    import tempfile  # Only a cold build pays for importing it.

    try:
        return tempfile.TemporaryDirectory(prefix="opsdk-", ignore_cleanup_errors=True)
    except OSError as error:
        raise PreconditionNotMetError(
            f"cannot write to the build cache, nor to a temporary folder ({error}); "
            "set OPSDK_CACHE_DIR to a folder that is writable and has room"
        ) from None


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
    return Built(library, record["inputs"], record.get("warnings", ""))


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
            except OSError:  # NFS and Lustre may have no locks.
                break
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)  # A forked child may hold the file open.


def _build(recipe: Recipe, manifest: Path) -> Built:
    import tempfile  # Only a cold build pays for importing it.

    with tempfile.TemporaryDirectory(prefix="build.", dir=manifest.parent) as name:
        folder, started = Path(name), os.stat(name).st_ctime_ns
        fresh, paths = compiler.build(recipe, folder)
        own, inputs = digest(fresh), {path: digest(path) for path in paths}
        library = manifest.with_name(f"{manifest.stem}-{own!s:.16}.so")
        draft = folder / "manifest"
        warnings = compiler.warnings_in(folder)
        record = {"library": library.name, "digest": own, "inputs": inputs, "warnings": warnings}
        draft.write_text(json.dumps(record))
        fresh.replace(library)
        manifest.with_suffix(".mark").unlink(missing_ok=True)
        # The digest of a file that was saved during the build may not be of what was compiled.
        if not any(_changed_between(path, started, draft.stat().st_ctime_ns) for path in inputs):
            draft.replace(manifest)
    return Built(library, inputs, warnings)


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
