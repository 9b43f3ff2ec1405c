"""Show which dtypes each published op has on each kind of device."""

import argparse

import opsdk
from opsdk.cli.output import add_json_option, print_json, print_table
from opsdk.declare.kernel import supported_dtypes
from opsdk.dtypes import ALL, DTypeSet
from opsdk.errors import NotFoundError
from opsdk.plugin.discovery import catalog


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="OP", help="only these ops")
    add_json_option(parser)


def _summary(dtypes: DTypeSet) -> str:
    missing = ALL - dtypes
    if len(missing) < len(dtypes):
        return f"all but {missing}" if missing else "all"
    return str(dtypes) or "none"


def run(options: argparse.Namespace) -> int:
    ops = catalog().ops
    for name in options.names:
        if name not in ops:
            raise NotFoundError(f"no plugin publishes an op {name!r}; there are {', '.join(ops)}")
    kinds = {device.kind: device for device in opsdk.devices() if device.index == 0}
    support = {
        name: {kind: supported_dtypes(ops[name].kernels, device) for kind, device in kinds.items()}
        for name in options.names or sorted(ops)
    }
    if options.json:
        print_json({name: {kind: row[kind].names for kind in row} for name, row in support.items()})
    else:
        rows = ([name, *map(_summary, row.values())] for name, row in support.items())
        print_table(["Op", *kinds], rows)
    return 0
