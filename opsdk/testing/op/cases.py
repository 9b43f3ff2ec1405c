"""The inputs on which an op is tried. A case's name and dtype say all that is needed to make it."""

import itertools
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsdk.call.op import Op
from opsdk.call.signature import dispatch_input, typed
from opsdk.debug.rerun import HostCall
from opsdk.debug.snapshot import host_copy
from opsdk.debug.tolerance import limits
from opsdk.declare.attrs import Attr, AttrValue
from opsdk.dtypes import DType, HostArray, traits
from opsdk.errors import InvalidArgumentError, named_errors
from opsdk.native.rows import index_inputs, input_dtype
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat, Nested
from opsdk.runtime.numbers import NUMBER_TYPES, number_as_array
from opsdk.runtime.shapes import Shape
from opsdk.runtime.tensor import Tensor
from opsdk.testing.op.rows import Relation, row_shapes

_SHAPES = [
    *("scalar", "1", "0", "2x0", "0x3", "2", "8"),
    *("3x5", "18", "5x5", "2x3x5", "67", "1024", "1030"),
]
_THREADED = ["131x521", "70001"]
# A row kernel's sums go in blocks of 32 and in stretches of 2048.
_ROW_SHAPES = ["1", "2x0", "0x3", "2", "8", "3x5", "2x3x5", "33", "3x67", "2x2051"]
_THREADED_ROWS = ["521x131"]
THREADED_SIZE = 1 << 16

# For each flavour of value, the range of its magnitudes.
_MAGNITUDES = {"positive": (0.1, 0.9), "wide": (0.0, 12.0)}
_UNUSUAL = ("special", "infinite", "nan")
_FLAVOURS = (*_MAGNITUDES, *_UNUSUAL, "attrs", "absent", "broadcast")


@dataclass(frozen=True)
class Case(HostCall):
    name: str
    flavours: tuple[str, ...] | None = None
    """None if the author gave the case."""
    dtype: DType | None = None
    """The dispatch dtype of a case that the author gave, unless the op has no inputs."""

    @property
    def shape(self) -> Shape:
        return next((array.shape for array in self.inputs.tensors), ())

    @property
    def size(self) -> int:
        return max((array.size for array in self.inputs.tensors), default=0)

    @property
    def is_unusual(self) -> bool:
        return any(flavour in _UNUSUAL for flavour in self.flavours or ())


def seeded(*keys: str) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(key.encode()) for key in keys])


def given_case(op: Op, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Case:
    def on_host(value: object) -> object:
        if isinstance(value, list | tuple):
            return [on_host(each) for each in value]
        return value.to(lookup.host()) if isinstance(value, Tensor) else value

    keywords = {key: on_host(value) for key, value in kwargs.items()}
    arguments = op.bind(list(map(on_host, args)), keywords)
    given = Flat(arguments.signature.slots, arguments.signature.inputs)
    specs, lead = typed(op.schema, given), dispatch_input(op.schema, given)
    with named_errors(op.name):
        arrays = [
            number_as_array(each, spec.dtype) if isinstance(each, NUMBER_TYPES) else host_copy(each)
            for each, spec in zip(arguments.operands.tensors, specs.tensors, strict=True)
        ]
    dtype = None if lead is None else specs.slot(lead)[0].dtype
    return Case(Flat(given.slots, arrays), arguments.attrs, name, dtype=dtype)


def example_cases(op: Op, dtype: DType) -> list[Case]:
    assert op.declaration.examples is not None
    examples = op.declaration.examples(seeded(dtype.name), dtype)
    cases = [
        given_case(op, f"example {number}", args, kwargs)
        for number, (args, kwargs) in enumerate(examples, 1)
    ]
    return sorted(cases, key=lambda case: case.size)


def generated_names(op: Op, dtype: DType) -> Iterator[str]:
    """Small cases come first."""
    schema, inference = op.schema, op.declaration.inference
    yield from (_ROW_SHAPES if inference.rows else _SHAPES) if schema.inputs else ["scalar"]
    if any(attr.scalar is not str for attr in schema.attrs):
        yield "3x5 attrs"
    if not schema.inputs:
        return
    if any(slot.optional for slot in schema.inputs):
        yield "3x5 absent"
    if (inference.broadcasts or inference.rows) and len(schema.inputs) > 1:
        yield "2x3x5 broadcast"
    flavours = {"bool": (), "int": ("special",), "complex": ("special",)}
    for flavour in flavours.get(traits(dtype).kind, (*_MAGNITUDES, *_UNUSUAL)):
        yield f"67 {flavour}"
    yield from _THREADED_ROWS if inference.rows else _THREADED


def parse_name(name: str) -> tuple[Shape, tuple[str, ...]]:
    sizes, *flavours = name.split() or [""]
    if not re.fullmatch(r"scalar|[0-9]+(x[0-9]+)*", sizes) or set(flavours) - set(_FLAVOURS):
        raise InvalidArgumentError(
            f'there is no case {name!r}; give a shape such as "scalar", "18" or "3x5", '
            f"followed by any of {', '.join(_FLAVOURS)}"
        )
    return () if sizes == "scalar" else tuple(map(int, sizes.split("x"))), tuple(flavours)


def generated_case(
    op: Op, name: str, dtype: DType, fixed: Mapping[str, AttrValue], relation: Relation
) -> Case:
    """For a row kernel, the name's last number gives the rows' sizes, by way of `relation`."""
    shape, flavours = parse_name(name)
    rng = seeded(name, dtype.name)
    cores: list[Shape] = [()] * len(op.schema.inputs)
    if (rows := op.declaration.inference.rows) and cores:
        shape, cores = shape[:-1], row_shapes(rows, shape, relation)
    shortest = min((size for core in cores for size in core), default=10)
    shapes = itertools.repeat(shape)
    if "broadcast" in flavours and shape:
        shapes = itertools.cycle([shape, shape[-1:], (*shape[1:-1], 1), ()])  # type: ignore[assignment]

    def drawn(index: int) -> HostArray:
        own, full = input_dtype(op.declaration, index, dtype), (*next(shapes), *cores[index])
        if index in index_inputs(op.declaration) and own.kind in "iu":  # Valid for any axis.
            return np.asarray(rng.integers(0, min(max(shortest, 1), np.iinfo(own).max), full, own))
        return sample(rng, full, own, flavours)

    inputs: list[Nested[HostArray]] = []
    for index, slot in enumerate(op.schema.inputs):
        if slot.optional and "absent" in flavours:
            inputs.append(None)
        elif slot.lod:
            count = shape[0] if shape else 0
            inputs.append(np.unique([0, count // 3, count // 2, count]).astype(np.int64))
        else:
            tensors = [drawn(index) for _ in range(1 + 2 * slot.vec)]
            inputs.append(tensors if slot.vec else tensors[0])
    attrs = [
        fixed.get(attr.name, _attr_value(position, attr, "attrs" in flavours))
        for position, attr in enumerate(op.schema.attrs)
    ]
    return Case(Flat.of(inputs), attrs, name, flavours)


def sample(
    rng: np.random.Generator, shape: Shape, dtype: DType, flavours: Sequence[str] = ()
) -> HostArray:
    """Values of both signs, which keep clear of zero unless a flavour says otherwise."""
    kind, size = traits(dtype).kind, math.prod(shape)
    low, high = next((_MAGNITUDES[each] for each in flavours if each in _MAGNITUDES), (0.25, 3.0))
    is_signed = "positive" not in flavours and dtype.kind != "u"

    def signed(magnitudes: HostArray) -> HostArray:
        return np.where(rng.random(size) < 0.5 * is_signed, -magnitudes, magnitudes)

    values: HostArray
    if kind == "bool":
        values = rng.random(size) < 0.5
    elif kind == "int":
        values = signed(rng.integers(1, 10, size))
    else:
        values = signed(rng.uniform(low, high, size))
        if kind == "complex":
            values = values + 1j * signed(rng.uniform(low, high, size))
    array: HostArray = values.astype(dtype)
    for flavour in set(flavours) & set(_UNUSUAL):
        unusual = np.tile(_unusual_values(flavour, dtype), 4)[:size]
        array[rng.permutation(size)[: unusual.size]] = unusual
    return array.reshape(shape)


def _unusual_values(flavour: str, dtype: DType) -> HostArray:
    if traits(dtype).kind == "bool":
        return np.array([False, True])
    if traits(dtype).kind == "int":
        return np.array([0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    tiny = limits(dtype).tiny
    values = {
        "special": [0.0, -0.0, 1.0, -1.0, 0.5, 100.0, -100.0, tiny, -tiny / 4],
        "infinite": [math.inf, -math.inf],
        "nan": [math.nan],
    }
    return np.asarray(np.array(values[flavour]), dtype)


def _attr_value(position: int, attr: Attr, vary: bool) -> Any:
    """Its default if it has one. `vary` shows a kernel that ignores it."""
    usual, other = {
        bool: (False, not attr.default),
        int: (1, 2 if attr.default is None else attr.default),
        float: (0.5 + position / 8, 0.25 + position / 8),  # Exact in every floating type.
        str: ("", ""),
    }[attr.scalar]
    if attr.is_list:
        return (
            [2 if vary and attr.scalar is int else usual]
            if attr.default is None
            else list(attr.default)
        )
    if vary and attr.scalar is not str:
        return other
    return usual if attr.default is None else attr.default
