"""The program formats "element" and "rows": generated kernels for a device that does not run C."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from opsdk.declare.schema import Schema
from opsdk.dtypes import DType
from opsdk.native import codegen
from opsdk.native.build.recipe import INCLUDE_DIR
from opsdk.native.codegen import Types
from opsdk.native.row_layout import RowLayout, lay_out
from opsdk.native.snippet import Snippet
from opsdk.runtime.shapes import Shape

_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64", str: "uint8"}
_PORTABLE = {
    "sigmoid": "#define sigmoid(x) (1 / (1 + 1 / exp(x)))",
    "stop_gradient": "#define stop_gradient(x) (x)",
}


class Parameter(NamedTuple):
    """A variable that comes from an attr: a scalar, a pointer to an array, or an array's size."""

    name: str
    dtype: DType
    kind: Literal["scalar", "array", "size"]
    attr: int
    """Its attr's position in `Call.attrs`."""

    def value(self, attrs: Sequence[Any]) -> Any:
        """A NumPy scalar or array. Text is UTF-8, and ends with a NUL that its size leaves out."""
        value = attrs[self.attr]
        if isinstance(value, str):
            value = list(value.encode()) + [0] * (self.kind == "array")
        with np.errstate(over="ignore"):
            return np.array(len(value) if self.kind == "size" else value, self.dtype)[()]


@dataclass(frozen=True)
class Element:
    """C for one element, which a backend wraps in a kernel of its own language.

    The backend supplies the types of `<stdint.h>`, the functions of `<tgmath.h>`, `OPSDK_LOAD`,
    `OPSDK_STORE` and `OPSDK_CHECK`. It broadcasts the inputs to the outputs' one shape.
    """

    origin: str
    """Where the author wrote it, for messages."""
    tensors: tuple[DType, ...]
    """The dtype of each tensor of a call: the inputs, then the outputs, with lists flattened."""
    parameters: tuple[Parameter, ...]
    """The variables that `statements` expects. An attr that is a list of str has none."""
    preamble: str
    """For file scope. It defines `data_t` and `acc_t`."""
    statements: str
    """They read or write tensor k as `opsdk_k[opsdk_i]`, by `OPSDK_LOAD` and `OPSDK_STORE`."""
    has_checks: bool
    """Whether it uses `OPSDK_CHECK`, and so can fail."""


@dataclass(frozen=True)
class Rows:
    """C for one row, which a backend wraps in a kernel of its own language.

    The backend supplies what an `Element` needs, and runs the statements once for each position of
    the leading axes, which broadcast. docs/opencl.md lists the names that they expect.
    """

    origin: str
    """Where the author wrote it, for messages."""
    tensors: tuple[DType, ...]
    """The dtype of each tensor of a call: the inputs, then the outputs, with lists flattened."""
    ranks: tuple[int, ...]
    """For each tensor, how many of its last axes make a row."""
    input_count: int
    """How many of the tensors are inputs."""
    parameters: tuple[Parameter, ...]
    """The variables that come from attrs, as in an `Element`."""
    preamble: str
    """For file scope, after `library`."""
    statements: str
    """The body of a function that computes one row."""
    buffers: int
    """How many times `OPSDK_BUFFER` appears in the statements."""
    is_elementwise: bool
    """Whether a row is any run of `opsdk_length` elements, which the backend may choose."""
    is_gradient: bool
    """Whether an output may be broadcast along the leading axes. It then gets its rows' sum."""

    @property
    def library(self) -> str:
        """The functions and macros that the code uses, in text that is both C and OpenCL C."""
        return _header("functions.h") + _header("row.h")

    def layout(self, shapes: Sequence[Shape]) -> RowLayout:
        """Return where the rows are in a call whose tensors are contiguous and have `shapes`."""
        outputs = range(self.input_count, len(shapes))
        return lay_out(shapes, self.ranks, outputs if self.is_gradient else (), self.is_elementwise)


def _header(name: str) -> str:
    text = (INCLUDE_DIR / "opsdk/generated" / name).read_text()
    return re.sub(r'^#include "(.+)"$', lambda found: _header(found[1]), text, flags=re.M)


def parameters_of(schema: Schema, dtype: DType) -> Iterator[Parameter]:
    real = np.dtype(np.float32 if codegen.real_type(dtype) == "float" else np.float64)
    for index, attr in enumerate(schema.attrs):
        own = np.dtype(_DTYPES[attr.scalar])
        if not attr.is_list and attr.scalar is not str:
            yield Parameter(attr.name, real if attr.scalar is float else own, "scalar", index)
        elif not (attr.is_list and attr.scalar is str):
            yield Parameter(attr.name, own, "array", index)
            if codegen.has_size(attr, schema):
                yield Parameter(f"{attr.name}_size", np.dtype(np.int64), "size", index)


def element_of(schema: Schema, types: Types, body: Snippet, preamble: Snippet) -> Element:
    constants, statements = codegen.one_element(schema, types, body, preamble)
    return Element(
        origin=str(body.site),
        tensors=types.tensors,
        parameters=tuple(parameters_of(schema, types.dtype)),
        preamble="\n".join(
            [
                f"typedef {codegen.compute_type(types.dtype)} data_t, acc_t;",
                *(_PORTABLE[name] for name in codegen.extras(body, preamble)),
                preamble.code(),
            ]
        ),
        statements="\n".join([*constants, statements]),
        has_checks=body.mentions("OPSDK_CHECK") or preamble.mentions("OPSDK_CHECK"),
    )
