"""The C file around a row's code, whose frame is csrc/include/opsdk/generated/rows.h."""

from opsdk.compiler.abreast import gains_abreast
from opsdk.compiler.interface import Access
from opsdk.native import codegen
from opsdk.native.codegen import computed_dtype
from opsdk.native.row_code import RowCode

_FRAME = """\
#define OPSDK_OPERANDS {operands}
#define OPSDK_INPUTS {rows.input_count}
#define OPSDK_BUFFERS {rows.buffers}
#define OPSDK_ABREAST {abreast}
#define OPSDK_IS_ELEMENTWISE {rows.is_elementwise:d}
#define OPSDK_IS_GRADIENT {rows.is_gradient:d}
#include <opsdk/generated/rows.h>
{imaginary_unit}{rows.preamble}
{name_checks}
OPSDK_ROW {{
  const opsdk_call *const opsdk_record = opsdk_self->all->run.call;
{attrs}
{rows.statements}
}}
"""

_STORAGE = ("bool", "float16", "bfloat16", "float32", "float64")
_ABREAST = 16


def _access(code: RowCode, k: int) -> Access:
    """Return the way to tensor k that leaves the least to do.

    A shift widens a bfloat16, so it is used where it lies, unless the ends of short rows would
    then be converted one element at a time. A float16 is better left to the frame.
    """
    dtype = code.types.tensors[k]
    if code.program is None:
        return Access.PLAIN
    if _may_be_summed(code, k):
        is_certain = code.types.summed is not None and computed_dtype(dtype).kind == "f"
        return Access.ADDED if is_certain else Access.PLAIN
    is_narrow = dtype.name == "bfloat16" and not code.types.has_odd_rows
    return Access.NARROW if is_narrow else Access.PLAIN


def _may_be_summed(code: RowCode, k: int) -> bool:
    is_output = k >= sum(map(len, code.types.inputs))
    return code.is_gradient and is_output and (code.types.summed is None or k in code.types.summed)


def _operand(code: RowCode, k: int, rank: int) -> str:
    dtype, access = code.types.tensors[k], _access(code, k)
    storage = dtype.name if dtype.name in _STORAGE else "other"
    reached = dtype if access == Access.NARROW else computed_dtype(dtype)
    summing = "MAYBE_SUMMED" if _may_be_summed(code, k) else "NOT_SUMMED"
    summing = "ADDED_TO" if access == Access.ADDED else summing
    sizes = f"{dtype.itemsize}, {reached.itemsize}, {rank}"
    return f"{{OPSDK_AS_{storage.upper()}, {sizes}, OPSDK_{summing}}}"


def framed(code: RowCode) -> str:
    schema, types = code.schema, code.types
    is_abreast = code.signature and code.program and gains_abreast(code.program)
    abreast = _ABREAST if is_abreast else 1
    rows = code.rows([_access(code, k) for k in range(len(types.tensors))], abreast)
    attrs = codegen.attr_declarations(schema, codegen.real_type(types.dtype))
    return _FRAME.format(
        rows=rows,
        abreast=abreast,
        operands=", ".join(_operand(code, k, rank) for k, rank in enumerate(rows.ranks)),
        imaginary_unit=codegen.imaginary_unit(types),
        name_checks=codegen.name_checks(schema),
        attrs="\n".join(f"  {line}" for line in attrs),
    )
