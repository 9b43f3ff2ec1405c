"""The commands that check ops and backends: `check` and `conformance`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import opsdk
from opsdk.call.op import Op
from opsdk.cli.importing import import_target, ops_in, packages_in
from opsdk.cli.output import print_json, progress_bar, stdout_reserved
from opsdk.errors import NotFoundError
from opsdk.testing import CheckError, ConformanceError, Report, check_op, conformance

_CXX = (".cc", ".cpp", ".cxx", ".cu")


def _modules(targets: Sequence[str]) -> Iterator[ModuleType]:
    sources = [target for target in targets if target.endswith(_CXX)]
    if sources:
        yield opsdk.load("checked", sources)
    for target in targets:
        if target not in sources:
            packages = [str(each) for each in packages_in(Path(target))]
            yield from map(import_target, packages or [target])


def chosen_ops(targets: Sequence[str], names: Sequence[str] | None) -> list[Op]:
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


def _check(op: Op, options: Namespace) -> Report:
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


def check_ops(options: Namespace) -> int:
    """Check the ops of a Python file, a module, an op pack's folder, or Paddle C++ sources."""
    with stdout_reserved():
        ops = chosen_ops(options.targets, options.op)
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


def check_backend(options: Namespace) -> int:
    """Check a device's backend against the runtime contract and every published op."""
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
