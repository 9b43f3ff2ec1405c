"""The C file around a row's code, whose frame is csrc/include/opsdk/generated/rows.h."""

from collections.abc import Sequence

from opsdk.compiler.interface import Access
from opsdk.declare.schema import Schema
from opsdk.dtypes import DType, traits
from opsdk.native import codegen
from opsdk.native.codegen import Types
from opsdk.native.element import Rows
from opsdk.native.row_program import computed_dtype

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

_STORAGE = ("bool", "float16", "bfloat16", "float32", "float64")


def quickest_accesses(types: Types, *, is_gradient: bool) -> list[Access]:
    """Return for each tensor the way in that leaves the frame least to do.

    A shift widens a bfloat16, so it is read where it lies. A float16 is better left to the frame.
    """
    inputs = sum(map(len, types.inputs))

    def access(k: int, dtype: DType) -> Access:
        if is_gradient and k >= inputs:
            if types.summed is None:
                return Access.PLAIN
            if k in types.summed:
                return Access.ADDED if computed_dtype(dtype).kind == "f" else Access.PLAIN
        return Access.NARROW if dtype.name == "bfloat16" else Access.PLAIN

    return [access(k, dtype) for k, dtype in enumerate(types.tensors)]


def framed(schema: Schema, types: Types, rows: Rows, accesses: Sequence[Access]) -> str:
    def operand(k: int) -> str:
        dtype, access = rows.tensors[k], accesses[k]
        storage = traits(dtype).name if traits(dtype).name in _STORAGE else "other"
        reached = dtype if access == Access.NARROW else computed_dtype(dtype)
        may_be_summed = types.summed is None or k in types.summed
        if access == Access.ADDED:
            summing = "ADDED_TO"
        elif rows.is_gradient and k >= rows.input_count and may_be_summed:
            summing = "MAYBE_SUMMED"
        else:
            summing = "NOT_SUMMED"
        sizes = f"{dtype.itemsize}, {reached.itemsize}, {rows.ranks[k]}"
        return f"{{OPSDK_AS_{storage.upper()}, {sizes}, OPSDK_{summing}}}"

    attrs = codegen.attr_declarations(schema, codegen.real_type(types.dtype))
    return _FRAME.format(
        rows=rows,
        operands=", ".join(map(operand, range(len(rows.tensors)))),
        imaginary_unit=codegen.imaginary_unit(types),
        name_checks=codegen.name_checks(schema),
        attrs="\n".join(f"  {line}" for line in attrs),
    )
