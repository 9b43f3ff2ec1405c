"""Check the ops of a Python file, a module, an op pack's folder, or Paddle C++ sources."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import opsdk
from opsdk.call.op import Op
from opsdk.cli.importing import import_target, ops_in, packages_in
from opsdk.cli.output import add_json_option, print_json, progress_bar, stdout_reserved
from opsdk.errors import NotFoundError
from opsdk.testing import CheckError, Report, check_op
from opsdk.testing.op.check import SKIPPABLE

_CXX = (".cc", ".cpp", ".cxx", ".cu")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="+",
        metavar="FILE_OR_MODULE",
        help="C++ files are built together; opsdk.ops stands for every published op",
    )
    for name, example in ("op", "tile"), ("device", "npu"), ("dtype", "float16"), ("case", "3x5"):
        parser.add_argument(
            f"--{name}",
            action="append",
            help=f"only this {name}, such as {example}; may be repeated",
        )
    parser.add_argument(
        "--skip", action="append", default=[], choices=SKIPPABLE, help="do not look for this"
    )
    parser.add_argument(
        "--timeout", type=float, default=60.0, help="seconds after which a step is taken to hang"
    )
    add_json_option(parser)


def _modules(targets: Sequence[str]) -> Iterator[ModuleType]:
    sources = [target for target in targets if target.endswith(_CXX)]
    if sources:
        yield opsdk.load("checked", sources)
    for target in targets:
        if target not in sources:
            packages = [str(each) for each in packages_in(Path(target))]
            yield from map(import_target, packages or [target])


def _chosen_ops(targets: Sequence[str], names: Sequence[str] | None) -> list[Op]:
    """By default, all but grad ops, which are checked with their forward ops."""
    ops = list(dict.fromkeys(op for module in _modules(targets) for op in ops_in(module)))
    if not ops:
        raise NotFoundError(f"there is no op in {', '.join(targets)}; Build() one at its top level")
    if not names:
        return [op for op in ops if not any(other.grad_op is op for other in ops)]
    present = [op.name for op in ops]
    for name in names:
        if name not in present:
            raise NotFoundError(f"there is no op {name!r}; there are {', '.join(present)}")
    return [op for op in ops if op.name in names]


def _check(op: Op, options: argparse.Namespace) -> Report:
    with stdout_reserved(), progress_bar() as progress:
        try:
            return check_op(
                op,
                devices=options.device,
                dtypes=options.dtype,
                cases=options.case,
                skip=options.skip,
                timeout=options.timeout,
                progress=progress,
            )
        except CheckError as error:
            return error.report


def run(options: argparse.Namespace) -> int:
    with stdout_reserved():
        ops = _chosen_ops(options.targets, options.op)
    reports = []
    for op in ops:
        reports.append(_check(op, options))
        if not options.json:
            print(reports[-1], end="\n\n", flush=True)
    failed = [report.op for report in reports if not report.ok]
    if options.json:
        print_json({"ok": not failed, "ops": [report.to_json() for report in reports]})
    else:
        which = f"; failed: {', '.join(failed)}" if failed else ""
        print(f"{len(reports) - len(failed)} of {len(reports)} ops passed{which}")
    return 1 if failed else 0
