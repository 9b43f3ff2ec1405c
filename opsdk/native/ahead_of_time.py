"""Compiling a package's C kernels for every call that can be foreseen."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from opsdk.core.arguments import adapt
from opsdk.core.op import Op
from opsdk.core.plan import specs_of
from opsdk.dtypes import DType
from opsdk.errors import CompileError, NotFoundError, named_errors
from opsdk.native import prebuilt
from opsdk.native.codegen import Types
from opsdk.native.compiled import CKernel
from opsdk.runtime.call import Spec, flatten, map_slot, members


def _ops_of(package: str) -> list[Op]:
    """The ops that importing a package has defined in its modules, and their grad ops."""
    modules = [each for name, each in sys.modules.items() if f"{name}.".startswith(f"{package}.")]
    found: dict[Op, None] = {}
    for module in modules:
        for value in vars(module).values():
            while isinstance(value, Op):
                found[value] = None
                value = value.grad_op
    return list(found)


def _plain_calls(op: Op, dtype: DType) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """One-element tensors of one dtype, with each Optional present and absent."""
    choices = []
    for slot in op.schema.inputs:
        array = np.array([0, 1]) if slot.lod else np.ones(1, dtype)
        choices.append([[array] if slot.vec else array, *[None] * slot.optional])
    attrs: dict[str, Any] = {
        attr.name: [] if attr.is_list else attr.scalar()
        for attr in op.schema.attrs
        if attr.default is None
    }
    for inputs in itertools.product(*choices):
        yield list(inputs), attrs


def _types(op: Op, inputs: list[Any], attrs: list[Any], lead: int | None) -> Types:
    outputs = op.declaration.inference(inputs, attrs, lead)
    leaders = flatten(outputs) if lead is None else members(inputs[lead])
    return Types.of(leaders[0].dtype, inputs, outputs)


def _narrowed(spec: Spec) -> Spec:
    return spec._replace(dtype=np.dtype(np.int32)) if spec.dtype == np.int64 else spec


def _foreseen(op: Op, dtype: DType) -> Iterator[tuple[Types, bool]]:
    """The dtypes in the op's examples, or else in plain calls, and whether each must build."""
    examples, schema = op.declaration.examples, op.schema
    calls = examples(np.random.default_rng(0), dtype) if examples else _plain_calls(op, dtype)
    for args, kwargs in calls:
        given, attrs, _ = op._bind(args, kwargs)
        arguments, attrs = adapt(schema, given, None), schema.coerced(attrs)
        inputs = specs_of(arguments.inputs)
        try:
            yield _types(op, inputs, attrs, arguments.lead), True
        except Exception as error:
            raise NotFoundError(
                f"cannot tell what to build for {dtype}, as inference refused a call ({error}); "
                "give the op valid calls with SetExamplesFn"
            ) from error
        if dtype != np.int64:  # Indices that are int64 in NumPy and PyTorch are int32 in JAX.
            pairs = zip(schema.inputs, inputs, strict=True)
            narrow = [each if slot.lod else map_slot(_narrowed, each) for slot, each in pairs]
            with suppress(Exception):  # The op need not take them.
                yield _types(op, narrow, attrs, arguments.lead), False


def _store(op: Op, root: Path) -> Iterator[tuple[Types, list[Path]]]:
    """Store the libraries of those C kernels that lie under `root`, and yield their files."""
    schema = op.schema
    for registration in op.declaration.kernels:
        kernel = registration.kernel
        if not (isinstance(kernel, CKernel) and kernel.home.is_relative_to(root)):
            continue
        stored = []
        foreseen = (each for dtype in registration.dtypes for each in _foreseen(op, dtype))
        for types, is_required in foreseen:
            if (identity := kernel.identity(schema, types)) in stored:
                continue
            try:
                files = prebuilt.store(kernel.home, identity, kernel.build_recipe(schema, types))
            except CompileError as error:
                if not is_required:
                    continue
                raise CompileError(
                    f"{kernel} did not build for ({types.of_inputs(schema)}):\n{error}\n"
                    "If its inputs have other dtypes, show them in SetExamplesFn."
                ) from None
            stored.append(identity)
            yield types, files


def prebuild(package: str, root: Path) -> dict[str, list[str]]:
    """Bring an imported package's libraries up to date. Return the calls that each op has."""
    built: dict[str, list[str]] = {}
    current: set[Path] = set()
    for op in _ops_of(package):
        with named_errors(op.name):
            for types, files in _store(op, root):
                built.setdefault(op.name, []).append(types.of_inputs(op.schema))
                current.update(files)
    for file in root.rglob(f"{prebuilt.FOLDER}/*"):
        if file not in current and file.suffix in (".so", ".json"):
            file.unlink()
    if built:
        prebuilt.list_sources(root)
    return built
