"""Compile an op pack's C kernels into its package, so that its wheel needs no compiler."""

import argparse
from pathlib import Path

from opsdk.cli.importing import import_target, ops_in, packages_in
from opsdk.cli.output import add_json_option, print_json, print_table, stdout_reserved
from opsdk.errors import NotFoundError
from opsdk.prebuild import prebuild


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the pack's project folder, or its package")
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    packages = packages_in(options.folder.resolve())
    if not packages:
        raise NotFoundError(f"there is no Python package in {options.folder}")
    built: dict[str, list[str]] = {}
    with stdout_reserved():
        for package in packages:
            built |= prebuild(ops_in(import_target(str(package))), package)
    if not built:
        raise NotFoundError(f"no op in {options.folder} has a C kernel")
    if options.json:
        print_json(built)
    else:
        print_table(["Op", "Built for"], ((op, each) for op in built for each in built[op]))
        print("\nAny other call needs a compiler. To cover one, add it to the op's SetExamplesFn.")
    return 0
