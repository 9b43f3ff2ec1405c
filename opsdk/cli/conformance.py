"""Check a device's backend against the runtime contract and every published op."""

import argparse

from opsdk.cli.output import add_json_option, print_json, progress_bar, stdout_reserved
from opsdk.testing import ConformanceError, conformance


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE", help="such as npu or npu:1")
    parser.add_argument(
        "--only",
        action="append",
        metavar="CHECK",
        help="runtime, ops, or one check such as ops.tile; may be repeated",
    )
    parser.add_argument(
        "--timeout", type=float, default=60.0, help="seconds after which a step is taken to hang"
    )
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    with stdout_reserved(), progress_bar() as progress:
        try:
            report = conformance(
                options.device, options.only, timeout=options.timeout, progress=progress
            )
        except ConformanceError as error:
            report = error.report
    if options.json:
        print_json(report.to_json())
    else:
        print(report)
    return 0 if report.ok else 1
