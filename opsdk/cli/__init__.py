"""The `opsdk` command line. Each command is a function, whose docstring is its help."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import opsdk
from opsdk.cli import checks, projects, reports, source
from opsdk.errors import OpError
from opsdk.testing.op.check import SKIPPABLE

COMMANDS = {
    "info": reports.show_info,
    "ops": reports.show_ops,
    "show": source.show_source,
    "check": checks.check_ops,
    "conformance": checks.check_backend,
    "new": projects.start_project,
    "prebuild": projects.prebuild_pack,
    "cache": reports.manage_cache,
}


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="opsdk", description=opsdk.__doc__)
    parser.add_argument("--version", action="version", version=f"opsdk {opsdk.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    info, ops, show, check, conformance, new, prebuild, cache = (
        commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        for name, run in COMMANDS.items()
    )
    ops.add_argument("names", nargs="*", metavar="OP", help="only these ops")
    show.add_argument("target", metavar="OP_OR_FILE", help="a published op, a file or a module")
    show.add_argument("--op", action="append", help="only this op of a file; may be repeated")
    show.add_argument("--dtype", help="by default float32, or else the first that the op has")
    show.add_argument(
        "--grad", action="count", default=0, help="show the grad op; repeat it for a higher order"
    )
    check.add_argument(
        "targets",
        nargs="+",
        metavar="FILE_OR_MODULE",
        help="C++ files are built together; opsdk.ops stands for every published op",
    )
    for name, example in ("op", "tile"), ("device", "npu"), ("dtype", "float16"), ("case", "3x5"):
        check.add_argument(
            f"--{name}",
            action="append",
            help=f"only this {name}, such as {example}; may be repeated",
        )
    check.add_argument(
        "--skip", action="append", default=[], choices=SKIPPABLE, help="do not look for this"
    )
    conformance.add_argument("device", metavar="DEVICE", help="such as npu or npu:1")
    conformance.add_argument(
        "--only",
        action="append",
        metavar="CHECK",
        help="runtime, ops, or one check such as ops.tile; may be repeated",
    )
    new.add_argument("kind", choices=["op", "backend"])
    new.add_argument("name", metavar="NAME", help="of the op or the device, and of the folder")
    prebuild.add_argument("folder", type=Path, help="the pack's project folder, or its package")
    cache.add_argument(
        "action",
        nargs="?",
        choices=["info", "trim", "clear"],
        default="info",
        help="trim removes the least recently used entries beyond OPSDK_CACHE_SIZE",
    )
    for each in check, conformance:
        each.add_argument(
            "--timeout",
            type=float,
            default=60.0,
            help="seconds after which a step is taken to hang",
        )
    for each in info, ops, check, conformance, prebuild, cache:
        each.add_argument("--json", action="store_true", help="print JSON in place of tables")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return COMMANDS[options.command](options)
    except OpError as error:
        print(f"opsdk {options.command}: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
