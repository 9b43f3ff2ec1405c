"""The C around an author's snippet: a name for each slot and attr, and little else.

What does not depend on the op is in csrc/include/opsdk/generated/.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from opsdk.declare.attrs import Attr
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import HALF, DType, as_dtype, traits
from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.native.snippet import Snippet
from opsdk.native.tokens import tokens_of
from opsdk.native.uses import Use, use_of
from opsdk.runtime.flat import Flat
from opsdk.runtime.shapes import Spec

_TAKEN = re.compile(
    "abs|acc_t|asm|auto|bool|case|char|complex|const|default|do|double|enum|errno|extern|false"
    "|float|goto|inline|int|linux|long|register|restrict|short|signed|sizeof|static|stderr|stdin"
    "|stdout|struct|switch|true|typedef|typeof|union|unix|unsigned|void|volatile|(?i:opsdk_.*)"
)

_EXTRAS = {
    "sigmoid": "#ifndef OPSDK_SIGMOID\n#include <opsdk/generated/functions.h>\n#endif\n"
    "#define sigmoid(x) OPSDK_SIGMOID(x)\n",
    "stop_gradient": "#define stop_gradient(x) (x)\n",
}

_MOST_ABSENT = 4  # Beyond this many absent inputs, they are all taken for integers or none is.

_BODY = """\
{includes}
{imaginary_unit}typedef {data_t} data_t;
typedef {acc_t} acc_t;
{preamble}
{name_checks}
static void opsdk_body(void *opsdk_context) {{
  opsdk_call *const opsdk_record = opsdk_context;
{declarations}
  {{
{body}
  }}
}}
"""

_ELEMENTWISE = """\
#define OPSDK_SIZES {sizes}
#define OPSDK_INPUTS {input_count}
#define OPSDK_LANES {lanes}
#include <opsdk/generated/elementwise.h>
{imaginary_unit}typedef {acc_t} data_t, acc_t;
{extras}{preamble}
{name_checks}
static void opsdk_elements(const opsdk_call *opsdk_record, void *const *opsdk_data,
                           int64_t opsdk_vectors) {{
{declarations}
  OPSDK_INDEPENDENT
  for (int64_t opsdk_i = 0; opsdk_i < opsdk_vectors * OPSDK_LANES; ++opsdk_i) {{
{element}
  }}
}}
"""

_ELEMENT = """\
#ifndef OPSDK_WIDEST /* A device without doubles names another. */
#define OPSDK_WIDEST double
#endif
  {{
{loads}
#define return goto opsdk_done /* It ends one element, and not the loop. */
    do {{
{body}
    }} while (0);
#undef return
  opsdk_done:;
{stores}
  }}"""

# The other names of a slot's tensor: the suffix, the type and the value.
_FACTS = (
    ("numel", "int64_t", "opsdk_numel({})"),
    ("ndim", "int64_t", "({})->ndim"),
    ("shape", "const int64_t *", "({})->shape"),
    ("strides", "const int64_t *", "({})->strides"),
)
# For each type of attr: its C type, and its members of opsdk_attr.value alone and in a list.
_ATTRS = {
    bool: ("bool", "i", "ints"),
    int: ("int64_t", "i", "ints"),
    float: ("double", "f", "floats"),
    str: ("const char *", "s", "strs"),
}


class Types(NamedTuple):
    """What generated code depends on: the dispatch dtype, and those of each slot's tensors."""

    dtype: DType
    inputs: tuple[tuple[DType, ...], ...]
    outputs: tuple[tuple[DType, ...], ...]
    integers: tuple[str, ...] = ()
    """The absent inputs that are declared as int64. The others have the dispatch dtype."""
    sizes: tuple[tuple[str, int], ...] = ()
    """The sizes of a row that the code may take for constants. A prebuilt library takes none."""
    summed: tuple[int, ...] | None = None
    """The tensors that get a sum over rows, if the code may count on it. A prebuilt one may not."""
    has_odd_rows: bool = False
    """Whether a row is known to be short, and to end part of the way through a vector."""

    @classmethod
    def of(cls, dtype: DType, inputs: Flat[Spec], outputs: Flat[Spec]) -> "Types":
        def dtypes(side: Flat[Spec]) -> tuple[tuple[DType, ...], ...]:
            return tuple(tuple(it.dtype for it in side.slot(n)) for n in range(len(side.slots)))

        return cls(dtype, dtypes(inputs), dtypes(outputs))

    @property
    def tensors(self) -> tuple[DType, ...]:
        return tuple(dtype for slot in (*self.inputs, *self.outputs) for dtype in slot)

    @property
    def has_complex(self) -> bool:
        return any(dtype.kind == "c" for dtype in self.tensors)

    def needs_double(self, result: DType) -> bool:
        """Whether a result would be rounded twice, if it were computed as a float."""
        if result.name == "bfloat16" and self.dtype.kind in "iu" and self.dtype.itemsize > 2:
            return True
        return result in HALF and any(it.name in ("float64", "complex128") for it in self.tensors)

    def alternatives(self, schema: Schema) -> Iterator["Types"]:
        """For code that uses an absent input as an index or a mask, and so does not compile."""
        pairs = zip(schema.inputs, self.inputs, strict=False)
        absent = [slot.name for slot, own in pairs if slot.optional and not own]
        for count in range(1, len(absent) + 1) if len(absent) <= _MOST_ABSENT else [len(absent)]:
            yield from (self._replace(integers=each) for each in combinations(absent, count))

    def of_inputs(self, schema: Schema) -> str:
        """Such as "x: float32, index: int64"."""
        pairs = zip(schema.inputs, self.inputs, strict=False)
        named = (f"{slot.name}: {' '.join(map(str, own)) or None}" for slot, own in pairs)
        return ", ".join(named) or str(self.dtype)


def is_taken(name: str) -> bool:
    return _TAKEN.fullmatch(name) is not None


def check_names(schema: Schema) -> None:
    for name in declared_names(schema):
        if is_taken(name):
            raise InvalidArgumentError(f"{name!r} means something else in C; rename it")


def declared_names(schema: Schema) -> tuple[str, ...]:
    return (*schema.parameters, *(slot.name for slot in schema.outputs))


def name_checks(schema: Schema) -> str:
    """C that fails if a macro would replace a name. Only the compiler knows every macro."""
    return "\n".join(f'OPSDK_IS_FREE({it}, "{it}");' for it in declared_names(schema))


def macros_among_names(errors: str) -> list[str]:
    """The names for which `name_checks` has failed."""
    return re.findall(r"opsdk found the macro (\w+)", errors)


def _storage_type(dtype: DType) -> str:
    return traits(dtype).c_type


def computed_dtype(dtype: DType) -> DType:
    return as_dtype("float32") if dtype in HALF else dtype


def compute_type(dtype: DType) -> str:
    return traits(computed_dtype(dtype)).c_type


def slot_dtype(slot: Slot, dtypes: Sequence[DType], types: Types) -> DType:
    for dtype in dtypes:
        if dtype != dtypes[0]:
            raise InvalidTypeError(
                f"the tensors of '{slot.name}' must have one dtype for a C kernel, "
                f"received {dtypes[0]} and {dtype}"
            )
    if dtypes:
        return dtypes[0]
    return as_dtype("int64") if slot.name in types.integers else types.dtype


def has_size(attr: Attr, schema: Schema) -> bool:
    """Whether NAME_size comes with it. A name that the author has declared is not derived too."""
    is_sized = attr.is_list or attr.scalar is str
    return is_sized and f"{attr.name}_size" not in declared_names(schema)


def _attr(attr: Attr, index: int, real: str, schema: Schema) -> Iterator[str]:
    record = f"opsdk_record->attrs[{index}]"
    c_type, member, list_member = _ATTRS[attr.scalar]
    if attr.is_list:
        element = "int64_t" if attr.scalar is bool else c_type
        yield f"{element} const *const {attr.name} = {record}.value.{list_member};"
    else:
        yield f"{real if attr.scalar is float else c_type} {attr.name} = {record}.value.{member};"
    if has_size(attr, schema):
        yield f"const int64_t {attr.name}_size = {record}.size;"


def attr_declarations(schema: Schema, real: str) -> Iterator[str]:
    for index, attr in enumerate(schema.attrs):
        yield from _attr(attr, index, real, schema)


def _pointers(
    slot: Slot, record: str, c_type: str, names: Sequence[str], data: str = "({})->data"
) -> Iterator[str]:
    """A slot of a c_kernel. A name that the author has declared is not derived as well."""
    x = slot.name
    facts = [(x, f"{c_type} *", data)]
    facts += [
        (f"{x}_{end}", kind, value) for end, kind, value in _FACTS if f"{x}_{end}" not in names
    ]
    if not slot.vec:
        yield f"opsdk_tensor *opsdk_tensor_{x} = {record}.count ? {record}.tensors : &opsdk_absent;"
        for name, fact_type, value in facts:
            yield f"{fact_type} {name} = {value.format(f'opsdk_tensor_{x}')};"
        return
    if f"{x}_size" not in names:
        yield f"const int64_t {x}_size = {record}.count;"
    for name, fact_type, value in facts:
        yield f"{fact_type} {name}[{record}.count + 1];"
        yield f"for (int64_t opsdk_k = 0; opsdk_k < {record}.count; ++opsdk_k)"
        yield f"  {name}[opsdk_k] = {value.format(f'{record}.tensors + opsdk_k')};"


def _indented(lines: Sequence[str], depth: int) -> str:
    return "\n".join(" " * depth + line for line in lines)


def imaginary_unit(types: Types) -> str:
    """Other kernels are left free to call a size I."""
    return "#define I _Complex_I\n" * types.has_complex


def extras(body: Snippet, preamble: Snippet) -> list[str]:
    """Return which of opsdk's own functions a snippet calls, and may not have defined itself."""
    code = " ".join(tokens_of(f"{preamble.text}\n{body.text}"))
    has_headers = re.search(
        r"#\s*include\s*(?!<(?:std\w+|\w*math|float|limits)\.h>)\S", preamble.text
    )
    return [
        name
        for name in _EXTRAS
        if re.search(rf"\b{name} \(", code)
        and not (
            has_headers or re.search(rf"(?<!\w)(?!return |else )\w+ {name} \(|\* {name} \)", code)
        )
    ]


def extra_definitions(body: Snippet, preamble: Snippet) -> str:
    return "".join(_EXTRAS[name] for name in extras(body, preamble))


def is_parallel(*snippets: Snippet) -> bool:
    return any(snippet.mentions("OPSDK_PARALLEL_FOR", "OPSDK_PARALLEL_SUM") for snippet in snippets)


def body_source(schema: Schema, types: Types, body: Snippet, preamble: Snippet) -> str:
    lines = list(attr_declarations(schema, "double"))
    sides = ("inputs", schema.inputs, types.inputs), ("outputs", schema.outputs, types.outputs)
    for side, slots, dtypes in sides:
        for index, slot in enumerate(slots):
            dtype = slot_dtype(slot, dtypes[index], types)
            is_const = side == "inputs" and index not in schema.inplace
            c_type, data = "const " * is_const + _storage_type(dtype), "({})->data"
            if side == "inputs" and dtype.kind == "b":
                data = f"opsdk_bools({{}}, {int(not is_const)})"
            record = f"opsdk_record->{side}[{index}]"
            lines += _pointers(slot, record, c_type, declared_names(schema), data)
    headers = ["body", "sums", *["parallel"] * is_parallel(body, preamble)]
    return _BODY.format(
        includes="\n".join(f"#include <opsdk/generated/{header}.h>" for header in headers),
        imaginary_unit=imaginary_unit(types),
        data_t=_storage_type(types.dtype),
        acc_t=compute_type(types.dtype),
        preamble=preamble.code(),
        name_checks=name_checks(schema),
        declarations=_indented(lines, 2),
        body=body.code(),
    )


def real_type(dtype: DType) -> str:
    """The type to which an elementwise kernel casts its float attrs."""
    return "float" if compute_type(dtype).startswith("float") else "double"


def slot_use(slot: Slot, body: Snippet, preamble: Snippet) -> Use:
    return use_of(slot.name, body, preamble, is_array=slot.vec)


def _own_attrs(schema: Schema, types: Types, body: Snippet, preamble: Snippet) -> dict[str, str]:
    """The type of each attr that an element could change, and so has its own copy of."""
    own = {}
    for attr in (attr for attr in schema.attrs if not attr.is_list):
        if attr.scalar is not str:
            is_float = attr.scalar is float
            own[attr.name] = real_type(types.dtype) if is_float else _ATTRS[attr.scalar][0]
        elif Use.WRITTEN in use_of(attr.name, body, preamble):
            own[attr.name] = f"__typeof__(&*{attr.name})"  # Its address space is the device's.
    return own


def one_element(
    schema: Schema, types: Types, body: Snippet, preamble: Snippet
) -> tuple[list[str], str]:
    """Constants, and the statements that use them to compute element `opsdk_i` of each output."""
    pointers = (f"opsdk_{k}" for k in range(len(types.tensors)))
    constants, loads, stores = [], [], []
    uses = {slot: slot_use(slot, body, preamble) for slot in (*schema.inputs, *schema.outputs)}

    def scalars(slot: Slot, count: int) -> list[str]:
        return [f"{slot.name}[{k}]" for k in range(count)] if slot.vec else [slot.name] * count

    def declare(slot: Slot, dtypes: Sequence[DType], c_type: str, values: Sequence[str]) -> None:
        size = f"[{max(len(dtypes), 1)}]" * slot.vec
        loads.append(f"{c_type} {slot.name}{size} = {{{', '.join(values) or '0'}}};")

    def result_type(dtype: DType, use: Use) -> str:
        is_wide = types.needs_double(dtype) and Use.ADDRESSED not in use
        return "OPSDK_WIDEST" if is_wide else compute_type(dtype)

    for name, c_type in _own_attrs(schema, types, body, preamble).items():
        constants.append(f"{c_type} const opsdk_attr_{name} = {name};")
        loads.append(f"{c_type} {name} = opsdk_attr_{name};")

    for slot, dtypes in zip(uses, (*types.inputs, *types.outputs), strict=True):
        for name, needed in (f"{slot.name}_size", slot.vec), (f"has_{slot.name}", slot.optional):
            if needed and name not in declared_names(schema):
                constants.append(f"enum {{ {name} = {len(dtypes)} }};")

    # An in-place pair is one variable, unless the input's name is only read, for its old value.
    outputs = dict(zip(schema.inplace, schema.outputs, strict=True))
    for index, (slot, dtypes) in enumerate(zip(schema.inputs, types.inputs, strict=True)):
        dtype, output = slot_dtype(slot, dtypes, types), outputs.get(index)
        c_type = compute_type(dtype)
        if output and Use.WRITTEN in uses[slot]:
            c_type = result_type(dtype, uses[slot] | uses[output])
        elif output and uses[output]:
            c_type = f"const {c_type}"  # A write that the text hides is an error, and is not lost.
        declare(slot, dtypes, c_type, [f"OPSDK_LOAD({next(pointers)}, opsdk_i)" for _ in dtypes])

    for slot, dtypes, source in zip(schema.outputs, types.outputs, schema.inplace, strict=True):
        holder = slot if source is None else schema.inputs[source]
        if holder is slot or (uses[slot] and Use.WRITTEN not in uses[holder]):
            c_type = result_type(slot_dtype(slot, dtypes, types), uses[slot])
            declare(slot, dtypes, c_type, [] if holder is slot else scalars(holder, len(dtypes)))
            holder = slot
        elif uses[slot]:
            loads += [f"#undef {slot.name}", f"#define {slot.name} ({holder.name})"]
            stores.append(f"#undef {slot.name}")
        for value in scalars(holder, len(dtypes)):
            stores.append(f"OPSDK_STORE({next(pointers)}, opsdk_i, {value});")

    return constants, _ELEMENT.format(
        loads=_indented(loads, 4), body=body.code(), stores=_indented(stores, 4)
    )


def elementwise_source(schema: Schema, types: Types, body: Snippet, preamble: Snippet) -> str:
    constants, element = one_element(schema, types, body, preamble)
    pointers = [
        f"{_storage_type(dtype)} *const opsdk_{k} = opsdk_data[{k}];"
        for k, dtype in enumerate(types.tensors)
    ]
    return _ELEMENTWISE.format(
        sizes=", ".join(str(dtype.itemsize) for dtype in types.tensors),
        input_count=sum(map(len, types.inputs)),
        imaginary_unit=imaginary_unit(types),
        extras=extra_definitions(body, preamble),
        lanes=64 // min(dtype.itemsize for dtype in types.tensors),
        acc_t=compute_type(types.dtype),
        preamble=preamble.code(),
        name_checks=name_checks(schema),
        declarations=_indented(
            [*attr_declarations(schema, real_type(types.dtype)), *pointers, *constants], 2
        ),
        element=element,
    )
