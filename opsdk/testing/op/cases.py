"""The inputs on which an op is tried, made from a case's name and a dtype."""

import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from opsdk.call.op import Op
from opsdk.call.signature import dispatch_input, typed
from opsdk.debug.rerun import HostCall
from opsdk.debug.snapshot import host_copy
from opsdk.debug.tolerance import is_inexact
from opsdk.declare.attrs import AttrValue
from opsdk.dtypes import DType, HostArray
from opsdk.errors import InvalidArgumentError, named_errors
from opsdk.native.rows import index_inputs, input_dtype
from opsdk.runtime import lookup
from opsdk.runtime.flat import Flat, Nested
from opsdk.runtime.numbers import NUMBER_TYPES, number_as_array
from opsdk.runtime.shapes import Shape
from opsdk.runtime.tensor import Tensor
from opsdk.testing.op.choices import usual_value
from opsdk.testing.op.constants import Constants
from opsdk.testing.op.names import Name
from opsdk.testing.op.rows import Relation, row_shapes
from opsdk.testing.op.values import FLAVOURS, flavoured, sample

THREADED_SIZE = 1 << 16
_BULKY_SIZE = 1 << 21
_VEC_LENGTH = 3
_MOST_THRESHOLDS = 12


@dataclass(frozen=True)
class Case(HostCall):
    name: Name | None
    """None for the `args` that were given."""
    dtype: DType | None = None
    """The dispatch dtype of a case that the author gave, unless the op has no inputs."""

    def __str__(self) -> str:
        return "args" if self.name is None else str(self.name)

    @property
    def shape(self) -> Shape:
        return next((array.shape for array in self.inputs.tensors), ())

    @property
    def size(self) -> int:
        return max((array.size for array in self.inputs.tensors), default=0)

    @property
    def is_bulky(self) -> bool:
        """Whether the number of copies that the checks make of it matters."""
        return self.size > _BULKY_SIZE

    @property
    def flavours(self) -> frozenset[str]:
        return frozenset(self.name.words if self.name else ()).intersection(FLAVOURS)

    @property
    def is_authors(self) -> bool:
        """Whether the author gave it just as it is, so that it is known to be valid."""
        return self.name is None or self.name == Name(example=self.name.example)

    @property
    def is_routine(self) -> bool:
        """Whether its values are ordinary. Other cases are only for what depends on values."""
        return self.flavours <= {"positive"} and not (self.name and self.name.indices)

    @property
    def is_varied_example(self) -> bool:
        return self.name is not None and self.name.example is not None and not self.is_authors

    @property
    def is_guess(self) -> bool:
        """Whether it may well break a rule of the op's, so that the reference has to admit it."""
        name = self.name
        return self.is_varied_example or bool(name and (name.settings or len(name.shapes) > 1))


def seeded(*keys: str) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(key.encode()) for key in keys])


def given_case(
    op: Op, name: Name | None, args: Sequence[object], kwargs: Mapping[str, object]
) -> Case:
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
    return Case(Flat(given.slots, arrays), arguments.attrs, name, dtype)


@dataclass(frozen=True, eq=False)
class Cases:
    """Makes the cases of one op in one dtype."""

    op: Op
    dtype: DType
    constants: Constants
    fixed: Mapping[str, AttrValue]
    """The attrs that the caller has chosen for generated cases."""
    relation: Relation = field(default_factory=dict)
    """How a row kernel's sizes follow from the last number of a name's first shape."""

    @cached_property
    def examples(self) -> dict[int, Case]:
        """By their numbers, with small ones first."""
        function = self.op.declaration.examples
        calls = function(seeded(self.dtype.name), self.dtype) if function else ()
        cases = {
            number: given_case(self.op, Name(example=number), args, kwargs)
            for number, (args, kwargs) in enumerate(calls, 1)
        }
        return dict(sorted(cases.items(), key=lambda item: item[1].size))

    def named(self, name: Name) -> Case:
        self._check(name)
        rng = seeded(str(name), self.dtype.name, "flavours")
        if name.example is None:
            start = self.generated(name)
        elif (start := self.examples[name.example]).name == name:
            return start
        schema, chosen = self.op.schema, name.attrs
        attrs = [
            attr.coerce(chosen[attr.name]) if attr.name in chosen else value
            for attr, value in zip(schema.attrs, start.attrs, strict=True)
        ]
        numbers = [each for each in attrs if isinstance(each, float)]
        thresholds = [*numbers, *self.constants.numbers][:_MOST_THRESHOLDS]

        def varied(index: int, x: HostArray) -> HostArray:
            slot = schema.inputs[index].name
            if slot in name.indices and x.size:
                x = x.copy()
                x.flat[x.size // 2] = np.array(name.indices[slot]).astype(x.dtype)
            is_chosen = slot in only if (only := name.slots("only")) else self.is_data(index, x)
            return flavoured(x, name.words, rng, thresholds) if is_chosen else x

        tensors = list(map(varied, start.inputs.owners(), start.inputs.tensors))
        inputs = [
            None if slot.optional and self._is_absent(slot.name, name) else value
            for slot, value in zip(
                schema.inputs, Flat(start.inputs.slots, tensors).nested(), strict=True
            )
        ]
        return replace(start, inputs=Flat.of(inputs), attrs=attrs, name=name)

    def is_data(self, index: int, x: HostArray) -> bool:
        """Whether an input holds values to compute with, as opposed to indices, flags or seeds."""
        if self.op.schema.inputs[index].lod:
            return False
        is_index = x.dtype.kind in "iu" and index in index_inputs(self.op.declaration)
        return is_inexact(x) or (x.dtype == self.dtype and not is_index)

    @staticmethod
    def _is_absent(slot: str, name: Name) -> bool:
        return "absent" in name.words or slot in name.slots("without")

    def _check(self, name: Name) -> None:
        schema = self.op.schema
        if self.op.declaration.examples and name.example not in self.examples:
            raise InvalidArgumentError(
                f"{schema.name}: its cases are 'example 1' to 'example {len(self.examples)}', "
                f"received {str(name)!r}"
            )
        if name.example is not None and not self.op.declaration.examples:
            raise InvalidArgumentError(f"there is no case {str(name)!r}, as the op has no examples")
        slots = {*name.slots("only"), *name.slots("without"), *name.lengths, *name.indices}
        unknown = (slots - {it.name for it in schema.inputs}) | (
            name.attrs.keys() - schema.attr_names
        )
        if unknown:
            raise InvalidArgumentError(
                f"there is no case {str(name)!r}, as {schema.name} has no {min(unknown)!r}"
            )

    def generated(self, name: Name) -> Case:
        """Ordinary values, in the name's shapes."""
        schema, declaration = self.op.schema, self.op.declaration
        rng = seeded(str(name), self.dtype.name)
        cores: list[Shape] = [()] * len(schema.inputs)
        shapes = list(name.shapes)
        if (rows := declaration.inference.rows) and cores:
            cores = row_shapes(rows, shapes[0], self.relation)
            shapes = [shape[:-1] for shape in shapes]
        each_shape = _each_shape(shapes, "broadcast" in name.words)
        shortest = min((size for core in cores for size in core), default=10)
        is_in_unit = set(name.words).intersection(FLAVOURS) == {"positive"}

        def drawn(index: int) -> HostArray:
            own = input_dtype(declaration, index, self.dtype)
            shape = (*next(each_shape), *cores[index])
            if index in index_inputs(declaration) and own.kind in "iu":  # Valid for any axis.
                return np.asarray(
                    rng.integers(0, min(max(shortest, 1), np.iinfo(own).max), shape, own)
                )
            x = sample(rng, shape, own)
            return np.asarray(x * 0.3, own) if is_in_unit and is_inexact(x) else x

        inputs: list[Nested[HostArray]] = []
        for index, slot in enumerate(schema.inputs):
            if slot.lod:
                count = shapes[0][0] if shapes[0] else 0
                inputs.append(np.unique([0, count // 3, count // 2, count]).astype(np.int64))
            elif slot.vec:
                inputs.append(
                    [drawn(index) for _ in range(name.lengths.get(slot.name, _VEC_LENGTH))]
                )
            else:
                inputs.append(drawn(index))
        attrs = [
            self.fixed.get(it.name, usual_value(at, it, self.constants, vary="attrs" in name.words))
            for at, it in enumerate(schema.attrs)
        ]
        return Case(Flat.of(inputs), attrs, name)


def _each_shape(shapes: Sequence[Shape], broadcasts: bool) -> Iterator[Shape]:
    if broadcasts and (first := shapes[0]):
        return itertools.cycle([first, first[-1:], (*first[1:-1], 1), ()])
    return itertools.chain(shapes, itertools.repeat(shapes[-1]))
