"""Compiling a package's C kernels for the calls that its ops can be expected to get."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opsdk.call.op import Op, grad_chain
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import ALL, DType, DTypeSet
from opsdk.errors import CompileError, NotFoundError, UnimplementedError, named_errors
from opsdk.native.build import failures, prebuilt
from opsdk.native.codegen import Types
from opsdk.native.compiled import CKernel
from opsdk.native.rows import input_dtype
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import NUMBER_TYPES, Number
from opsdk.runtime.shapes import Shaped, Spec

_DERIVED_ORDERS = 2
_ROW_SIZE = 4  # It leaves something to a shape function that divides it.


class _Expected(NamedTuple):
    plan: Plan
    attrs: Sequence[AttrValue]
    is_certain: bool
    """Whether the op is known to take this call. If not, it is no error if it does not compile."""


def prebuild(ops: Sequence[Op], root: Path) -> dict[str, list[str]]:
    """Bring the libraries of the package at `root` up to date. Return each op's calls."""
    forward = [op for op in ops if not any(other.grad_op is op for other in ops)]
    wanted = [op for op in forward if _needs_building(op, root)]
    built: dict[str, list[str]] = {}
    current: set[Path] = set()
    with failures.needing_room(root), prebuilt.listing_sources(root) if wanted else nullcontext():
        for op, calls in itertools.chain.from_iterable(map(_with_grad_ops, wanted)):
            with named_errors(op.name):
                for dtypes, files in _store(op, calls, root):
                    built.setdefault(op.name, []).append(dtypes)
                    current.update(files)
        for file in root.rglob(f"{prebuilt.FOLDER}/*"):
            if file not in current and file.suffix in (".so", ".json"):
                file.unlink()
    return built


def likely_plans(op: Op, dtype: DType, orders: int) -> Iterator[tuple[Op, list[Plan]]]:
    """Yield an op and its grad ops, each with the plans that would be prebuilt for a dtype."""
    for each, calls in _with_grad_ops(op, DTypeSet([dtype]), orders):
        yield each, [call.plan for call in calls]


def _kernels(op: Op, root: Path) -> Iterator[tuple[CKernel, DTypeSet]]:
    """CUDA is left out: its library is linked to the simulator of one installation."""
    for each in op.declaration.kernels:
        if "cu" in each.kernel.formats:
            continue
        if isinstance(each.kernel, CKernel) and each.kernel.home.is_relative_to(root):
            yield each.kernel, each.dtypes


def _needs_building(op: Op, root: Path) -> bool:
    return any(any(_kernels(each, root)) for each in grad_chain(op))


def _store(op: Op, calls: Sequence[_Expected], root: Path) -> Iterator[tuple[str, list[Path]]]:
    """Store the libraries for these calls, and yield each one's dtypes and files."""
    for kernel, dtypes in _kernels(op, root):
        stored = []
        for plan, _, is_certain in calls:
            types = Types.of(plan.dtype, plan.inputs, plan.outputs)
            identity = kernel.identity(op.schema, types)
            if identity in stored or plan.dtype not in dtypes:
                continue
            revision = kernel.revision(op.schema, types)
            store = partial(prebuilt.store, kernel.home, identity, revision=revision)
            try:
                files = kernel.build(op.schema, types, store)
            except UnimplementedError:  # Such a call is refused, with a compiler or without.
                continue
            except CompileError as error:
                if not is_certain:
                    continue
                advice = "If its inputs have other dtypes, show them in SetExamplesFn."
                raise CompileError(f"{error}\n{advice}") from None
            stored.append(identity)
            yield types.of_inputs(op.schema), files


def _with_grad_ops(
    first: Op, dtypes: DTypeSet = ALL, orders: int = _DERIVED_ORDERS
) -> Iterator[tuple[Op, list[_Expected]]]:
    """Yield an op with its own calls, and then each grad op with the calls that follow."""
    with named_errors(first.name):
        calls = list(_own_calls(first, dtypes))
    yield first, calls
    for primal, op in itertools.pairwise(grad_chain(first, derived=orders)):
        gradient = primal.declaration.gradient
        assert gradient is not None
        forward = [each for each in calls if each.plan.dtype.kind not in "biu"]
        with named_errors(op.name):
            calls = list(_own_calls(op, dtypes)) if op.declaration.examples else []
            for plan, attrs, is_certain in forward:
                outputs = plan.outputs.map(lambda it: Spec(it.dtype, tuple(map(abs, it.shape))))
                inputs = gradient.gather(plan.inputs, outputs, outputs)
                # With examples of its own, a grad op can do without this call.
                with suppress(NotFoundError) if op.declaration.examples else nullcontext():
                    calls.append(_expect(op, inputs, gradient.gather_attrs(attrs), is_certain))
        yield op, calls


def _own_calls(op: Op, dtypes: DTypeSet) -> Iterator[_Expected]:
    examples = op.declaration.examples
    listed = DTypeSet(name for each in op.declaration.kernels for name in each.dtypes.names)
    for dtype in (listed or ALL) & dtypes:
        calls = examples(np.random.default_rng(0), dtype) if examples else _plain_calls(op, dtype)
        for args, kwargs in calls:
            arguments = op.bind(args, kwargs)
            yield _expect(op, arguments.operands, arguments.attrs, is_certain=True)
            if dtype != np.int64:  # Indices that are int64 in NumPy and PyTorch are int32 in JAX.
                with suppress(NotFoundError):
                    narrow = _narrowed(op, arguments.operands)
                    yield _expect(op, narrow, arguments.attrs, is_certain=False)


def _plain_calls(op: Op, dtype: DType) -> Iterator[tuple[Sequence[object], dict[str, object]]]:
    """Yield calls on one element or one row, with each Optional present and absent."""
    choices = []
    rows = op.declaration.inference.rows
    for index, slot in enumerate(op.schema.inputs):
        shape = rows.row_shapes(dict.fromkeys(rows.names, _ROW_SIZE))[index] if rows else (1,)
        own = input_dtype(op.declaration, index, dtype)
        array = np.array([0, 1]) if slot.lod else np.ones(shape, own)
        choices.append([[array] if slot.vec else array, *[None] * slot.optional])
    required = [attr for attr in op.schema.attrs if attr.default is None]
    for inputs in itertools.product(*choices):
        yield inputs, {attr.name: [] if attr.is_list else attr.scalar() for attr in required}


def _narrowed(op: Op, operands: Flat[Shaped | Number]) -> Flat[Shaped | Number]:
    def narrowed(operand: Shaped | Number, index: int) -> Shaped | Number:
        is_fixed = index in op.schema.fixed_dtypes
        if is_fixed or isinstance(operand, NUMBER_TYPES) or operand.dtype != np.int64:
            return operand
        return Spec(np.dtype(np.int32), operand.shape)

    return Flat(operands.slots, list(map(narrowed, operands.tensors, operands.owners())))


def _expect(
    op: Op, operands: Flat[Shaped | Number], attrs: Sequence[AttrValue], is_certain: bool
) -> _Expected:
    try:
        plan = op.plan(Signature.of(op.declaration, lookup.host(), operands, attrs))
    except Exception as error:
        raise NotFoundError(
            f"cannot tell what to build, as inference refused a call ({error}); "
            "give the op valid calls with SetExamplesFn"
        ) from error
    return _Expected(plan, attrs, is_certain)
