"""Between an op and the compiler: the names that a body finds, and the C around one row's code."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from opsdk.compiler.derive import derive
from opsdk.compiler.emit import emit
from opsdk.compiler.expressions import NotAnIntegerError
from opsdk.compiler.graph import walk
from opsdk.compiler.interface import Interface, Operand
from opsdk.compiler.parse import parse
from opsdk.compiler.plain import with_checked_indices
from opsdk.compiler.program import Program
from opsdk.compiler.trace import trace
from opsdk.declare.gradient import Gradient
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import HALF, DType, as_dtype, traits
from opsdk.native import codegen
from opsdk.native.codegen import Types, compute_type
from opsdk.native.element import Rows, parameters_of
from opsdk.native.snippet import Snippet

_FRAME = """\
#define OPSDK_OPERANDS {operands}
#define OPSDK_INPUTS {rows.input_count}
#define OPSDK_BUFFERS {rows.buffers}
#define OPSDK_IS_ELEMENTWISE {rows.is_elementwise:d}
#define OPSDK_IS_GRADIENT {rows.is_gradient:d}
#include <opsdk/generated/rows.h>
{imaginary_unit}{rows.preamble}
{name_checks}
OPSDK_INLINE void opsdk_row(opsdk_worker *opsdk_self, void *const *opsdk_data,
                            opsdk_lookahead opsdk_next, int64_t opsdk_length,
                            int64_t opsdk_index, bool opsdk_is_first) {{
  const opsdk_call *const opsdk_record = opsdk_self->all->run.call;
{attrs}
{rows.statements}
}}
"""

_PLAIN_ROW = """\
#define OPSDK_INDEX opsdk_index
#define return goto opsdk_done /* It ends the row, whose scalars are then stored. */
  {{
{body}
  }}
#undef return
opsdk_done:;"""

_PLAIN_ELEMENTS = """\
#define OPSDK_INDEX (opsdk_index + opsdk_i)
  OPSDK_INDEPENDENT for (int64_t opsdk_i = 0; opsdk_i < opsdk_length; ++opsdk_i) {{
{element}
  }}"""

_STORAGE = ("bool", "float16", "bfloat16", "float32", "float64")


def _computed(dtype: DType) -> DType:
    return as_dtype("float32") if dtype in HALF else dtype


def _interface(schema: Schema, types: Types, rows: RowSignature | None) -> Interface:
    def operand(slot: Slot, dtypes: Sequence[DType], core: tuple[str, ...]) -> Operand:
        dtype = _computed(codegen.slot_dtype(slot, dtypes, types))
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
        _computed(types.dtype),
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
    return trace(parse(body.text, preamble.text), _interface(schema, types, rows))


def derived(
    program: Program, primal: Schema, gradient: Gradient, schema: Schema, types: Types
) -> Program:
    """Return the program of the grad op that has `schema` and is called with `types`."""
    interface = _interface(schema, types, None)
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
        operands = _interface(schema, types, None).inputs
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


def _sizes(interface: Interface, types: Types) -> Iterator[str]:
    """Declare each size. One that only an absent input has is 0."""
    operands = [*interface.inputs, *interface.outputs]
    values = {size: "0" for each in operands for size in each.sizes if not size.isdigit()}
    for k, operand in enumerate(each for each in operands if each.count):
        found = {size: f"OPSDK_SIZE({k}, {axis})" for axis, size in enumerate(operand.sizes)}
        values |= {size: value for size, value in found.items() if values.get(size) == "0"}
    values |= {size: str(value) for size, value in types.sizes}
    return (f"const int64_t {size} = {value};" for size, value in values.items())


def _pointers(interface: Interface, *, by_name: bool) -> Iterator[str]:
    members = (
        (name, f"{'const ' * (each in interface.inputs)}{compute_type(each.dtype)}")
        for each in (*interface.inputs, *interface.outputs)
        for name in each.members
    )
    for k, (name, c_type) in enumerate(members):
        pointer = name if by_name else f"opsdk_{k}"
        yield f"OPSDK_TENSOR({k}, {c_type}, {pointer});"


def _rows(schema: Schema, types: Types, interface: Interface, body: Snippet) -> Rows:
    operands = *interface.inputs, *interface.outputs
    return Rows(
        origin=str(body.site),
        tensors=types.tensors,
        ranks=tuple(len(each.sizes) for each in operands for _ in range(each.count)),
        input_count=sum(map(len, types.inputs)),
        parameters=tuple(parameters_of(schema, types.dtype)),
        preamble=f"typedef {compute_type(types.dtype)} data_t, acc_t;\n",
        statements="".join(f"  {line}\n" for line in _sizes(interface, types)),
        buffers=0,
        is_elementwise=interface.is_elementwise,
        is_gradient=False,
    )


def tuned(
    schema: Schema,
    types: Types,
    rows: RowSignature | None,
    body: Snippet,
    program: Program,
    *,
    is_gradient: bool = False,
) -> Rows:
    interface = _interface(schema, types, rows)
    code = emit(program, [*codegen.declared_names(schema), *(rows.names if rows else ())])
    start = _rows(schema, types, interface, body)
    pointers = "".join(f"  {line}\n" for line in _pointers(interface, by_name=True))
    statements = start.statements + pointers + code.statements
    return replace(start, statements=statements, buffers=code.buffers, is_gradient=is_gradient)


def plain(
    schema: Schema, types: Types, rows: RowSignature | None, body: Snippet, preamble: Snippet
) -> Rows:
    """Return a body as it was written, with its names declared and its indices checked."""
    interface = _interface(schema, types, rows)
    start, lines = _rows(schema, types, interface, body), list(_pointers(interface, by_name=False))
    operands = *interface.inputs, *interface.outputs
    if rows is None:
        inputs, outputs = (tuple(tuple(map(_computed, it)) for it in side) for side in types[1:3])
        wide = types._replace(inputs=inputs, outputs=outputs)
        constants, element = codegen.one_element(schema, wide, body, preamble)
        lines += [*constants, _PLAIN_ELEMENTS.format(element=element)]
    else:
        shapes = {each.name: each.sizes for each in operands if each.sizes}
        body, preamble = (
            replace(it, text=with_checked_indices(it.role, it.text, own))
            for it, own in ((body, shapes), (preamble, {}))
        )
        lines += _plain_row(interface, body)
    return replace(
        start,
        preamble=start.preamble + codegen.extra_definitions(body, preamble) + preamble.code(),
        statements=start.statements + "\n".join(f"  {line}" for line in lines),
        buffers=sum(bool(each.sizes) and not each.count for each in operands),
    )


def _plain_row(interface: Interface, body: Snippet) -> Iterator[str]:
    tensors, buffers, stores = 0, 0, []
    for each in *interface.inputs, *interface.outputs:
        c_type, pointer, is_input = (
            compute_type(each.dtype),
            f"opsdk_{tensors}",
            each in interface.inputs,
        )
        tensors += each.count
        if not each.sizes:
            yield f"{c_type} {each.name} = {f'*{pointer}' if is_input and each.count else 0};"
            stores += [f"*{pointer} = {each.name};"] * (each.count and not is_input)
            continue
        count = " * ".join(each.sizes)
        if each.count:
            yield f"__typeof__({pointer}) {each.name} = {pointer};"
        else:
            yield f"OPSDK_BUFFER({buffers}, {c_type}, {each.name}, {count});"
            buffers += 1
        if not (is_input and each.count):
            yield f"for (int64_t opsdk_i = 0; opsdk_i < {count}; ++opsdk_i)"
            yield f"  {each.name}[opsdk_i] = 0;"
    yield from (f"enum {{ {name} = {value} }};" for name, value in interface.constants.items())
    yield from (_PLAIN_ROW.format(body=body.code()), *stores)


def framed(schema: Schema, types: Types, rows: Rows) -> str:
    """Return the C file that runs these rows."""

    def operand(dtype: DType, rank: int) -> str:
        storage = traits(dtype).name if traits(dtype).name in _STORAGE else "other"
        return (
            f"{{OPSDK_AS_{storage.upper()}, {dtype.itemsize}, {_computed(dtype).itemsize}, {rank}}}"
        )

    attrs = codegen.attr_declarations(schema, codegen.real_type(types.dtype))
    return _FRAME.format(
        rows=rows,
        operands=", ".join(map(operand, rows.tensors, rows.ranks)),
        imaginary_unit=codegen.imaginary_unit(types),
        name_checks=codegen.name_checks(schema),
        attrs="\n".join(f"  {line}" for line in attrs),
    )
