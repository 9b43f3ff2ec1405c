"""Compiling a package's C kernels for every call that can be foreseen."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

from opsdk.call.op import Op
from opsdk.dtypes import DTypeSet
from opsdk.errors import CompileError, named_errors
from opsdk.native.build import prebuilt
from opsdk.native.compiled import CKernel
from opsdk.native.foresight import Foreseen, foresee


def _kernels(op: Op, root: Path) -> Iterator[tuple[CKernel, DTypeSet]]:
    for each in op.declaration.kernels:
        if isinstance(each.kernel, CKernel) and each.kernel.home.is_relative_to(root):
            yield each.kernel, each.dtypes


def _needs_building(op: Op | None, root: Path) -> bool:
    return op is not None and (any(_kernels(op, root)) or _needs_building(op.grad_op, root))


def _store(op: Op, calls: Sequence[Foreseen], root: Path) -> Iterator[tuple[str, list[Path]]]:
    """Store the libraries for these calls, and yield each one's dtypes and files."""
    for kernel, dtypes in _kernels(op, root):
        stored = []
        for call in calls:
            identity = kernel.identity(op.schema, call.types)
            if identity in stored or call.types.dtype not in dtypes:
                continue
            store = partial(prebuilt.store, kernel.home, identity)
            try:
                files = kernel.build(op.schema, call.types, store)
            except CompileError as error:
                if not call.is_certain:
                    continue
                advice = "If its inputs have other dtypes, show them in SetExamplesFn."
                raise CompileError(f"{error}\n{advice}") from None
            stored.append(identity)
            yield call.types.of_inputs(op.schema), files


def prebuild(ops: Sequence[Op], root: Path) -> dict[str, list[str]]:
    """Bring the libraries of the package at `root` up to date. Return each op's calls."""
    forward = [op for op in ops if not any(other.grad_op is op for other in ops)]
    wanted = [op for op in forward if _needs_building(op, root)]
    built: dict[str, list[str]] = {}
    current: set[Path] = set()
    with prebuilt.listing_sources(root) if wanted else nullcontext():
        for op, calls in chain.from_iterable(map(foresee, wanted)):
            with named_errors(op.name):
                for signature, files in _store(op, calls, root):
                    built.setdefault(op.name, []).append(signature)
                    current.update(files)
        for file in root.rglob(f"{prebuilt.FOLDER}/*"):
            if file not in current and file.suffix in (".so", ".json"):
                file.unlink()
    return built
