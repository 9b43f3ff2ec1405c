"""Compiling a package's C kernels for every call that can be foreseen."""

import importlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from opsdk.core.arguments import adapt
from opsdk.core.op import Op
from opsdk.core.plan import specs_of
from opsdk.dtypes import DType
from opsdk.errors import NotFoundError, named_errors
from opsdk.native import prebuilt
from opsdk.native.codegen import Types
from opsdk.native.compiled import CKernel
from opsdk.runtime.call import flatten, members


def ops_of(package: str) -> list[Op]:
    """The ops that importing a package defines in its modules, and their grad ops."""
    importlib.import_module(package)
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


def _foreseen(op: Op, dtype: DType) -> Iterator[Types]:
    """The dtypes in the op's examples, or else in plain calls."""
    examples, schema = op.declaration.examples, op.schema
    calls = examples(np.random.default_rng(0), dtype) if examples else _plain_calls(op, dtype)
    for args, kwargs in calls:
        given, attrs, _ = op._bind(args, kwargs)
        arguments = adapt(schema, given, None)
        attrs = schema.coerced(attrs)
        inputs = specs_of(arguments.inputs)
        try:
            outputs = op.declaration.inference(inputs, attrs, arguments.lead)
        except Exception as error:
            raise NotFoundError(
                f"cannot tell what to build for {dtype}, as inference refused a call ({error}); "
                "give the op valid calls with SetExamplesFn"
            ) from error
        leaders = flatten(outputs) if arguments.lead is None else members(inputs[arguments.lead])
        yield Types.of(leaders[0].dtype, inputs, outputs)


def prebuild(op: Op, root: Path) -> Iterator[Path]:
    """Store the libraries of those C kernels that lie under `root`, and yield each file written."""
    for registration in op.declaration.kernels:
        kernel = registration.kernel
        if not (isinstance(kernel, CKernel) and kernel.home.is_relative_to(root)):
            continue
        with named_errors(op.name):
            foreseen = (types for dtype in registration.dtypes for types in _foreseen(op, dtype))
            distinct = {repr(kernel.identity(op.schema, types)): types for types in foreseen}
        for types in distinct.values():
            with named_errors(f"{op.name} for {types.dtype}"):
                identity = kernel.identity(op.schema, types)
                yield from prebuilt.store(
                    kernel.home, identity, kernel.build_recipe(op.schema, types)
                )
