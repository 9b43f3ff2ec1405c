"""The C statements for one row: those of the compiler, or else the body as it was written."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opsdk.compiler.emit import emit
from opsdk.compiler.interface import Access, Interface
from opsdk.compiler.plain import with_checked_indices
from opsdk.compiler.program import Program
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema
from opsdk.dtypes import traits
from opsdk.native import codegen
from opsdk.native.codegen import Types, compute_type
from opsdk.native.element import Rows, parameters_of
from opsdk.native.row_program import computed_dtype, interface_of
from opsdk.native.snippet import Snippet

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


def _sizes(interface: Interface, types: Types) -> Iterator[str]:
    """Declare each size. One that only an absent input has is 0."""
    operands = [*interface.inputs, *interface.outputs]
    values = {size: "0" for each in operands for size in each.sizes if not size.isdigit()}
    for k, operand in enumerate(each for each in operands if each.count):
        found = {size: f"OPSDK_SIZE({k}, {axis})" for axis, size in enumerate(operand.sizes)}
        values |= {size: value for size, value in found.items() if values.get(size) == "0"}
    values |= {size: str(value) for size, value in types.sizes}
    return (f"const int64_t {size} = {value};" for size, value in values.items())


def _pointers(types: Types, names: Sequence[str], accesses: Sequence[Access]) -> Iterator[str]:
    inputs = sum(map(len, types.inputs))
    for k, (name, dtype, access) in enumerate(zip(names, types.tensors, accesses, strict=True)):
        c_type = traits(dtype).c_type if access == Access.NARROW else compute_type(dtype)
        yield f"OPSDK_TENSOR({k}, {'const ' * (k < inputs)}{c_type}, {name});"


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
    accesses: Sequence[Access],
) -> Rows:
    interface = interface_of(schema, types, rows)
    names = [name for each in (*interface.inputs, *interface.outputs) for name in each.members]
    taken = [*codegen.declared_names(schema), *(rows.names if rows else ())]
    code = emit(program, taken, dict(zip(names, accesses, strict=True)))
    start = _rows(schema, types, interface, body)
    pointers = "".join(f"  {line}\n" for line in _pointers(types, names, accesses))
    statements = start.statements + pointers + code.statements
    return replace(start, statements=statements, buffers=code.buffers)


def plain(
    schema: Schema, types: Types, rows: RowSignature | None, body: Snippet, preamble: Snippet
) -> Rows:
    """Return a body as it was written, with its names declared and its indices checked."""
    interface = interface_of(schema, types, rows)
    start = _rows(schema, types, interface, body)
    names = [f"opsdk_{k}" for k in range(len(types.tensors))]
    lines = list(_pointers(types, names, [Access.PLAIN] * len(names)))
    operands = *interface.inputs, *interface.outputs
    if rows is None:
        inputs, outputs = (
            tuple(tuple(map(computed_dtype, it)) for it in side) for side in types[1:3]
        )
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
