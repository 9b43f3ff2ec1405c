"""The C statements for one row: those of the compiler, or else the body as it was written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from opsdk.compiler.emit import emit
from opsdk.compiler.interface import Access, Interface
from opsdk.compiler.plain import with_checked_indices
from opsdk.compiler.program import Program
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema
from opsdk.dtypes import traits
from opsdk.native import codegen
from opsdk.native.codegen import Types, compute_type, computed_dtype
from opsdk.native.element import Rows, parameters_of
from opsdk.native.row_program import interface_of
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


@dataclass(frozen=True)
class RowCode:
    """All that the code of a kernel is made from."""

    schema: Schema
    types: Types
    signature: RowSignature | None
    """An elementwise kernel has none."""
    body: Snippet
    preamble: Snippet
    program: Program | None
    """Without one, the body runs as it was written."""
    is_gradient: bool

    @cached_property
    def _interface(self) -> Interface:
        return interface_of(self.schema, self.types, self.signature)

    def rows(self, accesses: Sequence[Access] = (), abreast: int = 1) -> Rows:
        """Only a program's code can have accesses that are not plain, or take several rows."""
        types, interface = self.types, self._interface
        accesses = accesses or [Access.PLAIN] * len(types.tensors)
        if self.program is None:
            preamble, lines, buffers = self._plain(accesses)
        else:
            preamble, lines, buffers = "", *self._tuned(self.program, accesses, abreast)
        return Rows(
            origin=str(self.body.site),
            tensors=types.tensors,
            ranks=tuple(len(each.sizes) for each in interface.operands for _ in each.members),
            input_count=sum(map(len, types.inputs)),
            parameters=tuple(parameters_of(self.schema, types.dtype)),
            preamble=f"typedef {compute_type(types.dtype)} data_t, acc_t;\n{preamble}",
            statements="\n".join(f"  {line}" for line in (*self._sizes(), *lines)),
            buffers=buffers,
            is_elementwise=interface.is_elementwise,
            is_gradient=self.is_gradient,
        )

    def _sizes(self) -> Iterator[str]:
        """Declare each size. One that only an absent input has is 0."""
        operands = self._interface.operands
        values = {size: "0" for each in operands for size in each.sizes if not size.isdigit()}
        for k, operand in enumerate(each for each in operands if each.count):
            found = {size: f"OPSDK_SIZE({k}, {axis})" for axis, size in enumerate(operand.sizes)}
            values |= {size: value for size, value in found.items() if values.get(size) == "0"}
        values |= {size: str(value) for size, value in self.types.sizes}
        return (f"const int64_t {size} = {value};" for size, value in values.items())

    def _pointers(self, names: Sequence[str], accesses: Sequence[Access]) -> Iterator[str]:
        inputs = sum(map(len, self.types.inputs))
        for k, dtype in enumerate(self.types.tensors):
            c_type = traits(dtype).c_type if accesses[k] == Access.NARROW else compute_type(dtype)
            yield f"OPSDK_TENSOR({k}, {'const ' * (k < inputs)}{c_type}, {names[k]});"

    def _tuned(
        self, program: Program, accesses: Sequence[Access], abreast: int
    ) -> tuple[list[str], int]:
        names = [name for each in self._interface.operands for name in each.members]
        sizes = self.signature.names if self.signature else ()
        taken = [*codegen.declared_names(self.schema), *sizes]
        code = emit(program, taken, dict(zip(names, accesses, strict=True)), abreast)
        lines = list(self._pointers(names, accesses))
        if abreast > 1:
            lines += (
                f"const int64_t opsdk_step_{it} = OPSDK_STEP({k});" for k, it in enumerate(names)
            )
        return [*lines, code.statements.removeprefix("  ")], code.buffers

    def _plain(self, accesses: Sequence[Access]) -> tuple[str, list[str], int]:
        """The body gets its names declared, and its indices checked."""
        types, body, preamble = self.types, self.body, self.preamble
        operands = self._interface.operands
        lines = list(self._pointers([f"opsdk_{k}" for k in range(len(accesses))], accesses))
        if self.signature is None:
            inputs, outputs = (
                tuple(tuple(map(computed_dtype, slot)) for slot in side)
                for side in (types.inputs, types.outputs)
            )
            wide = types._replace(inputs=inputs, outputs=outputs)
            constants, element = codegen.one_element(self.schema, wide, body, preamble)
            lines += [*constants, _PLAIN_ELEMENTS.format(element=element)]
        else:
            shapes = {each.name: each.sizes for each in operands if each.sizes}
            body = replace(body, text=with_checked_indices(body.role, body.text, shapes))
            preamble = replace(
                preamble, text=with_checked_indices(preamble.role, preamble.text, {})
            )
            lines += _plain_row(self._interface, body)
        absent = sum(bool(each.sizes) and not each.count for each in operands)
        return codegen.extra_definitions(body, preamble) + preamble.code(), lines, absent


def _plain_row(interface: Interface, body: Snippet) -> Iterator[str]:
    tensors, buffers, stores = 0, 0, []
    for each in interface.operands:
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
