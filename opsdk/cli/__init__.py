"""The `opsdk` command. Each subcommand is a module with `configure(parser)` and `run(options)`."""

import argparse
import os
import sys
from collections.abc import Sequence

import opsdk
from opsdk.cli import cache, check, conformance, info, new, ops, prebuild
from opsdk.errors import OpError

COMMANDS = {
    "info": info,
    "ops": ops,
    "check": check,
    "conformance": conformance,
    "new": new,
    "prebuild": prebuild,
    "cache": cache,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="opsdk", description=opsdk.__doc__)
    parser.add_argument("--version", action="version", version=f"opsdk {opsdk.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(arguments)
    try:
        status: int = COMMANDS[options.command].run(options)
    except OpError as error:
        print(f"opsdk {options.command}: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
