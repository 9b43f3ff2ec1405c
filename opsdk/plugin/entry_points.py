"""Reading one group of entry points from the distributions on `sys.path`.

`importlib.metadata` gives the same answer, but importing it and letting it parse every distribution
takes as long as compiling a small kernel, and each process would pay that before its first call.
"""

import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple


class EntryPoint(NamedTuple):
    name: str
    value: str
    distribution: str

    def load(self) -> object:
        module, _, attribute = self.value.partition("[")[0].partition(":")
        names = filter(None, attribute.strip().split("."))
        return reduce(getattr, names, importlib.import_module(module.strip()))


def _metadata_folders() -> dict[str, str]:
    """By distribution. As for a module, the first on the path hides the rest."""
    folders: dict[str, str] = {}
    for directory in sys.path:
        with suppress(OSError):
            for entry in os.listdir(directory or "."):
                if entry.endswith((".dist-info", ".egg-info")):
                    name = entry.rpartition(".")[0].partition("-")[0].lower().replace(".", "_")
                    folders.setdefault(name, os.path.join(directory, entry))
    return folders


def entry_points(group: str) -> Iterator[EntryPoint]:
    for distribution, folder in _metadata_folders().items():
        try:
            with open(f"{folder}/entry_points.txt", "rb", buffering=0) as file:
                text = file.read().decode(errors="replace")
        except OSError:
            continue
        if f"[{group}]" not in text:
            continue
        for section in re.split(r"^\s*\[", text, flags=re.MULTILINE):
            heading, *lines = section.splitlines() or [""]
            for line in lines if heading.strip() == f"{group}]" else ():
                name, equals, value = map(str.strip, line.partition("="))
                if equals and not name.startswith(("#", ";")):
                    yield EntryPoint(name, value, distribution)
