"""From an op to the compiler's programs: the names that a body finds, and those of a gradient."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from opsdk.compiler.derive import derive
from opsdk.compiler.expressions import NotAnIntegerError
from opsdk.compiler.graph import walk
from opsdk.compiler.interface import Interface, Operand
from opsdk.compiler.parse import parse
from opsdk.compiler.program import Program
from opsdk.compiler.trace import trace
from opsdk.declare.gradient import Gradient
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import DType, as_dtype
from opsdk.native import codegen
from opsdk.native.codegen import Types, computed_dtype
from opsdk.native.element import parameters_of
from opsdk.native.snippet import Snippet


def interface_of(schema: Schema, types: Types, rows: RowSignature | None) -> Interface:
    def operand(slot: Slot, dtypes: Sequence[DType], core: tuple[str, ...]) -> Operand:
        dtype = computed_dtype(codegen.slot_dtype(slot, dtypes, types))
        return Operand(slot.name, dtype, core, len(dtypes), slot.vec)

    slots, dtypes = (*schema.inputs, *schema.outputs), (*types.inputs, *types.outputs)
    cores = (*rows.inputs, *rows.outputs) if rows else [()] * len(slots)
    operands = list(map(operand, slots, dtypes, cores))
    outputs = [
        replace(each, source=None if source is None else schema.inputs[source].name)
        for each, source in zip(operands[len(schema.inputs) :], schema.inplace, strict=True)
    ]
    constants = {
        f"has_{it.name}": len(own) for it, own in zip(slots, dtypes, strict=True) if it.optional
    }
    constants |= {f"{each.name}_size": each.count for each in operands if each.is_vec}
    parameters = list(parameters_of(schema, types.dtype))
    listed: dict[DType, DType] = {
        np.dtype(bool): np.dtype(np.int64),
        np.dtype(np.uint8): np.dtype(np.int8),
    }
    return Interface(
        computed_dtype(types.dtype),
        tuple(operands[: len(schema.inputs)]),
        tuple(outputs),
        {each.name: each.dtype for each in parameters if each.kind == "scalar"},
        {it.name: listed.get(it.dtype, it.dtype) for it in parameters if it.kind == "array"},
        {name: n for name, n in constants.items() if name not in codegen.declared_names(schema)},
        is_elementwise=rows is None,
    )


def traced(
    schema: Schema, types: Types, rows: RowSignature | None, body: Snippet, preamble: Snippet
) -> Program:
    return trace(parse(body.text, preamble.text), interface_of(schema, types, rows))


def derived(
    program: Program, primal: Schema, gradient: Gradient, schema: Schema, types: Types
) -> Program:
    """Return the program of the grad op that has `schema` and is called with `types`."""
    interface = interface_of(schema, types, None)
    seeds = {
        own: (name, seed.dtype)
        for index, seed in zip(gradient.seeded, interface.inputs[len(primal.inputs) :], strict=True)
        for own, name in zip(
            replace(seed, name=primal.outputs[index].name).members, seed.members, strict=True
        )
    }
    wanted = {
        own: name
        for index, output in zip(gradient.wrt, interface.outputs, strict=True)
        for own, name in zip(interface.inputs[index].members, output.members, strict=True)
    }
    return derive(program, seeds, wanted)


def try_deriving(
    traced: Callable[[Schema, Types], Program],
    schema: Schema,
    dtype: DType,
    integers: Collection[int],
    constants: Collection[int],
    wanted: Sequence[int] | None,
) -> set[int]:
    """Derive a kernel for one likely call. Return the inputs that had to be integers for that."""
    found, whole = set(integers), as_dtype("int64")
    while True:
        inputs, outputs = (
            tuple((whole if n in own else dtype,) * (1 + slot.vec) for n, slot in enumerate(slots))
            for slots, own in (
                (schema.inputs, found),
                (schema.outputs, set(constants) - set(schema.non_differentiable)),
            )
        )
        types = Types(dtype, inputs, outputs)
        operands = interface_of(schema, types, None).inputs
        try:
            program = traced(schema, types)
            break
        except NotAnIntegerError as error:
            names = {
                node.detail
                for node in walk(
                    [error.value], lambda it: [each for each in it.args if each.is_real]
                )
                if node.op == "input"
            }
            needed = {n for n, each in enumerate(operands) if names.intersection(each.members)}
            if needed <= found:
                raise
            found |= needed
    chosen = operands if wanted is None else [operands[index] for index in wanted]
    seeds = {name: (f"opsdk_{name}_grad", dtype) for name in program.outputs}
    derive(program, seeds, {name: name for each in chosen for name in each.members})
    return found
