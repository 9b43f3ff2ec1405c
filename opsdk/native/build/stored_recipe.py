"""A recipe as plain data that holds its files, so that a pickled op builds on another machine."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opsdk.errors import NotFoundError
from opsdk.native.build import failures
from opsdk.native.build.recipe import Recipe, Source

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)


def describe_recipe(recipe: Recipe) -> dict[str, Any]:
    on_disk = [source.path for source in recipe.sources if source.text is None]
    return {
        "sources": [(source.path, source.text) for source in recipe.sources],
        "files": with_headers(on_disk, recipe.include_dirs),
        "include_dirs": list(recipe.include_dirs),
        "flags": list(recipe.flags),
        "library_dirs": list(recipe.library_dirs),
        "libraries": list(recipe.libraries),
    }


def recipe_contents(stored: Mapping[str, Any]) -> object:
    """Return what a described recipe builds, wherever its files lie."""
    texts = [text for _, text in stored["sources"]]
    libraries = list(map(os.path.basename, stored["libraries"]))
    return texts, list(stored["files"].values()), stored["flags"], libraries


def restore_recipe(stored: Mapping[str, Any]) -> Recipe:
    """Where this machine has the very same files, they are used, and so is its build cache."""
    files, folders = stored["files"], stored["include_dirs"]
    root = ""
    if any(_read(path) != content for path, content in files.items()):
        with failures.needing_room("the temporary folder", "free some space, or set TMPDIR"):
            root = _unpack(files, folders)
        folders = [*(root + folder for folder in folders), *folders]
    return Recipe(
        tuple(Source(root * (text is None) + path, text) for path, text in stored["sources"]),
        tuple(folders),
        tuple(stored["flags"]),
        tuple(stored["library_dirs"]),
        tuple(stored["libraries"]),
    )


def _read(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None


def with_headers(sources: Iterable[str], include_dirs: Iterable[str]) -> dict[str, bytes]:
    """The sources, and the headers that they name which lie beside them or in `include_dirs`."""
    files: dict[str, bytes] = {}
    pending = list(sources)
    while pending:
        if (path := pending.pop()) in files:
            continue
        if (content := _read(path)) is None:
            raise NotFoundError(f"its source file {path} cannot be read")
        files[path] = content
        for name in map(os.fsdecode, _INCLUDE.findall(content)):
            folders = os.path.dirname(path), *include_dirs
            candidates = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            pending += filter(os.path.isfile, candidates)
    return files


@cache
def _scratch() -> "TemporaryDirectory[str]":
    import tempfile  # `import opsdk` should not pay for it.

    return tempfile.TemporaryDirectory(prefix="opsdk-sources-")


def _unpack(files: Mapping[str, bytes], folders: Iterable[str]) -> str:
    """Lay the files out as they were, under a root that lasts as long as the process."""
    root = os.path.join(_scratch().name, os.urandom(8).hex())
    for folder in (*folders, *map(os.path.dirname, files)):
        os.makedirs(root + os.path.abspath(folder), exist_ok=True)
    for path, content in files.items():
        Path(root + os.path.abspath(path)).write_bytes(content)
    return root
