"""`opsdk.as_ufunc`. NumPy does the iterating, and each of its inner loops is a call of the op."""

import copyreg
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from opsdk import _call
from opsdk.call.op import Op, outputs_of
from opsdk.call.plan import Plan
from opsdk.call.signature import Signature
from opsdk.declare.attrs import AttrValue
from opsdk.declare.inference import infer_fn
from opsdk.declare.kernel import Registration, select
from opsdk.declare.rows import Core, RowSignature
from opsdk.dtypes import ALL, DType, HostArray, as_dtype
from opsdk.errors import InvalidTypeError, OpError, UnimplementedError, named_errors
from opsdk.native.rows import TracedKernel
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat
from opsdk.runtime.numbers import kind_rank
from opsdk.runtime.shapes import Shape, Spec

_INDEX = as_dtype("int64")


def as_ufunc(op: Op, /, **bound: object) -> np.ufunc:
    """Return a NumPy ufunc for an `elementwise` op, or a gufunc for a `rowwise` one.

    It takes the op's inputs. Give the attrs here, and None for an Optional input to leave out.

    ```python
    opsdk.as_ufunc(leaky_relu, alpha=0.1)(x, where=mask, out=x)
    ```
    """
    if not isinstance(op, Op):
        raise InvalidTypeError(f"as_ufunc takes an op, received {op!r:.60}")
    with named_errors(op.name):
        loop = _Loop(op, bound)
        signature = str(loop.rows) if any((*loop.rows.inputs, *loop.rows.outputs)) else None
        numbers = bytes(it.num for row in loop.dtypes if all(map(_is_numpys, row)) for it in row)
        counts = len(loop.rows.inputs), len(loop.rows.outputs)
        doc = inspect.cleandoc(op.declaration.doc or f"The op {op.name}, as a ufunc.")
        return _call.new_ufunc(loop, op.name, doc, signature, numbers, loop.dtypes, *counts)


def _is_numpys(dtype: DType) -> bool:
    return dtype.name != "bfloat16"


class _Runs(Op):
    """An op for runs of rows, without its author's shape function, which is for whole arrays."""

    def __init__(self, op: Op, loop: "_Loop") -> None:
        inference = op.declaration.inference
        is_free = inference.rows and inference.rows.free_names
        shape_fn = infer_fn(loop.output_shapes, op.schema, "as_ufunc") if is_free else None
        super().__init__(replace(op.declaration, inference=replace(inference, shape_fn=shape_fn)))
        self._op = op

    @property
    def kernels(self) -> Sequence[Registration]:
        return self._op.kernels


class _Loop:
    def __init__(self, op: Op, bound: Mapping[str, object]) -> None:
        self.op, self.bound = op, dict(bound)
        self._kernels = _host_kernels(op)
        self._attrs = _attrs(op, bound)
        self._slots = Flat.of(None if it.name in bound else it for it in op.schema.inputs).slots
        self._runs = _Runs(op, self)
        self._fills = op.schema.takes_out and not op.schema.has_inplace
        self._row_shapes = lru_cache(maxsize=64)(self._row_shapes_for)

        schema = op.schema
        self._whole = next(iter(self._kernels.values())).rows or RowSignature(
            ((),) * len(schema.inputs), ((),) * len(schema.outputs)
        )
        self._cores = tuple(self._whole.inputs[at] for at in Flat(self._slots, ()).owners())
        plans = self._plans()
        self._output_slots = plans[0].outputs.slots
        outputs = tuple(self._whole.outputs[at] for at in plans[0].outputs.owners())
        self.rows = RowSignature(self._cores, outputs)
        rows = ((*it.inputs.tensors, *it.outputs.tensors) for it in plans)
        self.dtypes = tuple(dict.fromkeys(tuple(spec.dtype for spec in row) for row in rows))

    def __call__(self, *views: HostArray) -> None:
        count = len(self._cores)
        inputs, outputs = Flat(self._slots, views[:count]), Flat(self._output_slots, views[count:])
        if self._fills:
            self._runs(*inputs.nested(), *self._attrs, out=outputs.result())
            return
        made = self._runs(*inputs.map(np.copy).nested(), *self._attrs)
        for target, output in zip(outputs.tensors, outputs_of(self.op, made).tensors, strict=True):
            np.copyto(target, output)

    def completed(self, sizes: Sequence[int]) -> list[int]:
        """Return the core sizes, in NumPy's order, if the op accepts those of the inputs."""
        cores = (*self.rows.inputs, *self.rows.outputs)
        known = dict(zip(dict.fromkeys(it for core in cores for it in core), sizes, strict=True))
        shapes = self._row_shapes(tuple(tuple(map(known.__getitem__, it)) for it in self._cores))
        for core, shape in zip(self.rows.outputs, shapes.tensors, strict=True):
            known |= {name: n for name, n in zip(core, shape, strict=True) if known[name] < 0}
        return list(known.values())

    def output_shapes(self, *shapes: Shape | None) -> list[Shape | None]:
        given = [shape for shape in shapes if shape is not None]
        if not given[0][: len(given[0]) - len(self._cores[0])]:  # Only the dtypes are asked for.
            return [*self._whole.row_shapes({})[len(shapes) :]]
        rows = self._row_shapes(tuple(shape[1:] for shape in given))
        return list(rows.map(lambda row: (given[0][0], *row)).nested())  # type: ignore[arg-type]

    def _row_shapes_for(self, rows: Sequence[Shape]) -> Flat[Shape]:
        """Ask the op for its outputs' rows. It may want a batch of its first input, or of all."""
        plan = partial(self._plan, self.op, self.dtypes[0][: len(rows)])
        for batched in 1, len(rows):
            with suppress(OpError):
                shapes = [(1,) * (at < batched) + row for at, row in enumerate(rows)]
                return _rows_of(plan(shapes).outputs, self.rows.outputs)
        with named_errors(self.op.name):
            return _rows_of(plan(rows).outputs, self.rows.outputs)

    def _plan(self, op: Op, dtypes: Sequence[DType], shapes: Sequence[Shape]) -> Plan:
        specs = Flat(self._slots, list(map(Spec, dtypes, shapes)))
        return op.plan(Signature.of(op.declaration, lookup.host(), specs, self._attrs))

    def _plans(self) -> list[Plan]:
        """Return a plan for each dtype that has a kernel, and that inference accepts."""
        shapes = RowSignature(self._cores, ()).row_shapes({})
        plans, errors = [], []
        for dtypes in self._input_dtypes():
            try:
                plan = self._plan(self._runs, dtypes, shapes)
            except OpError as error:
                errors.append(error)
            else:
                plans += [plan] * (plan.dtype in self._kernels)
        if not plans:
            raise errors[0] if errors else _refusal("its inputs' dtypes have no kernel")
        return plans

    def _input_dtypes(self) -> Iterator[list[DType]]:
        """Inputs share a dtype, as in NumPy's own ufuncs, unless they are indices."""
        schema, owners = self.op.schema, Flat(self._slots, ()).owners()
        indices = {it: it.index_inputs(schema) for it in set(self._kernels.values())}
        for dtype, kernel in self._kernels.items():
            is_whole = not indices[kernel].isdisjoint(schema.dispatch_order[:1])
            if is_whole and dtype.kind not in "iub" and not schema.fixed_dtypes:
                continue
            own = {} if is_whole else dict.fromkeys(indices[kernel], _INDEX)
            yield [{**own, **schema.fixed_dtypes}.get(at, dtype) for at in owners]


def _rows_of(outputs: Flat[Spec], cores: Sequence[Core]) -> Flat[Shape]:
    pairs = zip(outputs.tensors, cores, strict=True)
    return Flat(outputs.slots, [it.shape[len(it.shape) - len(core) :] for it, core in pairs])


def _refusal(reason: str) -> UnimplementedError:
    return UnimplementedError(f"cannot be a ufunc, as {reason}")


def _host_kernels(op: Op) -> dict[DType, TracedKernel]:
    """Return the kernel for each dtype, in the order in which NumPy is to try them."""
    kernels: dict[DType, TracedKernel] = {}
    for dtype in sorted(ALL, key=lambda it: (kind_rank(it), it.itemsize)):
        chosen = select(op.kernels, lookup.host(), dtype)
        if chosen and isinstance(kernel := chosen.kernel, TracedKernel):
            kernels |= {dtype: kernel} if dtype.kind != "c" or not kernel.rows else {}
    if not kernels:
        raise _refusal(
            "NumPy would hand it parts of an array, which only a kernel from opsdk.elementwise "
            "or opsdk.rowwise can take; write one, or call the op itself"
        )
    if any(kernel.uses_index for kernel in kernels.values()):
        raise _refusal(
            "it uses OPSDK_INDEX, and NumPy does not tell an inner loop where it is; take the "
            "positions as an input, or call the op itself"
        )
    for slot in (each for each in (*op.schema.inputs, *op.schema.outputs) if each.vec or each.lod):
        raise _refusal(f"{slot} is no single array that can be split; call the op itself")
    return kernels


def _attrs(op: Op, bound: Mapping[str, object]) -> list[AttrValue]:
    schema = op.schema
    omissible = [slot.name for slot in schema.inputs if slot.optional]
    for name, value in bound.items():
        if name not in schema.attr_names and not (name in omissible and value is None):
            names = [*schema.attr_names, *(f"{each}=None" for each in omissible)]
            raise InvalidTypeError(f"as_ufunc cannot bind '{name}'; it can bind {names}")
    for attr in schema.attrs:
        if attr.default is None and attr.name not in bound:
            raise InvalidTypeError(f"a ufunc takes no attrs; use as_ufunc(op, {attr.name}=...)")
    return [attr.coerce(bound.get(attr.name, attr.default)) for attr in schema.attrs]


def _reduce(ufunc: np.ufunc) -> Any:
    """NumPy pickles a ufunc as its name in some module, and these are in none."""
    loop = _call.ufunc_loop(ufunc)
    if isinstance(loop, _Loop):
        return partial(as_ufunc, loop.op, **loop.bound), ()
    return _reduce_by_name(ufunc)


_reduce_by_name = copyreg.dispatch_table[np.ufunc]
copyreg.pickle(np.ufunc, _reduce)
