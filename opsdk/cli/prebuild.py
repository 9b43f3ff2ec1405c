"""Compile an op pack's C kernels into its package, so that its wheel needs no compiler."""

import argparse
import sys
from pathlib import Path

from opsdk.cli.output import add_json_option, print_json, print_table
from opsdk.errors import NotFoundError
from opsdk.native import prebuilt
from opsdk.native.ahead_of_time import ops_of, prebuild


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the pack's project folder, or its package")
    add_json_option(parser)


def _packages(folder: Path) -> list[Path]:
    for pattern in "__init__.py", "src/*/__init__.py", "*/__init__.py":
        found = [
            file.parent for file in sorted(folder.glob(pattern)) if file.parent.name != "tests"
        ]
        if found:
            return found
    raise NotFoundError(f"there is no Python package in {folder}")


def run(options: argparse.Namespace) -> int:
    counts = {}
    for package in _packages(options.folder.resolve()):
        sys.path.insert(0, str(package.parent))  # Ahead of any installed copy.
        current: set[Path] = set()
        for op in ops_of(package.name):
            if written := list(prebuild(op, package)):
                counts[op.name] = sum(file.suffix == ".so" for file in written)
                current.update(written)
        for file in package.rglob(f"{prebuilt.FOLDER}/*"):
            if file not in current and file.suffix in (".so", ".json"):
                file.unlink()
    if not counts:
        raise NotFoundError(
            f"no op at the top level of a module in {options.folder} has a C kernel"
        )
    if options.json:
        print_json(counts)
    else:
        print_table(["Op", "Libraries"], counts.items())
    return 0
